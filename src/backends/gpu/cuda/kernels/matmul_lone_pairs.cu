// The experts' matmul for decoding a few rows, where each pair has its expert to itself. A layer is
// then mostly latency, so this kernel may also route before, and activate or mix after.
//
// One token would leave seven of a product's eight columns idle, and four lanes with the same
// scales to apply. So a warp takes four slices of a tile at once: column 2t has the input of slice
// t, and lane 4g + t keeps only that slice's product, scales and sums.

#include "backends/gpu/cuda/kernels/expert_tiles.cuh"

namespace isobit::gpu {
namespace {

using Args = call::MultiplyExperts;

constexpr int kWarpSlices = Args::kWarpSlices;
constexpr int kMostWarps = Args::kMostWarps;

struct Schedule {
  int tile_warps;  // 1 or 2
  int warp_slices;
  int stages;  // 1 or 2
};

// A round is one step of each of a warp's slices. In shared memory, a stage has a round's inputs,
// block scales and steps.
template <bool kWide>
struct alignas(128) StageHead {
  static constexpr int kBytes = columns_per_token(kWide);
  uint4 codes[kStepGroups / 2][kWarpSlices][kBytes][4];
  float4 scales[kWarpSlices][2];  // each group's, and then its scaled sum
  StepScales block_scales[kWarpSlices];
};

template <class Format, bool kWide>
ISOBIT_INLINE int stage_bytes(int slices) {
  return sizeof(StageHead<kWide>) + slices * sizeof(StepVectors<Format>);
}

// A warp's slices of one tile.
struct Slices {
  ISOBIT_DEVICE bool has(int slice, int round) const { return slice * steps + round < length; }

  int steps;   // of a whole slice
  int length;  // of them all
};

template <class Format, bool kWide>
class RoundCopier {
 public:
  ISOBIT_DEVICE RoundCopier(const DeviceMatrix& matrix, int first_step, const Slices& slices)
      : codes_(reinterpret_cast<const uint4*>(matrix.data) + first_step * kVectors + lane_index()),
        scales_(reinterpret_cast<const uint4*>(block_scales_of(matrix)) +
                (first_step + scale_slice() * slices.steps) / 2 * kScaleVectors +
                lane_index() % kScaleVectors),
        expert_steps_(matrix.tiles * matrix.steps),
        slices_(slices) {}

  ISOBIT_DEVICE void seek(int expert) {
    const size_t steps = static_cast<unsigned>(expert * expert_steps_);
    codes_ += steps * kVectors;
    scales_ += steps * (kScaleVectors / 2);
  }

  ISOBIT_DEVICE void copy(unsigned stage, int round) const {
#pragma unroll
    for (int slice = 0; slice < kWarpSlices; ++slice) {
      copy_weights<kVectors>(stage + stage_bytes<Format, kWide>(slice),
                             codes_ + (slice * slices_.steps + round) * kVectors,
                             slices_.has(slice, round));
    }
    if constexpr (WeightStep<Format>::kHasBlockScales) {
      copy_weights<kWarp>(stage + offsetof(StageHead<kWide>, block_scales),
                          scales_ + round / 2 * kScaleVectors, slices_.has(scale_slice(), round));
    }
  }

 private:
  static constexpr int kVectors = kStepVectors<Format>;
  static ISOBIT_DEVICE int scale_slice() { return lane_index() / kScaleVectors; }

