#include "weights/weight_watch.h"

#include <utility>

#include "base/fail.h"

namespace isobit {

void WeightWatch::add(const std::shared_ptr<const MappedFile>& file) {
  file->survive_truncation();
  const std::lock_guard lock(mutex_);
  files_.push_back(file);
}

void WeightWatch::add(CacheEntry entry) {
  add(entry.data);
  auto check = std::async(std::launch::async, [this, entry = std::move(entry)]() mutable {
    // The task outlives its run, and a GPU has no more use for the mapping.
    const CacheEntry own = std::move(entry);
    if (own.is_whole(abandoned_) || abandoned_) return;
    own.remove();
    const std::lock_guard lock(mutex_);
    fault_ = concat("the weight cache's ", own.data->path().string(),
                    " was damaged, and has been removed; load the model again");
  });
  const std::lock_guard lock(mutex_);
  checks_.push_back(check.share());
}

std::string WeightWatch::fault() const {
  const std::lock_guard lock(mutex_);
  for (const auto& watched : files_) {
    const auto file = watched.lock();
    if (!fault_.empty() || !file || !file->has_changed()) continue;
    fault_ = file->path().string() + " changed while it was in use; load the model again";
  }
  return fault_;
}

void WeightWatch::require_sound() const {
  if (const std::string found = fault(); !found.empty()) throw DeviceError(found);
}

void WeightWatch::confirm() const {
  std::unique_lock lock(mutex_);
  const auto checks = checks_;
  lock.unlock();
  for (const auto& check : checks) check.get();
  require_sound();
}

}  // namespace isobit
