#include "weights/weight_loader.h"

#include <algorithm>

#include "base/log.h"
#include "base/stopwatch.h"
#include "os/machine.h"
#include "os/reserved_memory.h"

namespace isobit {

WeightLoader::WeightLoader(WeightCacheOptions cache, int threads)
    : cache_(std::move(cache)), threads_(threads == 0 ? usable_cores() : threads) {}

WeightLoader::~WeightLoader() {
  closing_.set_value();
  for (const std::future<void>& write : writes_) {
    if (write.wait_for(std::chrono::seconds(2)) == std::future_status::timeout) {
      log_line("finishing the weight cache, which makes the next load fast; stopping it is safe");
    }
  }
}

std::shared_ptr<WeightLoader> WeightLoader::of(const Graph& graph) {
  return graph.loader ? graph.loader : std::make_shared<WeightLoader>();
}

std::optional<CacheIndex> WeightLoader::entry_for(const std::string& version,
                                                  const std::vector<Weight>& weights) const {
  if (cache_.folder.empty()) return std::nullopt;
  CacheIndex index = {version + '\n'};
  std::vector<const MappedFile*> files;
  for (const Weight& weight : weights) {
    const MappedFile* file = weight.mapping;
    if (file == nullptr || !file->state().settled) return std::nullopt;
    const auto number = std::find(files.begin(), files.end(), file) - files.begin();
    if (number == std::ssize(files)) {
      files.push_back(file);
      index.sources.push_back({file->path(), file->state().text()});
      index.key += concat("file ", file->state().text(), '\n');
    }
    index.key += concat(number, '+', weight.data - file->bytes().data(), ' ', weight.rows, 'x',
                        weight.columns, ' ', type_info(weight.stored_type()).name, ' ',
                        type_info(weight.type).name, '\n');
  }
  return index;
}

std::shared_ptr<const uint8_t> WeightLoader::load(const Recipe& recipe,
                                                  const std::function<void(uint8_t*)>& make) {
  if (recipe.bytes == 0) return nullptr;
  const Stopwatch clock;
  const CacheFolder folder(cache_);
  const std::optional<CacheIndex> index = entry_for(
      concat(recipe.version, ", numerics ", kNumericsVersion, ", ", recipe.bytes, " bytes"),
      recipe.weights);
  if (const auto entry = index ? folder.open(index->key) : std::nullopt;
      entry && entry->data->bytes().size() == recipe.bytes) {
    const std::shared_ptr<const MappedFile>& file = entry->data;
    file->prefer_huge_pages();
    entry->was_checked ? watch_->add(file) : watch_->add(*entry);
    profile_.push_back({"mapping cached weights", clock.seconds()});
    return {file, file->bytes().data()};
  }

  auto memory = std::make_shared<ReservedMemory>(recipe.bytes, "the weights");
  make(memory->data());
  profile_.push_back({recipe.activity, clock.seconds()});
  if (index) {
    // The write would take a core from the first request, which is likely to come at once.
    const std::chrono::duration<double> head_start(clock.seconds());
    writes_.push_back(
        std::async(std::launch::async, [folder, entry = *index, memory, bytes = recipe.bytes,
                                        closed = closed_, head_start]() mutable {
          closed.wait_for(head_start);
          try {
            folder.store(entry, {memory->data(), bytes});
          } catch (const std::exception& error) {
            log_line("the packed weights were not cached: ", error.what());
          }
          // The task itself lasts as long as the loader.
          memory.reset();
        }));
  }
  return {memory, memory->data()};
}

}  // namespace isobit
