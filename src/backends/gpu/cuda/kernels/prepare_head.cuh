#pragma once

// What happens to a head between its projection and attention: norm, rotation and quantization.

#include "backends/gpu/cuda/kernels/attention.cuh"
#include "backends/gpu/cuda/kernels/row_output.cuh"

namespace isobit::gpu {

// A quantized head in shared memory. The padding spreads several over the banks.
template <int kSize>
struct alignas(16) HeadCodes {
  // The lane's, for elements 32 * chunk onwards, as Patches has it.
  ISOBIT_DEVICE uint4 fragment(int chunk) const {
    const int at = chunk * 4 + lane_index() % 4;
    const uint2 lows = reinterpret_cast<const uint2*>(low)[at];
    const uint2 highs = reinterpret_cast<const uint2*>(high)[at];
    return {highs.x, highs.y, lows.x, lows.y};
  }

  ISOBIT_DEVICE uint4 as_row(int chunk) const {
    const int at = chunk * 32 + lane_index() % 4 * 8;
    return row_fragment(low + at, high + at);
  }

  ISOBIT_DEVICE int code(int element) const {
    const int own_low = kPortable ? static_cast<int8_t>(low[element]) : low[element];
    return static_cast<int8_t>(high[element]) * 256 + own_low;
  }

  uint8_t low[kSize];
  uint8_t high[kSize];
  float scale;
  float padding[7];
};

// A head's floats in shared memory.
template <int kSize>
struct alignas(16) HeadFloats {
  float elements[kSize + 8];
};

// Where a token's key and value go.
template <int kSize>
struct KvPlace {
  using Pieces = HeadPieces<kSize>;

  ISOBIT_DEVICE Patches key_patch(unsigned element) const {
    return tile.keys.from(element / Pieces::kLength * Pieces::kPatches + key / 8 * Pieces::kChunks +
                          element % Pieces::kLength / 32);
  }
  ISOBIT_DEVICE Patches value_patch(unsigned element) const {
    return tile.values.from(element / 8 * (kTileKeys / 32) + key / 32);
  }

  // Writing part of a line that is not cached would wait for the rest of it.
  ISOBIT_DEVICE void prefetch_lines(unsigned element) const {
    const auto fetch = [](const Patches& patch, int slot) {
      prefetch_line(patch.low_byte(0, slot));
      if (!patch.narrow) prefetch_line(patch.low_byte(0, slot) + kPatchBytes);
    };
    fetch(key_patch(element), element % 32);
    fetch(value_patch(element), slot_of_key(key));
    prefetch_line((element == 0 ? tile.key_scales : tile.value_scales) + key);
  }

  template <class Unit>
  ISOBIT_DEVICE void put_key(unsigned element, Unit low, Unit high) const {
    key_patch(element).put(key % 8, element % 32, low, high);
  }
  ISOBIT_DEVICE void put_value(unsigned element, const HeadCodes<kSize>& value) const {
    value_patch(element).put(element % 8, slot_of_key(key), value.low[element],
                             value.high[element]);
  }
  ISOBIT_DEVICE void put_scales(KvScales scales) const {
    tile.key_scales[key] = scales.key;
    tile.value_scales[key] = scales.value;
  }

  KvTile tile;
  unsigned key;
};

// One head in kLanes adjacent lanes, each of which holds every kLanes-th four of its elements. The
// whole warp calls each function.
template <int kSize, int kLanes>
class HeadInLanes {
 public:
  static constexpr int kFours = divide_up(kSize, 4 * kLanes);

  static ISOBIT_DEVICE int own_lane() { return threadIdx.x % kLanes; }
  static ISOBIT_DEVICE int first_of(int four) { return 4 * (own_lane() + four * kLanes); }

  explicit ISOBIT_DEVICE HeadInLanes(int size) : size_(size) {}

  // This alone may come before wait_for_inputs.
  ISOBIT_DEVICE void read_gain(const HeadJob& job) {
    if (job.gain != nullptr) read(job.gain, gain_);
  }
  ISOBIT_DEVICE void read(const float* head) { read(head, x_); }

  // For the job's head `index` among all rows', which is written out too if it is `real`.
  ISOBIT_DEVICE void normalize_and_rotate(const HeadJob& job, size_t index, int source, bool real,
                                          HeadFloats<kSize>& room) {
    constexpr int kPairs = divide_up(kSize / 2, kLanes);
    const auto* rotations = reinterpret_cast<const float2*>(job.rotations) + source * job.pairs;
    float2 turns[kPairs];
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      const int pair = own_lane() + i * kLanes;
      turns[i] = pair < job.pairs ? rotations[pair] : float2{};
    }
    if (job.gain != nullptr) {
      const float factor = rms_factor(squares(1.0f), size_, job.epsilon);
#pragma unroll
      for (int i = 0; i < kFours; ++i)
        x_[i] = map_four(x_[i], gain_[i], [&](float x, float gain) { return x * factor * gain; });
      if (real && job.normalized != nullptr) write(job.normalized + index * size_, size_);
    }
    if (job.pairs == 0) return;