  const uint4* codes_;
  const uint4* scales_;
  int expert_steps_;
  Slices slices_;
};

template <class Format, bool kWide>
ISOBIT_DEVICE void multiply_round(const StageHead<kWide>& stage, int slices, float (&acc)[2][2]) {
  const int own = lane_index() % 4;
  const auto step = [&](int slice) {
    return load_step<Format>(
        reinterpret_cast<const uint4*>(&stage + 1) + slice * kStepVectors<Format>,
        stage.block_scales[slice][lane_index() / 4]);
  };
  const auto inputs = [&](int group) -> ActivationPair {
    const auto spread = [&](float4 four) {
      return float4{part(four, group / 2 * 2), 0, part(four, group / 2 * 2 + 1), 0};
    };
    return {stage.codes[group / 2][lane_index() / 8][kWide ? lane_index() / 4 % 2 : 0][own],
            spread(stage.scales[own][0]), spread(stage.scales[own][1])};
  };
  WeightGroup factors[kStepGroups];
  GroupProducts products[kStepGroups];
#pragma unroll
  for (int slice = 0; slice < kWarpSlices; ++slice) {
    if (slice + 1 == kWarpSlices && slice >= slices) break;
    const StepRegisters<Format> weights = step(min(slice, slices - 1));
#pragma unroll
    for (int group = 0; group < kStepGroups; ++group) {
      const WeightGroup w = unpack_group(weights, group);
      const GroupProducts all = multiply_codes<Format, kWide>(w, inputs(group), group);
      if (slice > 0 && slice != own) continue;
      products[group] = all;
      factors[group] = w;
    }
  }
  const StepRegisters<Format> own_weights = step(min(own, slices - 1));
#pragma unroll
  for (int group = 0; group < kStepGroups; ++group) {
    // A codebook's scales come from other lanes, which must then hold the same step.
    if constexpr (!Format::kHasCodebook) factors[group] = unpack_group(own_weights, group);
    add_products<Format, kWide, true>(products[group], factors[group], inputs(group), group, acc);
  }
}

// Along x are pairs, and along y an expert's tiles; then, to route, blocks that only store routes.
// To mix, a block instead takes one tile for all the pairs of a row.
//
// The next kernel starts only once the routes are there for it to read.
template <class Format, bool kWide>
__global__ void __launch_bounds__(kMostWarps* kWarp, 2)
    lone_pairs_kernel(const __grid_constant__ Args args, const Schedule schedule) {
  if (kPortable) return;
  const auto [tile_warps, warp_slices, stages] = schedule;
  extern __shared__ __align__(128) uint4 shared[];
  __shared__ float slice_sums[kMostWarps * kWarpSlices][kTileRows];
  __shared__ float products[kMostWarps * kTileRows];
  __shared__ int routed_expert;
  const int lane = lane_index();
  const int warp = __shfl_sync(kAllLanes, warp_index(), 0);
  const int stage_size = stage_bytes<Format, kWide>(warp_slices);
  char* space = reinterpret_cast<char*>(shared) + warp * stages * stage_size;
  const auto stage_of = [&, stages = stages](int round) {
    return reinterpret_cast<StageHead<kWide>*>(space + (round & (stages - 1)) * stage_size);
  };
  const ExpertRouting& routing = args.routing;
  const bool mixes = args.mixed != nullptr;
  const bool routes = args.route.logits != nullptr;
  const int row = mixes ? blockIdx.x : blockIdx.x / routing.chosen;
  if (row > 0 && row >= args.rows.header->count) return;
  if (routes && blockIdx.y + 1 == gridDim.y) {
    if (blockIdx.x != row * routing.chosen || warp > 0) return;
    wait_for_inputs();
    store_route(args.route, row, rank_experts<RouteArgs::kMostInMatMul / kWarp>(args.route, row));
    __threadfence();
    return;
  }

  const int block_tiles = blockDim.x / kWarp >> (tile_warps - 1);
  const int in_block = warp >> (tile_warps - 1);
  const int in_tile = warp & (tile_warps - 1);
  const int slot = mixes ? in_block : blockIdx.x - row * routing.chosen;
  const int pair = row * routing.chosen + slot;
  const float* route = routing.routes + 2 * row * routing.chosen;
  // Asked for first, since a busy memory is slow to answer.
  float listed_expert = args.routes_are_ready ? __ldcg(route + slot) : 0.0f;
  int tile = mixes ? blockIdx.y : blockIdx.y * block_tiles + in_block;
  const MatMulArgs::Part& target = find_expert_part(args, tile);
  const DeviceMatrix matrix = target.matrix;
  const int slice_steps = slice_length(matrix.columns) / kStepWeights;
  const int first_step = in_tile * warp_slices * slice_steps;
  const Slices slices = {slice_steps, min(warp_slices * slice_steps, matrix.steps - first_step)};
  const int rounds = min(slices.steps, slices.length);
  RoundCopier<Format, kWide> copier(matrix, tile * matrix.steps + first_step, slices);

  const auto copy_weights_of = [&](int round) {
    copier.copy(lane_address(stage_of(round)), round);
  };

  const int column = (routing.pairs_per_input == 1 ? pair : row) * columns_per_token(kWide);
  const ActivationStep* input =
      args.input.data + column / kTileColumns * matrix.steps + first_step + lane / 8 * slices.steps;
  const auto copy_inputs = [&](int round) {
    if (!slices.has(lane / 8, round)) return;
    StageHead<kWide>& stage = *stage_of(round);
#pragma unroll
    for (int byte = 0; byte < columns_per_token(kWide); ++byte)
      copy_vector_async(&stage.codes[lane / 4 % 2][lane / 8][byte][lane % 4],
                        ColumnShare::codes(input[round], column + byte));
    copy_float_async(&stage.scales[0][0].x + lane, ColumnShare::scale(input[round], column));
  };

  if (!args.routes_are_ready) wait_for_inputs();
  if (routes) {
    if (warp == 0) find_expert_in_slot(args.route, row, slot, routed_expert);
    __syncthreads();
  } else if (!args.routes_are_ready) {
    listed_expert = __ldcg(route + slot);
  }
  const int expert = routes ? routed_expert : static_cast<int>(listed_expert);
  copier.seek(expert);
  const int first_rounds = min(stages, rounds);
#pragma unroll 1
  for (int round = 0; round < first_rounds; ++round) copy_weights_of(round);
  let_next_kernel_start();
  const float weight =
      mixes && lane < routing.chosen ? __ldcg(route + routing.chosen + lane) : 0.0f;
  const int own_row = tile * kTileRows + lane % kTileRows;
  // No total is -0, so adding +0 changes nothing.
  const float bias = target.bias != nullptr ? target.bias[expert * matrix.rows + own_row] : 0.0f;

  if (args.routes_are_ready) wait_for_inputs();
#pragma unroll 1
  for (int round = 0; round < first_rounds; ++round) copy_inputs(round);
  commit_copies();
  commit_copies();

  float sums[2] = {};
#pragma unroll 1
  for (int round = 0; round < rounds; ++round) {
    if (stages > 1) {
      await_own_copies<1>();
    } else {
      await_own_copies<0>();
    }
    float acc[2][2] = {{sums[0]}, {sums[1]}};
    multiply_round<Format, kWide>(*stage_of(round), schedule.warp_slices, acc);
#pragma unroll
    for (int i = 0; i < 2; ++i) sums[i] = slices.has(lane % 4, round) ? acc[i][0] : sums[i];
    if (round + stages < rounds) {
      __syncwarp();
      copy_weights_of(round + stages);
      copy_inputs(round + stages);
    }
    commit_copies();
  }

#pragma unroll
  for (int i = 0; i < 2; ++i) slice_sums[warp * kWarpSlices + lane % 4][8 * i + lane / 4] = sums[i];
  __syncthreads();
  if (in_tile == 0 && lane < kTileRows) {
    float total = 0;
#pragma unroll
    for (int i = 0; i < kMaxSlices; ++i)
      total += i < tile_warps * kWarpSlices ? slice_sums[warp * kWarpSlices + i][lane] : 0.0f;
    products[in_block * kTileRows + lane] = total += bias;
    if (target.out != nullptr)
      target.out[static_cast<size_t>(pair) * matrix.rows + own_row] = total;
  }
  __syncthreads();
  if (warp > 0) return;
  if (mixes) {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < kMostWarps; ++i) {
      const float mixed =
          fused(__shfl_sync(kAllLanes, weight, i), products[i * kTileRows + lane % kTileRows], sum);
      sum = i < routing.chosen ? mixed : sum;
    }
    if (lane < kTileRows) args.mixed[row * matrix.rows + own_row] = sum;
  } else if (args.gating.layout != ExpertGating::Layout::none) {
    activate_group<kWide>(args, pair, blockIdx.y, [&](int at) { return products[at]; });
  }
}

}  // namespace

