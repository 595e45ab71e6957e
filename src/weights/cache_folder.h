#pragma once

#include <atomic>
#include <memory>

#include "isobit/options.h"
#include "weights/cache_index.h"

namespace isobit {

// The data of an entry of the weight cache, with the checksum that it should have.
struct CacheEntry {
  // Reads it all. False too if `abandoned` is set meanwhile.
  bool is_whole(const std::atomic<bool>& abandoned = false) const;
  // Unless another process has replaced it.
  void remove() const;

  std::shared_ptr<const MappedFile> data;
  uint64_t data_checksum = 0;
  bool was_checked = false;
};

// The weight cache's files. An entry is NAME.data and NAME.index; an empty NAME.partial is locked
// while it is being written. Files are only ever replaced or removed, so processes need not wait
// for one another.
class CacheFolder {
 public:
  explicit CacheFolder(WeightCacheOptions options) : options_(std::move(options)) {}

  // Nothing on a miss. The data is checked only if it is small, or the file system shows a write.
  std::optional<CacheEntry> open(const std::string& key) const;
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
