#include "weights/cache_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <iomanip>
#include <sstream>

#include "base/fail.h"
#include "base/output_file.h"

namespace isobit {
namespace {

namespace fs = std::filesystem;

constexpr int kNameDigits = 16;

// Empty if there is no such file.
std::string state_of(const fs::path& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 ? FileState(status).text() : "";
}

std::optional<CacheIndex> read_index(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return CacheIndex::parse(text.str());
}

void write_index(const fs::path& path, const CacheIndex& index) {
  OutputFile file(path);
  file.write(index.text());
  file.commit();
}

// A writer holds its data file's lock until the index is in place, or it dies.
class LockedFile {
 public:
  LockedFile(const fs::path& path, int flags)
      : path_(path), descriptor_(open(path.c_str(), flags | O_CLOEXEC | O_NOFOLLOW, 0666)) {}
  LockedFile(const LockedFile&) = delete;
  LockedFile& operator=(const LockedFile&) = delete;
  ~LockedFile() {
    if (descriptor_ >= 0) close(descriptor_);
  }

  int descriptor() const { return descriptor_; }

  std::string state() const {
    struct stat status {};
    return fstat(descriptor_, &status) == 0 ? FileState(status).text() : "unknown";
  }

  // The last holder may have renamed the file meanwhile.
  bool try_lock() const {
    return flock(descriptor_, LOCK_EX | LOCK_NB) == 0 && state() == state_of(path_);
  }

 private:
  fs::path path_;
  int descriptor_;
};

bool write_all(int descriptor, Bytes data) {
  // Large, aligned writes let the page cache use huge pages, which later loads then map.
  constexpr size_t kPiece = size_t{16} << 20;
  while (!data.empty()) {
    const ssize_t written = write(descriptor, data.data(), std::min(kPiece, data.size()));
    if (written < 0 && errno != EINTR) return false;
    data = data.subspan(std::max<ssize_t>(written, 0));
  }
  return true;
}

bool is_ours(const fs::path& path) {
  const std::string name = path.filename();
  return name.find_first_not_of("0123456789abcdef") == kNameDigits &&
         (name.ends_with(".data") || name.ends_with(".index") || name.ends_with(".partial"));
}

bool is_stale(const CacheIndex& index) {
  return std::any_of(index.sources.begin(), index.sources.end(),
                     [](const auto& source) { return state_of(source.path) != source.state; });
}

void remove_entry(fs::path path) {
  unlink(path.replace_extension(".index").c_str());
  unlink(path.replace_extension(".data").c_str());
}

}  // namespace

fs::path CacheFolder::path_of(const std::string& key, const char* extension) const {
  return options_.folder /
         concat(std::hex, std::setw(kNameDigits), std::setfill('0'), checksum(key), extension);
}

std::shared_ptr<const MappedFile> CacheFolder::find(const std::string& key) const {
  const fs::path index_path = path_of(key, ".index");
  std::optional<CacheIndex> index = read_index(index_path);
  if (!index || index->key != key) return nullptr;
  std::shared_ptr<const MappedFile> data;
  try {
    auto opened = std::make_shared<const MappedFile>(path_of(key, ".data"));
    // Any write shows in a file's state, and so does a copy, which is as good as the original.
    const bool touched = opened->state().text() != index->data_state;
    if (touched && checksum(opened->bytes()) != index->data_checksum) return nullptr;
    data = std::move(opened);
    index->data_state = data->state().text();
    if (touched && data->state().settled) write_index(index_path, *index);
  } catch (const Error&) {
    // Either the data is gone, or the folder is read-only.
  }
  utimensat(AT_FDCWD, index_path.c_str(), nullptr, 0);
  return data;
}

void CacheFolder::store(CacheIndex index, Bytes data) const {
  if (data.size() > options_.most_bytes) {
    fail("they take ", data.size() >> 20, " MiB, and the cap is ", options_.most_bytes >> 20);
  }
  std::error_code error;
  fs::create_directories(options_.folder, error);
  remove_entry(path_of(index.key, ".data"));
  sweep(data.size());
  const fs::path partial = path_of(index.key, ".partial");
  const LockedFile file(partial, O_WRONLY | O_CREAT);
  if (file.descriptor() < 0) fail_errno("cannot write in " + options_.folder.string());
  if (!file.try_lock()) return;
  try {
    // A cache must not be what fills a disk.
    const uint64_t available = fs::space(options_.folder, error).available;
    if (data.size() > available / 2) fail("only ", available >> 20, " MiB are free");
    index.data_checksum = checksum(data);
    if (ftruncate(file.descriptor(), 0) != 0 || !write_all(file.descriptor(), data) ||
        fsync(file.descriptor()) != 0 ||
        rename(partial.c_str(), path_of(index.key, ".data").c_str()) != 0) {
      fail_errno("cannot write " + partial.string());
    }
  } catch (const Error&) {
    unlink(partial.c_str());
    throw;
  }
  index.data_state = file.state();
  write_index(path_of(index.key, ".index"), index);
}

void CacheFolder::sweep(uint64_t room) const {
  struct Entry {
    fs::file_time_type used;
    uint64_t bytes;
    fs::path path;
  };
  std::vector<Entry> entries;
  uint64_t total = room;
  std::error_code error;
  for (const auto& found : fs::directory_iterator(options_.folder, error)) {
    const fs::path& path = found.path();
    if (!is_ours(path)) continue;
    const fs::path index_path = fs::path(path).replace_extension(".index");
    if (path == index_path) {
      if (state_of(fs::path(path).replace_extension(".data")).empty()) unlink(path.c_str());
      continue;
    }
    const LockedFile file(path, O_RDONLY | O_NONBLOCK);
    const uint64_t bytes = fs::file_size(path, error);
    if (error) continue;
    if (!file.try_lock()) {
      total += bytes;
    } else if (path.extension() == ".partial" || state_of(index_path).empty()) {
      unlink(path.c_str());
    } else if (const auto index = read_index(index_path); index && is_stale(*index)) {
      remove_entry(path);
    } else {
      // An index that we cannot read may be another version's.
      entries.push_back({fs::last_write_time(index_path, error), bytes, path});
      total += bytes;
    }
  }
  std::sort(entries.begin(), entries.end(),
            [](const Entry& a, const Entry& b) { return a.used < b.used; });
  for (const Entry& entry : entries) {
    if (total <= options_.most_bytes) break;
    remove_entry(entry.path);
    total -= entry.bytes;
  }
}

}  // namespace isobit
