#pragma once

#include <bit>
#include <cstdint>
#include <vector>

namespace isobit {

// A hash table of positions in an array that the caller keeps: one allocation, and four bytes a
// slot. `is_key(position)` says whether the item there has the key sought.
class FlatIndex {
 public:
  static constexpr int32_t kAbsent = -1;

  explicit FlatIndex(size_t most_items = 0) : slots_(std::bit_ceil(2 * most_items + 1), kAbsent) {}

  template <class IsKey>
  int32_t find(uint64_t hash, IsKey is_key) const {
    return slots_[probe(hash, is_key)];
  }

  // The key's slot, which holds kAbsent if the key is new.
  template <class IsKey>
  int32_t& slot(uint64_t hash, IsKey is_key) {
    return slots_[probe(hash, is_key)];
  }

 private:
  template <class IsKey>
  size_t probe(uint64_t hash, IsKey is_key) const {
    const size_t mask = slots_.size() - 1;
    // The multiplication spreads keys that are merely two small numbers side by side.
    size_t at = ((hash * 0x9e3779b97f4a7c15) >> 32) & mask;
    while (slots_[at] != kAbsent && !is_key(slots_[at])) at = (at + 1) & mask;
    return at;
  }

  std::vector<int32_t> slots_;
};

}  // namespace isobit
