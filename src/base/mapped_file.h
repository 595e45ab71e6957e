#pragma once

#include <cstdint>
#include <filesystem>
#include <span>

namespace isobit {

using Bytes = std::span<const uint8_t>;

// A whole regular file, mapped read-only.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  Bytes bytes() const { return bytes_; }

  // Takes `part` of this file out of the resident set. It stays readable.
  void release(Bytes part) const;

 private:
  Bytes bytes_;
};

}  // namespace isobit
