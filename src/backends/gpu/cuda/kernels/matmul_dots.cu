// The portable set's quantized matmuls, on int8 dot instructions. A block takes one tile of rows,
// and each of its warps one slice.

#include "backends/gpu/cuda/kernels/matmul_parts.cuh"
#include "backends/gpu/cuda/kernels/unpack_group.cuh"

namespace isobit::gpu {
namespace {

constexpr int kPairs = kStepGroups / 2;
constexpr int kColumnTiles = kColumnPadding / kTileColumns;

// A warp's steps of its block's tile.
struct Slice {
  ISOBIT_DEVICE Slice(const MatMulArgs& args, int chosen_expert)
      : expert(chosen_expert), tile(blockIdx.x), target(find_part(args, 1, tile)) {
    const DeviceMatrix& matrix = target.matrix;
    const int steps = slice_length(matrix.columns) / kStepWeights;
    first = warp_index() * steps;
    last = min(first + steps, matrix.steps);
    tile_start = (static_cast<size_t>(expert) * matrix.tiles + tile) * matrix.steps;
    weights = matrix.data;
    block_scales = block_scales_of(matrix) + tile_start / 2 * 8 + lane_index() / 4;
  }

  template <class Format, int kSteps>
  ISOBIT_DEVICE void read(int step, StepRegisters<Format> (&batch)[kSteps]) const {
    using Layout = WeightStep<Format>;
    const auto once = [](const auto* from) { return __ldcs(from); };
    const uint2 scales = Layout::kHasBlockScales ? once(block_scales + step / 2 * 8) : uint2{};
#pragma unroll
    for (int i = 0; i < kSteps; ++i)
      batch[i].load(weights + (tile_start + step + i) * Layout::kBytes, scales, once);
  }

  // Adds up one element's slices, which are `stride` apart.
  ISOBIT_DEVICE void finish(int token, int row, const float* sums, int stride) const {
    float total = 0;
    for (int slice = 0; slice < blockDim.x / kWarp; ++slice) total += sums[slice * stride];
    row += tile * kTileRows;
    if (row < target.matrix.rows) store_product(target, token, row, total, expert);
  }

