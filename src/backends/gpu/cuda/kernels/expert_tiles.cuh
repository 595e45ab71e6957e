#pragma once

// What the matmuls for few pairs an expert share.

#include "backends/gpu/cuda/kernels/multiply_group.cuh"
#include "backends/gpu/cuda/kernels/routing.cuh"
#include "backends/gpu/cuda/kernels/row_output.cuh"
#include "numerics/long_sums.h"

namespace isobit::gpu {

// Two tiles of gates and two of ups give one group for the next matmul.
inline constexpr int kGatedTiles = 2 * kGroupSize / kTileRows;

// Of an expert's tiles of all parts, in an order that keeps gates beside their ups. Leaves `tile`
// relative to the part.
ISOBIT_DEVICE const MatMulArgs::Part& find_expert_part(const call::MultiplyExperts& args,
                                                       int& tile) {
  using enum ExpertGating::Layout;
  const ExpertGating::Layout layout = args.gating.layout;
  if (layout == none || layout == interleaved) return find_part(args, 1, tile);
  const int is_up = tile / 2 % 2;
  tile = tile / kGatedTiles * 2 + tile % 2;
  if (layout == apart) return args.parts[is_up];
  tile += is_up * args.parts[0].matrix.tiles / 2;
  return args.parts[0];
}

// A warp activates one group of a pair. `product` gives a row of its kGatedTiles tiles.
template <bool kWide, class Product>
ISOBIT_DEVICE void activate_group(const call::MultiplyExperts& args, int pair, int group,
                                  const Product& product) {
  using enum Activation;
  const ExpertGating& gating = args.gating;
  const int lane = lane_index();
  const bool interleaved = gating.layout == ExpertGating::Layout::interleaved;
  const float gate = product(interleaved ? 2 * lane : lane);
  const float up = product(interleaved ? 2 * lane + 1 : kGroupSize + lane);
  const auto [kind, limit] = gating.op;
  const float gated = kind == silu        ? activate<silu>(gate, up)
                      : kind == gelu_tanh ? activate<gelu_tanh>(gate, up)
                                          : activate<clamped_silu>(gate, up, limit);
  const Quantizer quantizer =
      quantizer_for(largest_in_warp(magnitude_bits(gated)), kWide ? kInt16Bound : kInt8Bound);
  const int code = code_by(quantizer, gated);
  const auto four_bytes = [&](unsigned own) {
    return across_lanes<1, 2>((own & 0xff) << lane % 4 * 8, Plus{});
  };
  const QuantizedFour four = {four_bytes(code), kWide ? four_bytes((code + 128) >> 8) : 0,
                              quantizer.scale,
                              quantizer.scale * static_cast<float>(sum_in_warp(code))};
  QuantizedRows out = gating.out.quantized;
  out.wide = kWide;
  if (lane % 4 == 0) store_quantized(out, pair, group * kGroupSize + lane, four);
  const int width = args.parts[0].matrix.rows * args.part_count / 2;
  const size_t at = static_cast<size_t>(pair) * width + group * kGroupSize + lane;
  if (gating.gates != nullptr) gating.gates[at] = gate;
  if (gating.ups != nullptr) gating.ups[at] = up;
  if (gating.out.floats != nullptr) gating.out.floats[at] = gated;
}

ISOBIT_DEVICE unsigned address_in_shared(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

// Where a lane's first vector of weights goes in shared memory. Add only constants and other such
// addresses to it: if the assembler of CUDA 13.0 finds a term that is the same in all lanes, it
// makes copy_weights an illegal instruction. The shuffle hides those.
ISOBIT_DEVICE unsigned lane_address(const void* warp_start) {
  return __shfl_sync(kAllLanes, address_in_shared(warp_start) + lane_index() * kVectorBytes,
                     lane_index());
}

// Starts copying a warp's vectors, marked to leave the L2 cache first. Without the mark, they would
// drive out the activations and the kernels' code. `from` is the lane's first.
template <int kVectors>
ISOBIT_DEVICE void copy_weights([[maybe_unused]] unsigned to, [[maybe_unused]] const uint4* from,
                                [[maybe_unused]] bool wanted) {
#if !ISOBIT_PORTABLE_KERNELS
  uint64_t policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
#pragma unroll
  for (int at = 0; at < kVectors; at += kWarp) {
    if (!wanted || (at + kWarp > kVectors && at + lane_index() >= kVectors)) continue;
    asm volatile("cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2;" ::"r"(
                     to + at * kVectorBytes),
                 "l"(from + at), "l"(policy)
                 : "memory");
  }
#endif
}

template <class Format>
inline constexpr int kStepVectors = WeightStep<Format>::kBytes / kVectorBytes;

template <class Format>
using StepVectors = uint4[kStepVectors<Format>];

// One step's, as block_scales_of has them.
using StepScales = uint2[8];
inline constexpr int kScaleVectors = sizeof(StepScales) / sizeof(uint4);

// `step` is in shared memory.
template <class Format>
ISOBIT_DEVICE StepRegisters<Format> load_step(const uint4* step, uint2 scales) {
  StepRegisters<Format> registers;
  registers.load(reinterpret_cast<const uint8_t*>(step),
                 WeightStep<Format>::kHasBlockScales ? scales : uint2{},
                 [](const auto* from) { return *from; });
  return registers;
}

// A lane's share of one column of a step. Eight lanes have it all.
struct ColumnShare {
  // Part lane % 4 of the first pair of groups, or in the upper four lanes of the second.
  static ISOBIT_DEVICE auto* codes(auto& step, unsigned column) {
    return &step.codes[upper()][column % kTileColumns * 4 + lane_index() % 4];
  }
  // The scale of group lane % 4, or in the upper four lanes its scaled sum.
  static ISOBIT_DEVICE auto* scale(auto& step, unsigned column) {
    const unsigned group = lane_index() % kStepGroups;
    auto& four =
        (upper() == 0 ? step.scales : step.scaled_sums)[group / 2][column % kTileColumns / 2];
    return &four.x + group % 2 * 2 + column % 2;
  }
  static ISOBIT_DEVICE int upper() { return lane_index() / 4 % 2; }
};

ISOBIT_DEVICE void copy_float_async([[maybe_unused]] float* to,
                                    [[maybe_unused]] const float* from) {
#if !ISOBIT_PORTABLE_KERNELS
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(address_in_shared(to)), "l"(from)
               : "memory");
#endif
}

void multiply_lone_pairs(const Queue& queue, const call::MultiplyExperts& call);

}  // namespace isobit::gpu
