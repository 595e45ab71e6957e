#pragma once

#include <atomic>
#include <future>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "weights/cache_folder.h"

namespace isobit {

// Tells whether the weights that an engine reads in place are still those that it loaded. Once
// they are not, it says so for good. Any thread may use it.
class WeightWatch {
 public:
  // Abandons unfinished checks.
  ~WeightWatch() { abandoned_ = true; }

  // For as long as something else keeps the file mapped.
  void add(const std::shared_ptr<const MappedFile>& file);
  // Likewise, and compares the entry with its checksum in the background.
  void add(CacheEntry entry);

  // Empty while no fault is known. It costs an fstat for each file.
  std::string fault() const;
  // Throws the fault as a DeviceError, which stops an engine.
  void require_sound() const;
  // The same, once the background checks have ended.
  void confirm() const;

 private:
  mutable std::mutex mutex_;
  mutable std::string fault_;
  std::vector<std::weak_ptr<const MappedFile>> files_;
  std::atomic<bool> abandoned_ = false;
  std::vector<std::shared_future<void>> checks_;  // last, since destroying them waits
};

}  // namespace isobit