  int expert;
  int tile;
  const MatMulArgs::Part& target;
  int first;
  int last;
  size_t tile_start;
  const uint8_t* weights;
  const uint2* block_scales;
};

// Unsigned codes move down from the top of their bytes, since only signed bytes can be multiplied.
template <class Format>
constexpr int kLowered = WeightStep<Format>::kSigned ? 0 : WeightStep<Format>::kShift;

template <class Format>
ISOBIT_DEVICE WeightGroup unpack_signed(const StepRegisters<Format>& step, int group) {
  static_assert(WeightStep<Format>::kSigned || code_bounds<Format>().largest < 128);
  WeightGroup w = unpack_group(step, group);
  constexpr int kBy = kLowered<Format>;
  w.codes = {w.codes.x >> kBy, w.codes.y >> kBy, w.codes.z >> kBy, w.codes.w >> kBy};
  return w;
}

struct GroupSums {
  int codes;
  int offsets;  // for formats that have one for each half
};

// Row g or g + 8 times one column, over kParts of a group's four parts. `codes` has those parts of
// the weights' fragment, and `x` of the column's pair of groups.
template <class Format, int kParts>
ISOBIT_DEVICE GroupSums dot_parts(const WeightGroup& w, const uint4* codes, int row, const uint4* x,
                                  int group) {
  int halves[2] = {};
  int offsets = 0;
#pragma unroll
  for (int i = 0; i < 2 * kParts; ++i) {
    const int half = i % 2;
    const unsigned bytes = part(x[i / 2], group % 2 * 2 + half);
    int& sum = halves[kMultipliesHalves<Format> ? half : 0];
    sum = dot_bytes(part(codes[i / 2], 2 * half + row), bytes, sum);
    if constexpr (kHasHalfOffsets<Format>)
      offsets = dot_bytes(part(w.half_offsets, 2 * half + row), bytes, offsets);
  }
  if constexpr (kMultipliesHalves<Format>)
    return {halves[0] * w.half_scales[row][0] + halves[1] * w.half_scales[row][1]};
  return {halves[0], offsets};
}

// One group's step of a row's sum. With wide codes, `sums` are of the high bytes. Each byte's sum
// is exact as a float, so the whole is rounded once.
template <class Format>
ISOBIT_DEVICE float add_group(float acc, const WeightGroup& w, int row, GroupSums sums, bool wide,
                              GroupSums low, float scale, float scaled_sum) {
  static_assert(kGroupSize * code_bounds<Format>().term * 128 <= 1 << 24);
  const auto whole = [&](int sum, int low_sum) {
    return wide ? fused(static_cast<float>(sum), 256.0f, static_cast<float>(low_sum))
                : static_cast<float>(sum);
  };
  const auto of_row = [&](const float(&both)[2]) { return row == 0 ? both[0] : both[1]; };
  const float weight_scale = of_row(w.scale) * (1 << kLowered<Format>);
  acc = fused(whole(sums.codes, low.codes) * weight_scale, scale, acc);
  if constexpr (kHasHalfOffsets<Format>) {
    acc = fused(whole(sums.offsets, low.offsets) * of_row(w.offset), scale, acc);
  } else if constexpr (Format::kHasOffset) {
    acc = fused(of_row(w.offset), scaled_sum, acc);
  }
  return acc;
}

// Adds up the parts of four lanes. Even ones get the upper row's sum, and odd ones the lower's.
ISOBIT_DEVICE int own_row_sum(int upper, int lower) {
  const bool odd = lane_index() % 2 != 0;
  const int two = (odd ? lower : upper) + __shfl_xor_sync(kAllLanes, odd ? upper : lower, 1);
  return two + __shfl_xor_sync(kAllLanes, two, 2);
}

// One token's share of a pair of groups, as it lies in an ActivationStep.
template <int kBytes>
struct TokenPair {
  static constexpr int kVectors = 4 * kBytes + 2;

  static ISOBIT_DEVICE const void* source(const ActivationStep& step, int pair, int column,
                                          int vector) {
    if (vector < 4 * kBytes) return &step.codes[pair][column * 4 + vector];
    return &(vector == 4 * kBytes ? step.scales : step.scaled_sums)[pair][column / 2];
  }

