#include "base/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/fail.h"

namespace isobit {
namespace {

Bytes map_descriptor(int descriptor, const std::string& name, FileState& state) {
  struct stat status {};
  if (fstat(descriptor, &status) != 0) fail_errno("cannot read " + name);
  if (!S_ISREG(status.st_mode)) fail("cannot read ", name, ": not a regular file");
  state = FileState(status);
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return {};
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (start == MAP_FAILED) fail_errno("cannot map " + name);
  return {static_cast<const uint8_t*>(start), size};
}

}  // namespace

MappedFile::MappedFile(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) fail_errno("cannot open " + path.string());
  try {
    bytes_ = map_descriptor(descriptor, path.string(), state_);
    path_ = absolute(path);
  } catch (...) {
    close(descriptor);
    throw;
  }
  close(descriptor);
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<uint8_t*>(bytes_.data()), bytes_.size());
}

void MappedFile::prefer_huge_pages() const {
#ifdef MADV_HUGEPAGE
  madvise(const_cast<uint8_t*>(bytes_.data()), bytes_.size(), MADV_HUGEPAGE);
#endif
}

void MappedFile::release(Bytes part) const {
  // A fault maps its neighbours too, as far back as a huge page, so those go as well.
  constexpr size_t kHugePage = size_t{2} << 20;
  const auto offset = static_cast<size_t>(part.data() - bytes_.data());
  const size_t begin = offset / kHugePage * kHugePage;
  const size_t end = std::min(offset + part.size(), bytes_.size());
  if (begin < end) madvise(const_cast<uint8_t*>(bytes_.data()) + begin, end - begin, MADV_DONTNEED);
}

}  // namespace isobit
