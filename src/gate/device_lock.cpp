#include "gate/device_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include <charconv>
#include <fstream>

#include "base/fail.h"

namespace isobit::gate {
namespace {

namespace fs = std::filesystem;

// Other users can write where these files lie, so links are not followed, nor pipes waited for.
Descriptor open_to_read(const fs::path& path) {
  return Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
}

// None if the file exists.
Descriptor create(const fs::path& path, const std::string& content) {
  Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644));
  if (!file && errno == EEXIST) return file;
  if (!file || fchmod(file.number(), 0644) != 0 || !file.write_all(content)) {
    fail_errno("cannot write " + path.string());
  }
  return file;
}

std::string first_line(const std::string& text) { return text.substr(0, text.find('\n')); }

// Keeps the queue still while it lives.
Descriptor hold_queue(const fs::path& folder) {
  if (mkdir(folder.c_str(), 0700) == 0) chmod(folder.c_str(), 01777);
  Descriptor held(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!held || flock(held.number(), LOCK_EX) != 0)
    fail_errno("cannot use the lock " + folder.string());
  return held;
}

std::set<uint64_t> ticket_numbers(const fs::path& folder) {
  std::set<uint64_t> numbers;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    uint64_t number = 0;
    const auto parsed = std::from_chars(name.data(), name.data() + name.size(), number);
    if (std::string_view(parsed.ptr) == ".ticket") numbers.insert(number);
  }
  return numbers;
}

fs::path ticket_path(const fs::path& folder, uint64_t number) {
  return folder / concat(number, ".ticket");
}

std::string flock_holder(const Descriptor& file) {
  struct stat status {};
  fstat(file.number(), &status);
  std::ifstream locks("/proc/locks");
  for (std::string line; std::getline(locks, line);) {
    std::string index, kind, advice, mode, pid, place, program;
    std::istringstream(line) >> index >> kind >> advice >> mode >> pid >> place;
    if (kind != "FLOCK" || !place.ends_with(concat(':', status.st_ino))) continue;
    std::getline(std::ifstream(concat("/proc/", pid, "/comm")), program);
    return concat("pid ", pid, " ", quote(program));
  }
  return "another program";
}

}  // namespace

DeviceLock::DeviceLock(const SharingOptions& options, const std::string& purpose)
    : options_(&options), identity_(concat("pid ", getpid(), ", uid ", getuid(), ", ", purpose)) {
  const Descriptor queue = hold_queue(options.queue);
  utsname machine{};
  uname(&machine);
  token_mark_ =
      concat("isobit gate on ", machine.nodename, " in ", fs::canonical(options.queue), ": ");
  if (const auto numbers = ticket_numbers(options.queue); !numbers.empty()) {
    number_ = *numbers.rbegin() + 1;
  }
  const fs::path path = ticket_path(options.queue, number_);
  ticket_ = create(path, identity_ + "\n");
  if (flock(ticket_.number(), LOCK_EX) != 0) fail_errno("cannot lock " + path.string());
}

DeviceLock::~DeviceLock() {
  const fs::path& owner_file = options_->owner_file;
  if (!token_.empty() && open_to_read(owner_file).read_all() == token_) unlink(owner_file.c_str());
  site_lock_ = Descriptor();
  unlink(ticket_path(options_->queue, number_).c_str());
}

std::string DeviceLock::try_to_take() {
  std::string obstacle = is_first_ ? "" : queue_holder();
  is_first_ = obstacle.empty();
  if (obstacle.empty()) obstacle = take_site_lock();
  if (obstacle.empty()) obstacle = take_owner_file();
  return obstacle;
}

std::string DeviceLock::queue_holder() const {
  const Descriptor queue = hold_queue(options_->queue);
  for (const uint64_t number : ticket_numbers(options_->queue)) {
    if (number >= number_) break;
    const fs::path path = ticket_path(options_->queue, number);
    const Descriptor ticket = open_to_read(path);
    if (ticket && flock(ticket.number(), LOCK_SH | LOCK_NB) != 0) {
      return concat("the device, held by ", quote(first_line(ticket.read_all())));
    }
    unlink(path.c_str());
  }
  return "";
}

std::string DeviceLock::take_site_lock() {
  const fs::path& path = options_->site_lock;
  if (path.empty() || site_lock_) return "";
  // Linux refuses O_CREAT on another user's file in a folder such as /tmp.
  Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) file = Descriptor(open(path.c_str(), O_RDONLY | O_CREAT | O_CLOEXEC, 0666));
  if (file && flock(file.number(), LOCK_EX | LOCK_NB) == 0) {
    site_lock_ = std::move(file);
    return "";
  }
  if (errno != EWOULDBLOCK) fail_errno("cannot lock " + path.string());
  return concat(path.string(), ", locked by ", flock_holder(file));
}

std::string DeviceLock::take_owner_file() {
  const fs::path& path = options_->owner_file;
  if (path.empty() || !token_.empty()) return "";
  const std::string owner = open_to_read(path).read_all();
  // We are first in the queue, so a member that wrote this one has died.
  if (owner.starts_with(token_mark_)) unlink(path.c_str());
  const std::string token = token_mark_ + identity_ + "\n";
  if (!create(path, token)) return concat(path.string(), ", owned by ", quote(first_line(owner)));
  token_ = token;
  return "";
}

}  // namespace isobit::gate