  uint4 codes[kBytes][4];
  float scales[2][2];  // [group][column % 2]
  float scaled_sums[2][2];
};

// For decoding, where reading the weights is what takes the time: one token, or one pair of a token
// and an expert. A lane multiplies the bytes that it read, while the next batch is on its way.
template <class Format, bool kWide>
__global__ void __launch_bounds__(kMaxSlices* kWarp, 2)
    token_kernel(const __grid_constant__ MatMulArgs args) {
  if constexpr (kPortable) {
    constexpr int kBytes = kWide ? 2 : 1;
    constexpr int kSteps = kWide || Format::kHasCodebook ? 1 : 2;
    using Pair = TokenPair<kBytes>;
    __shared__ uint4 windows[kMaxSlices][kWarp];
    __shared__ float slice_sums[kMaxSlices][kTileRows];
    const ExpertRouting& routing = args.routing;
    const bool routed = routing.routes != nullptr;
    const int token = blockIdx.y;
    if (routed && token >= args.rows.header->count * routing.chosen) return;
    const Slice slice(args, routed ? expert_of(routing, token) : 0);
    const int first_column = routed ? token / routing.pairs_per_input * kBytes : 0;
    const ActivationStep* input = args.input.data + first_column / kTileColumns * args.input.steps;
    const int column = first_column % kTileColumns;
    const int lane = lane_index();

    // Activations read on demand would queue behind the next weights. So each lane fetches one of
    // their vectors with the weights, and shares it through the warp's window.
    static_assert(kSteps * kPairs * Pair::kVectors <= kWarp);
    const int own_pair = lane / Pair::kVectors % (kSteps * kPairs);
    const auto* own_vector = static_cast<const uint4*>(
        Pair::source(input[own_pair / kPairs], own_pair % kPairs, column, lane % Pair::kVectors));
    const auto* pairs = reinterpret_cast<const Pair*>(windows[warp_index()]);
    StepRegisters<Format> next[kSteps];
    uint4 next_vector;
    const auto fetch = [&](int step) {
      slice.read(step, next);
      // Copied whole, it would leave the registers on gfx90a.
      const uint4& vector = own_vector[step * (sizeof(ActivationStep) / sizeof(uint4))];
      next_vector = {vector.x, vector.y, vector.z, vector.w};
    };

    fetch(slice.first);
    float acc = 0;
#pragma unroll 1
    for (int step = slice.first; step < slice.last; step += kSteps) {
      StepRegisters<Format> batch[kSteps];
#pragma unroll
      for (int i = 0; i < kSteps; ++i) batch[i] = next[i];
      __syncwarp();
      windows[warp_index()][lane] = next_vector;
      if (step + kSteps < slice.last) fetch(step + kSteps);
      __syncwarp();

#pragma unroll
      for (int i = 0; i < kSteps * kStepGroups; ++i) {
        if (!WeightStep<Format>::kHasBlockScales && i == kStepGroups && step + 1 == slice.last)
          break;
        const WeightGroup w = unpack_signed(batch[i / kStepGroups], i % kStepGroups);
        const Pair& x = pairs[i / 2];
        const auto sums = [&](int byte) -> GroupSums {
          const uint4 codes = x.codes[byte][lane % 4];
          const GroupSums upper = dot_parts<Format, 1>(w, &w.codes, 0, &codes, i);
          const GroupSums lower = dot_parts<Format, 1>(w, &w.codes, 1, &codes, i);
          return {own_row_sum(upper.codes, lower.codes),
                  kHasHalfOffsets<Format> ? own_row_sum(upper.offsets, lower.offsets) : 0};
        };
        const GroupSums first = sums(0);
        acc = add_group<Format>(acc, w, lane % 2, first, kWide, kWide ? sums(kBytes - 1) : first,
                                x.scales[i % 2][column % 2], x.scaled_sums[i % 2][column % 2]);
      }
    }

    if (lane % 4 < 2) slice_sums[warp_index()][lane % 2 * 8 + lane / 4] = acc;
    __syncthreads();
    if (threadIdx.x < kTileRows)
      slice.finish(token, threadIdx.x, &slice_sums[0][threadIdx.x], kTileRows);
  }
}

// For more tokens, kColumnPadding columns at a time. Each lane gathers the whole of its two rows,
// and multiplies them by two columns of each tile. Its sums wait in shared memory.
template <class Format>
__global__ void __launch_bounds__(kMaxSlices* kWarp, 2)
    columns_kernel(const __grid_constant__ MatMulArgs args) {
  if constexpr (kPortable) {
    __shared__ float4 slice_sums[kMaxSlices][kColumnTiles][kWarp];
    const ExpertGroups& groups = args.routing.groups;
    const bool wide = args.input.wide;
    const int tokens = args.rows.header->count;
    // Negative for a column that is not in use. Those that are come first.
    const auto token_of = [&](int column) {
      const int place = (blockIdx.y * kColumnPadding + column) >> (wide ? 1 : 0);
      return groups.pairs != nullptr ? groups.pairs[place] : place < tokens ? place : -1;
    };
    const int lane = lane_index();
    const int tiles =
        __popc(__ballot_sync(kAllLanes, lane < kColumnTiles && token_of(lane * kTileColumns) >= 0));
    if (tiles == 0) return;
    const Slice slice(args, groups.pairs != nullptr ? groups.blocks[blockIdx.y].expert : 0);
    const ActivationStep* input = args.input.data + blockIdx.y * kColumnTiles * args.input.steps;
    auto& own_sums = slice_sums[warp_index()];
    for (auto& tile : own_sums) tile[lane] = {};

    StepRegisters<Format> next[1];
    slice.read(slice.first, next);
#pragma unroll 1
    for (int step = slice.first; step < slice.last; ++step) {
      const StepRegisters<Format> weights = next[0];
      if (step + 1 < slice.last) slice.read(step + 1, next);
#pragma unroll
      for (int pair = 0; pair < kPairs; ++pair) {
        const WeightGroup w[2] = {unpack_signed(weights, 2 * pair),
                                  unpack_signed(weights, 2 * pair + 1)};
        uint4 codes[2][4];
#pragma unroll
        for (int i = 0; i < 8; ++i) codes[i / 4][i % 4] = from_part(w[i / 4].codes, i % 4);
#pragma unroll 1
        for (int tile = 0; tile < tiles; ++tile) {
          const ActivationStep& x = input[tile * args.input.steps + step];
          uint4 columns[2][4];
#pragma unroll
          for (int i = 0; i < 8; ++i) columns[i / 4][i % 4] = x.codes[pair][lane % 4 * 8 + i];
          const float4 scales = x.scales[pair][lane % 4];
          const float4 scaled_sums = Format::kHasOffset ? x.scaled_sums[pair][lane % 4] : float4{};
          const float4 before = own_sums[tile][lane];
          float acc[2][2] = {{before.x, before.y}, {before.z, before.w}};
#pragma unroll
          for (int i = 0; i < 4; ++i) {
            const int group = i / 2;
            const int row = i % 2;
            const GroupSums left =
                dot_parts<Format, 4>(w[group], codes[group], row, columns[0], group);
            const GroupSums right =
                dot_parts<Format, 4>(w[group], codes[group], row, columns[1], group);
            acc[row][0] = add_group<Format>(acc[row][0], w[group], row, left, wide, right,
                                            part(scales, 2 * group), part(scaled_sums, 2 * group));
            acc[row][1] =
                add_group<Format>(acc[row][1], w[group], row, right, false, {},
                                  part(scales, 2 * group + 1), part(scaled_sums, 2 * group + 1));
          }
          own_sums[tile][lane] = {acc[0][0], acc[0][1], acc[1][0], acc[1][1]};
        }
      }
    }

    __syncthreads();
    for (int i = threadIdx.x; i < tiles * kTileColumns * kTileRows; i += blockDim.x) {
      const int column = i / kTileRows;
      const int row = i % kTileRows;
      const int token = token_of(column);
      if (token < 0 || (wide && column % 2 != 0)) continue;
      const float4* sums =
          &slice_sums[0][column / kTileColumns][row % 8 * 4 + column % kTileColumns / 2];
      slice.finish(token, row, reinterpret_cast<const float*>(sums) + row / 8 * 2 + column % 2,
                   sizeof own_sums / sizeof(float));
    }
  }
}

}  // namespace

void multiply_by_dots(const Queue& queue, const MatMulArgs& args) {
  const ExpertRouting& routing = args.routing;
  const bool routed = routing.routes != nullptr;
  const bool grouped = routing.groups.pairs != nullptr;
  const bool wide = args.input.wide;
  const int tokens = args.rows.count * (routed ? routing.chosen : 1);
  const int column_blocks = grouped ? most_expert_blocks(args.rows.count, routing)
                                    : divide_up(tokens * columns_per_token(wide), kColumnPadding);
  const bool one_by_one = routed ? !grouped : tokens == 1;
  const dim3 grid(count_row_blocks(args, 1), one_by_one ? tokens : column_blocks);
  const int length = args.parts[0].matrix.columns;
  visit_matmul(args, [&](auto format, auto is_wide) {
    using Format = decltype(format);
    launch(queue,
           one_by_one ? token_kernel<Format, decltype(is_wide)::value> : columns_kernel<Format>,
           grid, divide_up(length, slice_length(length)) * kWarp, {}, args);
  });
}

}  // namespace isobit::gpu
