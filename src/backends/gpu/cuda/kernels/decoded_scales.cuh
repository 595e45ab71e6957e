#pragma once

// One step of a tile's scales, as floats. Each is needed by four lanes of each team, so another
// warp works it out once.

#include "backends/gpu/cuda/kernels/unpack_group.cuh"

namespace isobit::gpu {

template <class Format>
class DecodedScales {
 public:
  // Lane 8 * group + g reads what belongs to that group, in rows g and g + 8.
  static ISOBIT_DEVICE StepRegisters<Format> read(const DeviceMatrix& matrix, size_t step) {
    using Layout = WeightStep<Format>;
    static_assert(Layout::kPairBytes == sizeof(uint4));
    const unsigned g = lane_index() % 8;
    const auto* fields =
        reinterpret_cast<const unsigned*>(matrix.data + step * Layout::kBytes + Layout::kFields);
    StepRegisters<Format> own{};
#pragma unroll
    for (int set = 0; set < Layout::kFieldSets; ++set)
      own.words[set].x = __ldg(fields + set * kWarp + g * kStepGroups + lane_index() / 8);
    if constexpr (Layout::kHasBlockScales)
      own.block_scales = __ldg(block_scales_of(matrix) + step / 2 * 8 + g);
    return own;
  }

  ISOBIT_DEVICE void write(const StepRegisters<Format>& own) {
    const WeightGroup w = unpack_group(own, 0);
    scales_[lane_index()] = {w.scale[0], w.scale[1], w.rounder_term[0], w.rounder_term[1]};
    if constexpr (Format::kHasOffset) offsets_[lane_index()] = {w.offset[0], w.offset[1]};
  }

  // With those of the lane's own rows.
  ISOBIT_DEVICE void fill(WeightGroup& w, int group) const {
    const int own = group * 8 + lane_index() / 4;
    const float4 four = scales_[own];
    const float2 two = Format::kHasOffset ? offsets_[own] : float2{};
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      w.scale[row] = part(four, row);
      w.rounder_term[row] = part(four, 2 + row);
      w.offset[row] = row == 0 ? two.x : two.y;
    }
  }

 private:
  float4 scales_[kWarp];  // and their rounder terms
  float2 offsets_[kWarp];
};

}  // namespace isobit::gpu
