#include "os/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <utility>

#include "base/fail.h"
#include "base/visible_text.h"
#include "os/posix/partial_name.h"
#include "os/posix/status.h"

namespace isobit {
namespace {

namespace fs = std::filesystem;

// -1 unless `path` is in our own folder of descriptors.
int descriptor_named(const fs::path& path) {
  std::error_code ignored;
  if (!equivalent(path.parent_path(), "/proc/self/fd", ignored)) return -1;
  const std::string name = path.filename();
  int number = -1;
  std::from_chars(name.data(), name.data() + name.size(), number);
  return number;
}

}  // namespace

Destination::Destination(const fs::path& path) {
  const std::string failure = "cannot write " + path.string();
  if (path.empty()) fail("cannot write a file with an empty name");
  // The kernel follows the links first, so its rules on loops and on strangers' links hold.
  struct stat status {};
  if (stat(path.c_str(), &status) == 0) {
    if (S_ISDIR(status.st_mode) || S_ISBLK(status.st_mode)) fail(failure, ": not a regular file");
    is_stream = !S_ISREG(status.st_mode);
  } else if (errno != ENOENT) {
    fail_errno(failure);
  }
  std::error_code error;
  target = absolute(path, error);
  while (!error && (descriptor = descriptor_named(target)) < 0) {
    std::error_code not_a_link;
    const fs::path next = read_symlink(target, not_a_link);
    if (not_a_link) break;
    target = canonical(target.parent_path(), error) / next;
  }
  if (error) fail(failure, ": ", error.message());
  is_stream |= descriptor >= 0;
}

OutputFile::OutputFile(const fs::path& path, std::optional<Permissions> inherited)
    : failure_("cannot write " + path.string()),
      destination_(path),
      permissions_(std::move(inherited)) {
  if (destination_.descriptor >= 0) {
    // A copy shares the position, so that `>>` and our other output keep theirs.
    file_ = OpenFile(fcntl(destination_.descriptor, F_DUPFD_CLOEXEC, 0), failure_);
    if ((fcntl(file_.handle(), F_GETFL) & O_ACCMODE) == O_RDONLY) {
      fail(failure_, ": it is not open for writing");
    }
  } else if (!destination_.is_stream) {
    open_unfinished();
  } else if (access(path.c_str(), W_OK) != 0) {
    // Opening it must wait: a FIFO's reader takes the first close for the end.
    fail_errno(failure_);
  }
}

OutputFile::~OutputFile() = default;

void OutputFile::open_unfinished() {
  const fs::path folder = destination_.target.parent_path();
  if (!permissions_) permissions_ = Permissions::of(destination_.target);
  const mode_t mode = permissions_ ? 0600 : 0666;
  const auto lock = [this] { return file_.try_lock() != OpenFile::Lock::busy; };
  // A file with no name leaves nothing behind. It can only get one through /proc.
  if (const int handle = open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
      handle >= 0) {
    file_ = OpenFile(handle, failure_);
    if (access(file_.path().c_str(), F_OK) == 0 && lock()) return;
  }
  const auto create = [&](const fs::path& name) {
    const int number = open(name.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
    if (number < 0) return false;
    file_ = OpenFile(number, failure_);
    // Until it is locked, another writer may take it for abandoned.
    if (lock() && is_name_of(file_, name)) return true;
    errno = EEXIST;
    return false;
  };
  partial_ = std::make_unique<PartialName>(folder, create, failure_);
}

void OutputFile::send(std::string_view bytes) {
  if (!file_) {
    file_ = OpenFile(open(destination_.target.c_str(), O_WRONLY | O_NOCTTY | O_CLOEXEC), failure_);
  }
  const bool is_terminal = destination_.is_stream && file_.is_terminal();
  file_.write(is_terminal ? with_visible_controls(bytes) : bytes);
  if (destination_.is_stream) return;
  // The disk starts on each stretch while the next is made, which leaves commit() little to wait
  // for.
  constexpr off_t kStretch = 8 << 20;
  const auto end = static_cast<off_t>(file_.position());
  const off_t first = (end - std::ssize(bytes)) / kStretch * kStretch;
  if (const off_t whole = end / kStretch * kStretch - first; whole > 0)
    sync_file_range(file_.handle(), first, whole, SYNC_FILE_RANGE_WRITE);
}

void OutputFile::commit() {
  send(std::exchange(pending_, {}));
  if (destination_.is_stream) {
    file_ = OpenFile();
    return;
  }
  if (auto present = Permissions::of(destination_.target)) permissions_ = std::move(present);
  if (permissions_) permissions_->give_to(file_);
  file_.sync();
  take_name();
  sync_folder(destination_.target.parent_path());
}

void OutputFile::take_name() {
  const fs::path& target = destination_.target;
  if (!partial_) {
    const std::string source = file_.path();
    const auto link = [&](const fs::path& name) {
      return linkat(AT_FDCWD, source.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
    };
    if (link(target)) return;
    // Only a rename can replace a file.
    partial_ = std::make_unique<PartialName>(target.parent_path(), link, failure_);
  }
  if (!partial_->rename(file_, target)) fail_errno(failure_);
}

std::optional<Permissions> withdraw_file(const fs::path& path) {
  const Destination destination(path);
  if (destination.is_stream) return std::nullopt;
  std::optional<Permissions> permissions = Permissions::of(destination.target);
  if (permissions && unlink(destination.target.c_str()) != 0) {
    fail_errno("cannot replace " + path.string());
  }
  return permissions;
}

void sync_folder(const fs::path& folder) {
  // A folder may be writable but not readable.
  const int handle = open((folder / ".").c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (handle >= 0) OpenFile(handle, "cannot write in " + folder.string()).sync();
}

}  // namespace isobit
