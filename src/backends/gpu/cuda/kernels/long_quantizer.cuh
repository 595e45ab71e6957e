#pragma once

// quantize_long_row. Eight lanes take a block of kLongBlock elements, and each has four fours of
// it.

#include "backends/gpu/cuda/kernels/clusters.cuh"
#include "backends/gpu/cuda/kernels/row_output.cuh"

namespace isobit::gpu {

inline constexpr int kMostRowThreads = 512;
// While rows are few, a cluster of up to this many blocks takes each.
inline constexpr int kRowShares = 8;
static_assert(kHeldElements % (kWarp * kLongBlock / 8) == 0,
              "a warp's turn is held whole or not at all");
inline constexpr int kBlockLanes = 8;
inline constexpr int kLaneFours = kLongBlock / kBlockLanes / 4;
inline constexpr int kFoursApart = 4 * kBlockLanes;

struct LaneElements {
  float4 fours[kLaneFours];
};

// Where a thread's elements start, if threads take whole blocks in turn.
ISOBIT_DEVICE int first_element_of(int thread) {
  return thread / kBlockLanes * kLongBlock + thread % kBlockLanes * 4;
}

ISOBIT_DEVICE void apply_rotation_signs(LaneElements& x) {
  const int at = threadIdx.x % kBlockLanes * 4;
#pragma unroll
  for (int i = 0; i < kLaneFours; ++i) {
    const unsigned signs = rotation_signs(i) >> at;
    const auto flip = [&](int j) {
      return float_from_bits(bits_of(part(x.fours[i], j)) ^ signs >> j << 31);
    };
    x.fours[i] = {flip(0), flip(1), flip(2), flip(3)};
  }
}

ISOBIT_DEVICE void apply_hadamard(LaneElements& elements) {
#pragma unroll
  for (float4& x : elements.fours) {
    x = {x.x + x.y, x.x - x.y, x.z + x.w, x.z - x.w};
    x = {x.x + x.z, x.y + x.w, x.x - x.z, x.y - x.w};
#pragma unroll
    for (int bit = 1; bit < kBlockLanes; bit *= 2) {
      const float sign = (threadIdx.x & bit) == 0 ? 1.0f : -1.0f;
      const auto mix = [&](float own) {
        return fused(own, sign, __shfl_xor_sync(kAllLanes, own, bit));
      };
      x = {mix(x.x), mix(x.y), mix(x.z), mix(x.w)};
    }
  }
  const auto mix = [&](int i, int j) {
    const float4 first = elements.fours[i];
    elements.fours[i] = map_four(first, elements.fours[j], Plus{});
    elements.fours[j] = map_four(first, elements.fours[j], [](float a, float b) { return a - b; });
  };
  mix(0, 1);
  mix(2, 3);
  mix(0, 2);
  mix(1, 3);
}

ISOBIT_DEVICE float block_squares_of(const LaneElements& elements) {
  const auto squares = [&](int i) {
    const float4 x = elements.fours[i];
    return across_lanes<1, kBlockLanes / 2>((x.x * x.x + x.y * x.y) + (x.z * x.z + x.w * x.w),
                                            Plus{});
  };
  const float sums[] = {squares(0), squares(1), squares(2), squares(3)};
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

ISOBIT_DEVICE unsigned low_bytes_of(int4 codes) {
  return __byte_perm(__byte_perm(codes.x, codes.y, 0x40), __byte_perm(codes.z, codes.w, 0x40),
                     0x5410);
}

// The low byte counts as signed.
ISOBIT_DEVICE unsigned high_bytes_of(int4 codes) {
  return __byte_perm(__byte_perm(codes.x + 128, codes.y + 128, 0x51),
                     __byte_perm(codes.z + 128, codes.w + 128, 0x51), 0x5410);
}

ISOBIT_DEVICE unsigned& word_of(const LongRows& rows, int line, int element) {
  return *reinterpret_cast<unsigned*>(code_address(rows, line, element));
}

// Of the magnitude bits of elements, and of q16's block_squares.
ISOBIT_DEVICE uint2 warp_largest(uint2 own) {
#if ISOBIT_PORTABLE_KERNELS
  return {across_lanes<1, 16>(own.x, Larger{}), across_lanes<1, 16>(own.y, Larger{})};
#else
  return {__reduce_max_sync(kAllLanes, own.x), __reduce_max_sync(kAllLanes, own.y)};
#endif
}

// The blocks that quantize one row, in turns. All their threads call every member.
class RowQuantizer {
 public:
  ISOBIT_DEVICE RowQuantizer(int length, int shares, uint4* shared)
      : held_(reinterpret_cast<float4*>(shared)),
        length_(length),
        shares_(shares),
        share_(blockIdx.x & (shares - 1)) {
    if (shares_ > 1) arrive_in_cluster();
  }

  ISOBIT_DEVICE int first_element() const {
    return first_element_of(share_ * blockDim.x + threadIdx.x);
  }

  // finish(fetch(at, i), at) gives a lane's four i, from `at` inside the row. The last turn stays
  // in registers and earlier ones in shared memory: with one share, where they lie in the row.
  template <bool kWeights, class Fetch, class Finish>
  ISOBIT_DEVICE void quantize(const LongOutput& out, int row, const Fetch& fetch,
                              const Finish& finish) const {
    const bool wide = out.rows.wide;
    const int end = out.rows.steps * kLongBlock;
    const int turn_elements = blockDim.x * 4 * kLaneFours;
    const int stride = shares_ * turn_elements;
    const int copies = out.places == nullptr ? 1 : out.copies;
    const int* places = out.places + (out.places == nullptr ? 0 : row * copies);
    const int first_place = out.places == nullptr ? row : places[0];
    const auto held = [&](int slot, int i) -> float4& {
      return held_[(slot + i * kFoursApart) / 4];
    };

    // Up the row for its largest, and then down again. Turns that were not held are computed anew.
    int at = first_element();
    int slot = first_element_of(threadIdx.x);
    int warp_end = end - at + first_element_of(lane_index());  // counted from the warp's first
    uint2 largest{};
    LaneElements x{};
    while (warp_end > 0) {
      x = compute(at, wide, fetch, finish);
#pragma unroll
      for (const float4& four : x.fours) {
        largest.x = max(max(largest.x, max(magnitude_bits(four.x), magnitude_bits(four.y))),
                        max(magnitude_bits(four.z), magnitude_bits(four.w)));
      }
      if (wide) largest.y = max(largest.y, magnitude_bits(block_squares_of(x)));
      if (warp_end <= stride) break;
#pragma unroll
      for (int i = 0; i < kLaneFours && slot < kHeldElements; ++i) held(slot, i) = x.fours[i];
      at += stride;
      slot += turn_elements;
      warp_end -= stride;
    }
    largest = row_largest(largest);
    const Quantizer quantizer =
        wide ? q16_quantizer(largest.x, largest.y) : quantizer_for(largest.x, kInt8Bound);
    const float scale = quantizer.scale * (kWeights && !wide ? kRotatedWeightUnit : 1);
    if (share_ == 0 && threadIdx.x < copies)
      out.rows.scales[threadIdx.x == 0 ? first_place : places[threadIdx.x]] = scale;

    while (warp_end > 0) {
      if (at < end) store<kWeights>(out.rows, x, quantizer, at, first_place, places, copies);
      at -= stride;
      slot -= turn_elements;
      if (slot < 0) break;
      if (slot >= kHeldElements) {
        x = compute(at, wide, fetch, finish);
      } else {
#pragma unroll
        for (int i = 0; i < kLaneFours; ++i) x.fours[i] = held(slot, i);
      }
    }
  }

 private:
  template <class Fetch, class Finish>
  ISOBIT_DEVICE LaneElements compute(int at, bool wide, const Fetch& fetch,
                                     const Finish& finish) const {
    decltype(fetch(0, 0)) fetched[kLaneFours];
#pragma unroll
    for (int i = 0; i < kLaneFours; ++i)
      fetched[i] = fetch(at + i * kFoursApart < length_ ? at + i * kFoursApart : 0, i);
    LaneElements x{};
#pragma unroll
    for (int i = 0; i < kLaneFours; ++i) {
      if (at + i * kFoursApart < length_) x.fours[i] = finish(fetched[i], at + i * kFoursApart);
    }
    if (!wide) {
      apply_rotation_signs(x);
      apply_hadamard(x);
    }
    return x;
  }

  template <bool kWeights>
  ISOBIT_DEVICE static void store(const LongRows& out, const LaneElements& x, Quantizer quantizer,
                                  int at, int place, const int* places, int copies) {
    unsigned bytes[2][kLaneFours] = {};
#pragma unroll
    for (int i = 0; i < kLaneFours && quantizer.multiplier != 0; ++i) {
      const auto code = [&](int j) { return code_by(quantizer, part(x.fours[i], j)); };
      const int4 codes = {code(0), code(1), code(2), code(3)};
      bytes[0][i] = low_bytes_of(codes);
      if (out.wide) bytes[1][i] = high_bytes_of(codes);
    }
    const auto store_line = [&](unsigned line, bool high) {
      if (kWeights) line = weight_line(line);
      uint8_t* step = step_of(out, static_cast<unsigned>(at) / kLongBlock);
#pragma unroll
      for (int i = 0; i < kLaneFours; ++i) {
        const unsigned byte = threadIdx.x % kBlockLanes * 4 + i * kFoursApart;
        *reinterpret_cast<unsigned*>(step + byte_in_step(line, byte)) = bytes[high][i];
      }
    };
#pragma unroll 1
    for (int copy = 1;; place = places[copy++]) {
      store_line(out.wide ? 2 * place + 1 : place, false);
      if (out.wide) store_line(2 * place, true);
      if (copy == copies) break;
    }
  }

  ISOBIT_DEVICE uint2 row_largest(uint2 own) const {
    __shared__ uint2 of_warps[kRowShares * kMostRowThreads / kWarp];
    const int warps = blockDim.x / kWarp;
    own = warp_largest(own);
    uint2& slot = of_warps[share_ * warps + warp_index()];
    if (shares_ > 1) {
      await_cluster();
      if (lane_index() < shares_) *in_cluster_block(&slot, lane_index()) = own;
      arrive_in_cluster();
      await_cluster();
    } else {
      if (lane_index() == 0) slot = own;
      __syncthreads();
    }
#pragma unroll 1
    for (int i = lane_index(); i < shares_ * warps; i += kWarp)
      own = {max(own.x, of_warps[i].x), max(own.y, of_warps[i].y)};
    return warp_largest(own);
  }

  float4* held_;
  int length_;
  int shares_;
  int share_;
};

}  // namespace isobit::gpu
