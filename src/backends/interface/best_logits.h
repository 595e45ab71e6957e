#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace isobit {

// The first place from `from` on whose value is above `floor`, or else the size.
size_t next_above(std::span<const float> values, size_t from, float floor);

// Leaves in `keys` the rank keys of the `count` best logits above `floor`, in no order.
void find_best_logits(std::span<const float> logits, size_t count, float floor,
                      std::vector<uint64_t>& keys);

}  // namespace isobit