void multiply_lone_pairs(const Queue& queue, const call::MultiplyExperts& call) {
  const int chosen = call.routing.chosen;
  const bool mixes = call.mixed != nullptr;
  const int length = call.parts[0].matrix.columns;
  const int slices = divide_up(length, slice_length(length));
  const int tile_warps = divide_up(slices, kWarpSlices);
  const int tiles = count_row_blocks(call, 1);
  const int block_tiles = mixes ? chosen : tiles % kGatedTiles == 0 ? kGatedTiles : 2;
  const dim3 grid(call.rows.count * (mixes ? 1 : chosen),
                  (mixes ? tiles : tiles / block_tiles) + (call.route.logits != nullptr ? 1 : 0));
  const int warps = block_tiles * tile_warps;
  visit_matmul(call, [&](auto format, auto wide) {
    using Format = decltype(format);
    constexpr size_t kStaticBytes = 3 << 10;
    constexpr size_t kMostBytes = most_shared_bytes(KernelSet::compact) - kStaticBytes;
    const int warp_slices = divide_up(slices, tile_warps);
    const size_t bytes = warps * stage_bytes<Format, decltype(wide)::value>(warp_slices);
    // One stage of each warp keeps the memory busy. Two let more be read before the input is ready.
    const int stages =
        call.routes_are_ready && call.rows.count == 1 && 2 * bytes <= kMostBytes ? 2 : 1;
    launch(queue, lone_pairs_kernel<Format, decltype(wide)::value>, grid, warps * kWarp,
           SharedBytes::within<KernelSet::compact, kMostBytes, kStaticBytes>(stages * bytes), call,
           Schedule{tile_warps, warp_slices, stages});
  });
}

}  // namespace isobit::gpu
