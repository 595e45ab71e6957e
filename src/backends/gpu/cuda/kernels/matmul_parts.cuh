#pragma once

// How the quantized matmuls find their part and their format.

#include "backends/gpu/cuda/kernels/common.cuh"
#include "formats/formats.h"

namespace isobit::gpu {

// Copies to shared memory are much slower unless they start at a multiple of this.
inline constexpr int kSharedLine = 128;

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

// Some kernels gain a little speed and cost much time to compile, so only these formats have them.
template <class Format>
inline constexpr bool kIsCommon =
    Format::kBits >= 4 && !Format::kHasLevels && Format::kBlocksPerScale == 1;

// Calls visit(Format{}, bool_constant<wide>{}) for a quantized matmul.
template <class Visit>
void visit_matmul(const MatMulArgs& args, const Visit& visit) {
  visit_format(args.parts[0].matrix.type, [&](auto format) {
    if constexpr (decltype(format)::kQuantized) {
      // These two lie alike in device memory, so they share kernels.
      const std::conditional_t<std::is_same_v<decltype(format), Q4_0_C>, Q4_0_128, decltype(format)>
          form{};
      if (args.input.wide) {
        visit(form, std::true_type{});
      } else {
        visit(form, std::false_type{});
      }
    }
  });
}

}  // namespace isobit::gpu
