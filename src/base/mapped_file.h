#pragma once

#include <cstdint>
#include <filesystem>
#include <span>

#include "base/file_state.h"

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
  const std::filesystem::path& path() const { return path_; }
  // As it was when opened.
  const FileState& state() const { return state_; }

  void prefer_huge_pages() const;

  // Takes `part` of this file out of the resident set. It stays readable.
  void release(Bytes part) const;

 private:
  Bytes bytes_;
  std::filesystem::path path_;  // absolute
  FileState state_;
};

}  // namespace isobit
