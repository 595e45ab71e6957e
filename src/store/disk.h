#pragma once

#include <cstdint>
#include <filesystem>

namespace isobit::store {

void require_free_space(const std::filesystem::path& folder, uint64_t bytes);

// 0 if there is no such file.
uint64_t size_of(const std::filesystem::path& path);

// Makes a folder of the store and holds it against other processes, waiting for them if need be.
class FolderLock {
 public:
  explicit FolderLock(const std::filesystem::path& folder);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

 private:
  int descriptor_;
};

}  // namespace isobit::store