    write(room.elements, kSize);
    __syncwarp();
    const bool adjacent = job.pairing == RopePairing::adjacent;
    float* firsts = room.elements + (adjacent ? 2 * own_lane() : own_lane());
    float* seconds = firsts + (adjacent ? 1 : job.pairs);
    const int stride = adjacent ? 2 * kLanes : kLanes;
    float2 operands[kPairs];
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      const bool rotates = own_lane() + i * kLanes < job.pairs;
      operands[i] = rotates ? float2{firsts[i * stride], seconds[i * stride]} : float2{};
    }
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      if (own_lane() + i * kLanes >= job.pairs) continue;
      firsts[i * stride] = rotated_first(operands[i].x, operands[i].y, {turns[i].x, turns[i].y});
      seconds[i * stride] = rotated_second(operands[i].x, operands[i].y, {turns[i].x, turns[i].y});
    }
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kFours; ++i) {
      if (first_of(i) < kSize) x_[i] = load_four(room.elements, first_of(i), kSize);
    }
    if (real && job.rotated != nullptr) write(job.rotated + index * size_, size_);
  }

  // quantize_by_norm, or else quantize_by_largest. Calls take(first element, codes) for each four,
  // and returns the scale.
  template <class Take>
  ISOBIT_DEVICE float quantize(bool by_norm, bool narrow, const Take& take) const {
    const uint32_t largest = largest_bits();
    const float prescale = by_norm ? head_prescale(largest) : 1.0f;
    const Quantizer quantizer = by_norm  ? head_quantizer(largest, squares(prescale))
                                : narrow ? quantizer_for(largest, kInt8Bound)
                                         : quantizer_for(largest, kInt16Bound);
    const bool usable = is_quantizable(largest);
#pragma unroll
    for (int i = 0; i < kFours; ++i) {
      const FourCodes codes = split_codes(map_four(x_[i], x_[i], [&](float x, float) {
        return x * prescale * quantizer.multiplier + kRounder;
      }));
      if (first_of(i) < kSize) take(first_of(i), usable ? codes : FourCodes{});
    }
    return usable ? quantizer.scale : unquantizable_scale(largest);
  }

  ISOBIT_DEVICE float quantize(bool by_norm, bool narrow, HeadCodes<kSize>& out) const {
    return quantize(by_norm, narrow, [&](int first, FourCodes codes) {
      *reinterpret_cast<unsigned*>(out.low + first) = codes.low;
      *reinterpret_cast<unsigned*>(out.high + first) = codes.high;
    });
  }

 private:
  ISOBIT_DEVICE void read(const float* from, float4 (&to)[kFours]) const {
#pragma unroll
    for (int i = 0; i < kFours; ++i)
      to[i] = first_of(i) < size_ ? load_four(from, first_of(i), size_) : float4{};
  }

  ISOBIT_DEVICE void write(float* to, int size) const {
#pragma unroll
    for (int i = 0; i < kFours; ++i) {
      if (first_of(i) < size) store_four(to, first_of(i), size, x_[i]);
    }
  }

  ISOBIT_DEVICE uint32_t largest_bits() const {
    uint32_t largest = 0;
#pragma unroll
    for (int i = 0; i < 4 * kFours; ++i)
      largest = max(largest, magnitude_bits(part(x_[i / 4], i % 4)));
    if constexpr (kLanes == kWarp) return largest_in_warp(largest);
    return across_lanes<1, kLanes / 2>(largest, Larger{});
  }

  // sum_of_squares.
  ISOBIT_DEVICE float squares(float factor) const {
    constexpr int kOwnLanes = kSquareLanes / (4 * kLanes);
    float4 lanes[kOwnLanes] = {};
#pragma unroll
    for (int i = 0; i < kFours; ++i)
      lanes[i % kOwnLanes] = map_four(lanes[i % kOwnLanes], x_[i], AddSquare{factor});
#pragma unroll
    for (int half = kOwnLanes / 2; half > 0; half /= 2) {
#pragma unroll
      for (int i = 0; i < half && half + i < kFours; ++i)
        lanes[i] = map_four(lanes[i], lanes[half + i], Plus{});
    }
    // In each of the first two steps, a lane gives away half of its sums.
    const auto add_halves = [](int half, float lower, float upper) {
      const bool keeps_upper = (own_lane() & half) != 0;
      return (keeps_upper ? upper : lower) +
             __shfl_xor_sync(kAllLanes, keeps_upper ? lower : upper, half);
    };
    const float even = add_halves(kLanes / 2, lanes[0].x, lanes[0].z);
    const float odd = add_halves(kLanes / 2, lanes[0].y, lanes[0].w);
    const float one = across_lanes<kLanes / 8, 1>(add_halves(kLanes / 4, even, odd), Plus{});
    const auto sum = [&](int which) {
      return __shfl_sync(kAllLanes, one, which * kLanes / 4, kLanes);
    };
    return (sum(0) + sum(2)) + (sum(1) + sum(3));
  }

  int size_;
  // Past the size they are zero, unless a factor was not finite, and then neither are the others.
  float4 x_[kFours];
  float4 gain_[kFours];
};

}  // namespace isobit::gpu
