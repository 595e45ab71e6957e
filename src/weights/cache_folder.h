#pragma once

#include <memory>

#include "isobit/options.h"
#include "weights/cache_index.h"

namespace isobit {

// The weight cache's files. An entry is NAME.data and NAME.index, and NAME.partial while it is
// being written. Files are only ever replaced or removed, so processes need not wait for one
// another.
class CacheFolder {
 public:
  explicit CacheFolder(WeightCacheOptions options) : options_(std::move(options)) {}

  // Null on a miss, or if the entry is damaged.
  std::shared_ptr<const MappedFile> find(const std::string& key) const;

  // Does nothing if another process is writing the same entry. Throws if there is no room.
  void store(CacheIndex index, Bytes data) const;

  // Removes what is unfinished and what was made from files that have changed or gone. Then removes
  // the entries used longest ago, until `room` more bytes fit the cap.
  void sweep(uint64_t room = 0) const;

 private:
  std::filesystem::path path_of(const std::string& key, const char* extension) const;

  WeightCacheOptions options_;
};

}  // namespace isobit
