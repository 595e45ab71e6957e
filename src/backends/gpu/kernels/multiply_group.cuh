#pragma once

// 16 rows times 8 columns over one group: the innermost step of every quantized matmul.

#include <cuda_fp16.h>

#include "backends/gpu/kernels/common.cuh"
#include "formats/formats.h"

namespace isobit::gpu {

// A lane's share of one step of one tile.
template <class Format>
struct StepRegisters {
  using Layout = WeightStep<Format>;

  // `read` dereferences a pointer, in whichever way suits the memory it points to.
  template <class Read>
  ISOBIT_DEVICE void load(const uint8_t* step, uint2 step_block_scales, Read read) {
    const int lane = lane_index();
#pragma unroll
    for (int i = 0; i < Layout::kPlanes; ++i) {
      planes[i] = read(reinterpret_cast<const uint4*>(step) + i * kWarp + lane);
    }
    if constexpr (Format::kBits % 2 != 0) {
      single_bits = read(reinterpret_cast<const uint2*>(step + Layout::kSingleBits) + lane);
    }
#pragma unroll
    for (int i = 0; i < Layout::kWordSets; ++i) {
      words[i] = read(reinterpret_cast<const uint4*>(step + Layout::kWords) + i * 8 + lane / 4);
    }
    block_scales = step_block_scales;
  }

