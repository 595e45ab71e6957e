#pragma once

#include <functional>
#include <future>
#include <memory>

#include "graph/graph.h"
#include "isobit/engine.h"
#include "weights/cache_folder.h"
#include "weights/weight_watch.h"

namespace isobit {

// Gives a backend the bytes that it makes from a model's weights: from the cache if they are there,
// and otherwise by making them. Destroying it waits for the cache to be written.
class WeightLoader {
 public:
  explicit WeightLoader(WeightCacheOptions cache = {}, int threads = 0);
  WeightLoader(const WeightLoader&) = delete;
  WeightLoader& operator=(const WeightLoader&) = delete;
  ~WeightLoader();

  // The graph's, or else one without a cache.
  static std::shared_ptr<WeightLoader> of(const Graph& graph);

  struct Recipe {
    std::string activity;  // for the load profile
    std::string version;   // changes whenever the same weights would give other bytes
    std::vector<Weight> weights;
    size_t bytes;
  };
  // `make` fills zeroed memory.
  std::shared_ptr<const uint8_t> load(const Recipe& recipe,
                                      const std::function<void(uint8_t*)>& make);

  // For a backend that reads and writes its entries itself. There is no entry if the cache is off,
  // or unless every weight lies in a file whose next change would show.
  std::optional<CacheIndex> entry_for(const std::string& version,
                                      const std::vector<Weight>& weights) const;
  CacheFolder folder() const { return CacheFolder(cache_); }
  void record(LoadStep step) { profile_.push_back(std::move(step)); }

  // It has the cache's entries that load() gave.
  const std::shared_ptr<WeightWatch>& watch() const { return watch_; }
  int threads() const { return threads_; }
  const std::vector<LoadStep>& profile() const { return profile_; }

 private:
  WeightCacheOptions cache_;
  int threads_;
  std::shared_ptr<WeightWatch> watch_ = std::make_shared<WeightWatch>();
  std::vector<LoadStep> profile_;
  std::promise<void> closing_;
  std::shared_future<void> closed_ = closing_.get_future();
  std::vector<std::future<void>> writes_;
};

}  // namespace isobit
