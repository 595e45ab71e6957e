#pragma once

#include <functional>
#include <span>
#include <vector>

#include "numerics/attention.h"

namespace isobit::reference {

// One token's key and value, for one head.
struct KvEntry {
  std::vector<int16_t> key;
  std::vector<int16_t> value;
  KvScales scales;
};

KvEntry quantize_kv(std::span<const float> key, std::span<const float> value, KvNarrow narrow);

// One head of one row, over the keys at positions [begin, end).
void attend(std::span<const float> query, float softmax_scale, const Partial& start, int begin,
            int end, const std::function<const KvEntry&(int position)>& entry_at,
            std::span<float> out);

}  // namespace isobit::reference
