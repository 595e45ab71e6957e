#include "store/disk.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>

#include "base/log.h"
#include "store/progress.h"

namespace isobit::store {

void require_free_space(const std::filesystem::path& folder, uint64_t bytes) {
  const std::filesystem::path where = folder.empty() ? "." : folder;
  std::error_code unknown;
  const uint64_t available = std::filesystem::space(where, unknown).available;
  if (!unknown && available < bytes) {
    fail("not enough space in ", where.string(), ": ", format_size(bytes), " needed, ",
         format_size(available), " free");
  }
}

uint64_t size_of(const std::filesystem::path& path) {
  std::error_code missing;
  const uint64_t size = std::filesystem::file_size(path, missing);
  return missing ? 0 : size;
}

FolderLock::FolderLock(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) fail("cannot make ", folder.string(), ": ", error.message());
  const std::filesystem::path path = folder / "lock";
  descriptor_ = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (descriptor_ < 0) fail_errno("cannot write " + path.string());
  if (flock(descriptor_, LOCK_EX | LOCK_NB) != 0) {
    if (errno == EWOULDBLOCK) log_line("waiting for another isobit to finish with this model");
    if (flock(descriptor_, LOCK_EX) != 0) {
      const int code = errno;
      close(descriptor_);
      errno = code;
      fail_errno("cannot lock " + path.string());
    }
  }
  // Left by a process that was killed while converting.
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    if (entry.path().extension() == ".partial") std::filesystem::remove(entry.path(), error);
  }
}

FolderLock::~FolderLock() { close(descriptor_); }

}  // namespace isobit::store
