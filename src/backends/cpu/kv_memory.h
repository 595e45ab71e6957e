#pragma once

#include <cstring>

#include "backends/cpu/kv_layout.h"
#include "base/reserved_memory.h"
#include "graph/paged_sequences.h"

namespace isobit::cpu {

// Every cache's keys and values. A page holds all layers, so the memory in use is contiguous.
class KvMemory {
 public:
  KvMemory(const Graph& graph, const Limits& limits)
      : caches_(graph.caches), sequences_(limits, [this](int from, int to) {
          std::memcpy(memory_.data() + to * page_bytes_, memory_.data() + from * page_bytes_,
                      page_bytes_);
        }) {
    for (const KvCache& cache : caches_) {
      cache_offsets_.push_back(page_bytes_);
      page_bytes_ += cache.heads * KvTile::bytes(cache.head_size);
    }
    memory_ = ReservedMemory(PagedSequences::page_count(limits) * page_bytes_,
                             "keys and values (try a smaller --ctx)");
  }

  PagedSequences& sequences() { return sequences_; }

  KvHistory history(int cache, int head, SequenceId sequence) const {
    const int size = caches_[cache].head_size;
    return {memory_.data() + cache_offsets_[cache] + head * KvTile::bytes(size), page_bytes_,
            sequences_.pages(sequence).data(), size};
  }

 private:
  std::vector<KvCache> caches_;
  std::vector<size_t> cache_offsets_;
  size_t page_bytes_ = 0;
  ReservedMemory memory_;
  PagedSequences sequences_;
};

}  // namespace isobit::cpu