  uint4 planes[Layout::kPlanes];
  uint2 single_bits;
  uint4 words[Layout::kWordSets];
  uint2 block_scales;
};

// Arrays are for rows g and g + 8.
struct WeightGroup {
  uint4 codes;
  float scale[2];
  float rounder_term[2];  // -kRounder * scale
  float offset[2];
  int half_scales[2][2];
};

ISOBIT_DEVICE float2 widen_halves(unsigned halves) {
  return __half22float2(reinterpret_cast<const __half2&>(halves));
}

// factor * (byte `index` of word - 128). The byte lands in the mantissa of 2^15, which is cheaper
// than a conversion. Both products are exact.
ISOBIT_DEVICE float times_biased_byte(float factor, unsigned word, int index) {
  const float placed = float_from_bits(__byte_perm(word, 0x47000000, 0x7404 | index << 4));
  return fused(placed, factor, factor * -(32768.0f + 128.0f));
}

template <class Format>
ISOBIT_DEVICE WeightGroup unpack_group(const StepRegisters<Format>& step, int group) {
  using Layout = WeightStep<Format>;
  const auto codes = [&](int word) {
    if constexpr (Format::kBits == 8) {
      return part(step.planes[group], word);
    } else {
      const unsigned nibbles = part(step.planes[group / 2], word) << group % 2 * 4 & 0xf0f0f0f0;
      const auto moved = [](unsigned bits, int from, int to) {
        return from < to ? bits << (to - from) : bits >> (from - to);
      };
      if constexpr (Format::kBits == 6) {
        return nibbles | (moved(part(step.planes[2], word), 2 * group, 2) & 0x0c0c0c0c);
      } else if constexpr (Format::kBits == 5) {
        const unsigned bits = word < 2 ? step.single_bits.x : step.single_bits.y;
        return nibbles | (moved(bits, word % 2 * 4 + group, 3) & 0x08080808);
      } else {
        return nibbles;
      }
    }
  };
  WeightGroup unpacked;
  unpacked.codes = {codes(0), codes(1), codes(2), codes(3)};

  const unsigned word = part(step.words[0], group);
  const float2 scales = widen_halves(Layout::kHasBlockScales ? step.block_scales.x : word);
#pragma unroll
  for (int row = 0; row < 2; ++row) {
    float scale = (row == 0 ? scales.x : scales.y) * (1.0f / (1 << Layout::kShift));
    if constexpr (Format::kSubScales == SubScales::per_32)
      scale = times_biased_byte(scale, word, 2 * row);
    unpacked.scale[row] = scale;
    unpacked.rounder_term[row] = scale * -kRounder;
    if constexpr (Format::kHasOffset) {
      const float2 offsets =
          widen_halves(Layout::kHasBlockScales ? step.block_scales.y
                                               : part(step.words[Layout::kWordSets - 1], group));
      const float offset = row == 0 ? offsets.x : offsets.y;
      unpacked.offset[row] =
          Layout::kHasBlockScales ? times_biased_byte(offset, word, 2 * row + 1) : offset;
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      unpacked.half_scales[row][half] =
          static_cast<int8_t>((word ^ 0x80808080) >> 8 * (2 * row + half));
    }
  }
  return unpacked;
}

// A lane's share of two groups of one tile of columns.
struct ActivationPair {
  uint4 codes;
  float4 scales;
  float4 scaled_sums;
};

// acc is [row][column]. With wide codes the two columns are one token; for one token the second
// accumulator is unused.
template <class Format, bool kWide, bool kOneToken = kWide>
ISOBIT_DEVICE void multiply_group(const WeightGroup& w, const ActivationPair& x, int group,
                                  float (&acc)[2][2]) {
  constexpr bool kHalves = Format::kSubScales == SubScales::per_16;
  // Started at kRounder's bits, a sum below 2^22 is already a float. With a scale of at most 22
  // significant bits, one fma then gives float(sum) * scale.
  constexpr bool kStartAtRounder = !kWide && !kHalves;
  static_assert(kGroupSize * 255 * 127 < 1 << 22);
  const unsigned b0 = part(x.codes, group % 2 * 2);
  const unsigned b1 = part(x.codes, group % 2 * 2 + 1);

  int4 sums;
  if constexpr (kHalves) {
    const int4 first = half_mma(w.codes.x, w.codes.y, b0);
    const int4 second = half_mma(w.codes.z, w.codes.w, b1);
    const auto sum = [&](int i) {
      return part(first, i) * w.half_scales[i / 2][0] + part(second, i) * w.half_scales[i / 2][1];
    };
    sums = {sum(0), sum(1), sum(2), sum(3)};
  } else {
    const int start = kStartAtRounder ? bits_of(kRounder) : 0;
    sums = mma<WeightStep<Format>::kSigned, true>(w.codes, b0, b1, {start, start, start, start});
  }

#pragma unroll
  for (int row = 0; row < 2; ++row) {
#pragma unroll
    for (int column = 0; column < (kOneToken ? 1 : 2); ++column) {
      const int sum = part(sums, 2 * row + column);
      float term = 0;
      if constexpr (kStartAtRounder) {
        term = fused(float_from_bits(sum), w.scale[row], w.rounder_term[row]);
      } else if constexpr (kWide) {
        // Each byte's sum has at most 24 significant bits, so the whole is rounded once.
        const auto low = static_cast<float>(part(sums, 2 * row + 1));
        term = fused(static_cast<float>(sum), 256.0f, low) * w.scale[row];
      } else {
        term = static_cast<float>(sum) * w.scale[row];
      }
      const int slot = group % 2 * 2 + column;
      float& total = acc[row][column];
      total = fused(term, part(x.scales, slot), total);
      if constexpr (Format::kHasOffset)
        total = fused(w.offset[row], part(x.scaled_sums, slot), total);
    }
  }
}

// Which of a matmul's parts a block falls in, when each part takes whole blocks of `block_tiles`.
// Leaves `block` relative to that part.
ISOBIT_DEVICE const MatMulArgs::Part& find_part(const MatMulArgs& args, int block_tiles,
                                                int& block) {
  int index = 0;
  for (; index + 1 < args.part_count; ++index) {
    const int blocks = divide_up(args.parts[index].matrix.tiles, block_tiles);
    if (block < blocks) break;
    block -= blocks;
  }
  return args.parts[index];
}

inline int count_row_blocks(const MatMulArgs& args, int block_tiles) {
  int blocks = 0;
  for (int i = 0; i < args.part_count; ++i)
    blocks += divide_up(args.parts[i].matrix.tiles, block_tiles);
  return blocks;
}

// Calls visit(Format{}, bool_constant<wide>{}) for a quantized matmul.
template <class Visit>
void visit_matmul(const MatMulArgs& args, const Visit& visit) {
  visit_format(args.parts[0].matrix.type, [&](auto format) {
    if constexpr (decltype(format)::kQuantized) {
      if (args.input.wide) {
        visit(format, std::true_type{});
      } else {
        visit(format, std::false_type{});
      }
    }
  });
}

void multiply_many_columns(const Queue& queue, const MatMulArgs& args, int columns);

}  // namespace isobit::gpu
