#pragma once

#include "backends/cpu/kernels/prefetch.h"
#include "backends/cpu/kernels/weight_groups.h"
#include "formats/formats.h"

namespace isobit::cpu::ISOBIT_ISA {

// Walks along a panel. Formats that differ only in how many blocks share a scale use one reader.
template <class Format, class Sums>
class PanelReader {
 public:
  PanelReader() = default;
  ISOBIT_INLINE PanelReader(const uint8_t* panel, int block_groups, Prefetch prefetch)
      : prefetcher_(panel, prefetch), next_(panel), block_groups_(block_groups) {}

  // Calls visit(weights, index) for each of the next `count` groups, which are a slice.
  template <class Visit>
  ISOBIT_INLINE void read(int count, const Visit& visit) {
    [[maybe_unused]] LookedUpGroup looked_up[Format::kGroups];
#pragma GCC unroll 1
    for (int index = 0; index < count; ++index, next_ += Layout::kGroupBytes) {
      if (group_ == 0 || (Format::kGroups == 1 && !kMayShareScales<Format>)) {
        header_ = next_;
        next_ += Layout::kHeaderBytes;
      }
      prefetcher_.advance_to(next_ + Layout::kGroupBytes);
      if constexpr (Format::kHasCodebook) {
        if (group_ == 0) look_up_block<Format>(header_, looked_up);
        visit(PackedGroup<Format, Sums>{header_, reinterpret_cast<uint8_t*>(&looked_up[group_]),
                                        group_},
              index);
      } else {
        visit(PackedGroup<Format, Sums>{header_, next_, group_}, index);
      }
      if (++group_ == (kMayShareScales<Format> ? block_groups_ : Format::kGroups)) group_ = 0;
    }
  }

 private:
  using Layout = PackedBlock<Format>;

  Prefetcher prefetcher_;
  const uint8_t* next_ = nullptr;
  const uint8_t* header_ = nullptr;
  int group_ = 0;
  int block_groups_ = 0;
};

}  // namespace isobit::cpu::ISOBIT_ISA
