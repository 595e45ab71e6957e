// The experts' matmul for few pairs each, where reading the weights is what takes the time. A warp
// streams whole tiles of one expert through a ring in shared memory. The block gathers its columns
// from rows that lie in their own order, and may route before and activate or mix after.

#include <algorithm>

#include "backends/gpu/cuda/kernels/multiply_group.cuh"
#include "backends/gpu/cuda/kernels/routing.cuh"
#include "backends/gpu/cuda/kernels/row_output.cuh"

namespace isobit::gpu {
namespace {

using Args = call::MultiplyExperts;

constexpr int kMostWarps = 8;
constexpr int kMostWarpTiles = 4;
constexpr size_t kMostWindowBytes = 40 << 10;
constexpr int kColumnTiles = Args::kMostColumns / kTileColumns;
// Two tiles of gates and two of ups give one group for the next matmul.
constexpr int kGatedWarps = 2 * kGroupSize / kTileRows;

struct Schedule {
  int warp_tiles;    // that a warp takes in turn
  int column_tiles;  // that the window has room for
  int window_steps;
};

using Products = float[Args::kMostColumns][kTileRows + 4];

template <class Format>
union Ring {
  struct Stage {
    uint4 codes[WeightStep<Format>::kBytes / sizeof(uint4)];
    uint2 block_scales[8];
  };
  static constexpr int kFitting = 11300 / sizeof(Stage);
  static constexpr int kStages = kFitting < 6 ? kFitting : 6;

  Stage stages[kStages];
  Products products;  // once all are read
};

ISOBIT_DEVICE unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

ISOBIT_DEVICE void copy_float_async([[maybe_unused]] float* to,
                                    [[maybe_unused]] const float* from) {
#if !ISOBIT_PORTABLE_KERNELS
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(shared_address(to)), "l"(from)
               : "memory");
#endif
}

// Copies a warp's steps into its ring, marked to leave the L2 cache first.
template <class Format>
class WeightStream {
 public:
  ISOBIT_DEVICE WeightStream(const DeviceMatrix& matrix, size_t first_step, int steps)
      : codes_(reinterpret_cast<const uint4*>(matrix.data + first_step * Layout::kBytes) +
               lane_index()),
        scales_(reinterpret_cast<const uint4*>(block_scales_of(matrix) + first_step / 2 * 8) +
                lane_index()),
        left_(steps) {
#if !ISOBIT_PORTABLE_KERNELS
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy_));
#endif
  }

  // Commits, even once all are read.
  ISOBIT_DEVICE void copy_next(typename Ring<Format>::Stage& stage) {
    constexpr int kVectors = Layout::kBytes / sizeof(uint4);
    constexpr int kScaleVectors = sizeof stage.block_scales / sizeof(uint4);
    const int lane = lane_index();
#pragma unroll
    for (int at = 0; at < kVectors; at += kWarp)
      copy(&stage.codes[at] + lane, codes_ + at,
           left_ > 0 && (at + kWarp <= kVectors || at + lane < kVectors));
    codes_ += kVectors;
    if constexpr (Layout::kHasBlockScales) {
      copy(reinterpret_cast<uint4*>(stage.block_scales) + lane, scales_,
           left_ > 0 && lane < kScaleVectors);
      scales_ += (left_ & 1) * kScaleVectors;
    }
    --left_;
    commit_copies();
  }

 private:
  using Layout = WeightStep<Format>;

  ISOBIT_DEVICE void copy([[maybe_unused]] uint4* to, [[maybe_unused]] const uint4* from,
                          [[maybe_unused]] bool wanted) const {
#if !ISOBIT_PORTABLE_KERNELS
    if (!wanted) return;
    asm volatile(
        "cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
        "l"(from), "l"(policy_)
        : "memory");
#endif
  }

  const uint4* codes_;
  const uint4* scales_;
  int left_;
  uint64_t policy_ = 0;
};

// Starts copying some steps of the block's columns to the window, which is [step][tile of columns].
// Lane i knows the pair of the block's i-th place.
template <bool kWide>
ISOBIT_DEVICE void gather_columns(const Args& args, const Schedule& schedule, int count,
                                  int own_input, int first_step, ActivationStep* window) {
  constexpr int kBytes = columns_per_token(kWide);
  const int steps = min(schedule.window_steps, args.input.steps - first_step);
  const int group = lane_index() % kStepGroups;
  const int second = lane_index() / kStepGroups % 2;
  const auto codes = [&](auto& step, int column) {
    return &step.codes[second][column % kTileColumns * 4 + group];
  };
  const auto scale = [&](auto& step, int column) {
    auto* four =
        &(second == 0 ? step.scales : step.scaled_sums)[group / 2][column % kTileColumns / 2];
    return &four->x + group % 2 * 2 + column % 2;
  };
#pragma unroll 1
  for (unsigned to = warp_index(); to < count * kBytes; to += blockDim.x / kWarp) {
    const unsigned from = __shfl_sync(kAllLanes, own_input, to / kBytes) * kBytes + to % kBytes;
    const ActivationStep* source =
        args.input.data + from / kTileColumns * args.input.steps + first_step;
#pragma unroll 1
    for (int step = lane_index() / 8; step < steps; step += kWarp / 8) {
      ActivationStep& target = window[step * schedule.column_tiles + to / kTileColumns];
      copy_vector_async(codes(target, to), codes(source[step], from));
      copy_float_async(scale(target, to), scale(source[step], from));
    }
  }
  commit_copies();
}

template <class Format, bool kWide>
ISOBIT_DEVICE void multiply_step(const StepRegisters<Format>& weights,
                                 const ActivationStep* columns, int tiles,
                                 float (&acc)[kColumnTiles][2][2]) {
  const int lane = lane_index();
  WeightGroup w[kStepGroups];
#pragma unroll
  for (int group = 0; group < kStepGroups; ++group) w[group] = unpack_group(weights, group);
#pragma unroll
  for (int tile = 0; tile < kColumnTiles; ++tile) {
    if (tile > 0 && tile >= tiles) break;
#pragma unroll
    for (int pair = 0; pair < kStepGroups / 2; ++pair) {
      const ActivationStep& step = columns[tile];
      const ActivationPair x = {step.codes[pair][lane], step.scales[pair][lane % 4],
                                Format::kHasOffset ? step.scaled_sums[pair][lane % 4] : float4{}};
#pragma unroll
      for (int group = 2 * pair; group < 2 * pair + 2; ++group)
        multiply_group<Format, kWide>(w[group], x, group, acc[tile]);
    }
  }
}

// A warp takes one pair's group of gates and ups at a time. `products_of` gives a warp's.
template <bool kWide, class ProductsOf>
ISOBIT_DEVICE void activate_products(const Args& args, int count, int own_pair, int hidden,
                                     const ProductsOf& products_of) {
  const ExpertGating& gating = args.gating;
  const int lane = lane_index();
  const int groups = blockDim.x / (kGatedWarps * kWarp);
#pragma unroll 1
  for (int item = warp_index(); item < count * groups; item += blockDim.x / kWarp) {
    const int place = item >> (groups - 1);
    const int group = item & (groups - 1);
    const auto product = [&](unsigned row) {
      return products_of(group * kGatedWarps +
                         row / kTileRows)[place * columns_per_token(kWide)][row % kTileRows];
    };
    const bool interleaved = gating.layout == ExpertGating::Layout::interleaved;
    const float gate = product(interleaved ? 2 * lane : lane);
    const float up = product(interleaved ? 2 * lane + 1 : kGroupSize + lane);
    const auto [kind, limit] = gating.op;
    const float gated = kind == Activation::silu ? activate<Activation::silu>(gate, up)
                        : kind == Activation::gelu_tanh
                            ? activate<Activation::gelu_tanh>(gate, up)
                            : activate<Activation::clamped_silu>(gate, up, limit);
    const int pair = __shfl_sync(kAllLanes, own_pair, place);
    const int first = (blockIdx.y * groups + group) * kGroupSize;
    const size_t at = static_cast<size_t>(pair) * hidden + first + lane;
    if (gating.gates != nullptr) gating.gates[at] = gate;
    if (gating.ups != nullptr) gating.ups[at] = up;
    if (gating.out.floats != nullptr) gating.out.floats[at] = gated;
    const auto element = [&](int i) { return __shfl_sync(kAllLanes, gated, lane % 8 * 4 + i); };
    const QuantizedFour codes =
        quantize_four({element(0), element(1), element(2), element(3)}, kWide);
    if (lane < 8) store_quantized(gating.out.quantized, pair, first + 4 * lane, codes);
  }
}

// Along x are blocks of pairs, lone pairs or, to mix, rows. Along y are an expert's tiles; then, to
// route, blocks that only store the route.
//
// The next kernel starts only once the routes are there for it to read.
template <class Format, bool kWide>
__global__ void __launch_bounds__(kMostWarps* kWarp, 2)
    experts_kernel(const __grid_constant__ Args args, const Schedule schedule) {
  if (kPortable) return;
  using Layout = ExpertGating::Layout;
  constexpr int kBytes = columns_per_token(kWide);
  constexpr int kStages = Ring<Format>::kStages;
  extern __shared__ uint4 shared[];
  __shared__ int routed_expert;
  const int lane = lane_index();
  const int warp = warp_index();
  const int warps = blockDim.x / kWarp;
  auto* rings = reinterpret_cast<Ring<Format>*>(shared);
  auto* window = reinterpret_cast<ActivationStep*>(rings + warps);
  const ExpertRouting& routing = args.routing;
  const bool grouped = routing.groups.pairs != nullptr;
  const bool mixes = args.mixed != nullptr;
  const bool routes = args.route.logits != nullptr;

  ExpertBlock block = {0, static_cast<int>(blockIdx.x), 1};
  if (mixes) block = {0, block.first * routing.chosen, routing.chosen};
  const int row = block.first / routing.chosen;
  const int slot = block.first % routing.chosen + (mixes ? warp : 0);
  if (!grouped && row >= args.rows.header->count) return;

  const int steps = args.input.steps;
  const int slice_steps = slice_length(args.parts[0].matrix.columns) / kStepWeights;
  const Layout layout = args.gating.layout;
  int first_tile = mixes ? blockIdx.y : (blockIdx.y * warps + warp) * schedule.warp_tiles;
  int part_index = 0;
  if (layout == Layout::none) {
    for (; part_index + 1 < args.part_count && first_tile >= args.parts[part_index].matrix.tiles;
         ++part_index)
      first_tile -= args.parts[part_index].matrix.tiles;
  } else if (layout != Layout::interleaved) {
    const int is_up = first_tile / 2 % 2;
    part_index = layout == Layout::apart ? is_up : 0;
    first_tile = first_tile / kGatedWarps * 2 + first_tile % 2 +
                 (layout == Layout::halves ? is_up * args.parts[0].matrix.tiles / 2 : 0);
  }
  const MatMulArgs::Part& target = args.parts[part_index];

  int own_pair = block.first + lane;
  int own_input = own_pair / routing.pairs_per_input;
  float own_weight = 0;
  int window_start = -schedule.window_steps;
  if (!args.routes_are_ready) wait_for_inputs();
  if (routes) {
    const bool only_stores = blockIdx.y + 1 == gridDim.y;
    if (warp == warps - 1) {
      const RankedExpert ranked = rank_few_experts(args.route, row);
      if (ranked.slot == slot) routed_expert = ranked.expert;
      if (only_stores && slot == 0) {
        store_route(args.route, row, ranked);
        __threadfence();
      }
    }
    if (!only_stores) gather_columns<kWide>(args, schedule, 1, own_input, window_start = 0, window);
    __syncthreads();
    if (only_stores) return;
    block.expert = routed_expert;
  } else if (grouped) {
    block = expert_block(routing.groups, blockIdx.x);
    if (block.count == 0) return;
    own_pair = token_at(routing, block.first + min(lane, block.count - 1));
  } else {
    const float* route = routing.routes + 2 * row * routing.chosen;
    block.expert = static_cast<int>(__ldcg(route + slot));
    own_weight = __ldcg(route + routing.chosen + min(lane, routing.chosen - 1));
  }
  let_next_kernel_start();

  const size_t tile_index = static_cast<size_t>(block.expert) * target.matrix.tiles + first_tile;
  WeightStream<Format> stream(target.matrix, tile_index * steps, schedule.warp_tiles * steps);
  Ring<Format>& ring = rings[warp];
#pragma unroll 1
  for (auto& stage : ring.stages) stream.copy_next(stage);
  if (grouped) own_input = own_pair / routing.pairs_per_input;
  if (args.routes_are_ready) wait_for_inputs();
  if (routes) await_copies<kStages>();

  const int tiles = divide_up(block.count * kBytes, kTileColumns);
  int stage = 0;
#pragma unroll 1
  for (int tile = first_tile; tile < first_tile + schedule.warp_tiles; ++tile) {
    const int own_row = tile * kTileRows + lane / 4;
    // No total is -0, so adding +0 changes nothing.
    float biases[2] = {};
#pragma unroll
    for (int i = 0; i < 2 && target.bias != nullptr; ++i)
      biases[i] = target.bias[block.expert * target.matrix.rows + own_row + 8 * i];
    float totals[kColumnTiles][2][2] = {};
#pragma unroll 1
    for (int step = 0; step < steps;) {
      float acc[kColumnTiles][2][2] = {};
#pragma unroll 1
      for (const int end = min(step + slice_steps, steps); step < end; ++step) {
        if (static_cast<unsigned>(step - window_start) >= schedule.window_steps) {
          __syncthreads();
          gather_columns<kWide>(args, schedule, block.count, own_input, window_start = step,
                                window);
          await_copies<0>();
        }
        await_own_copies<kStages - 1>();
        auto& landed = ring.stages[stage];
        StepRegisters<Format> weights;
        weights.load(reinterpret_cast<const uint8_t*>(landed.codes),
                     WeightStep<Format>::kHasBlockScales ? landed.block_scales[lane / 4] : uint2{},
                     [](const auto* from) { return *from; });
        __syncwarp();
        stream.copy_next(landed);
        stage = stage + 1 == kStages ? 0 : stage + 1;
        multiply_step<Format, kWide>(
            weights, window + (step - window_start) * schedule.column_tiles, tiles, acc);
      }
#pragma unroll
      for (int i = 0; i < 4 * kColumnTiles; ++i) {
        if (i > 0 && i % 4 == 0 && i / 4 >= tiles) break;
        totals[i / 4][i / 2 % 2][i % 2] += acc[i / 4][i / 2 % 2][i % 2];
      }
    }

#pragma unroll
    for (int i = 0; i < 2 * kColumnTiles; i += kBytes) {
      if (i / 2 >= tiles) break;
      const int column = i / 2 * kTileColumns + lane % 4 * 2 + i % 2;
      const int place = column / kBytes;
      const size_t pair = __shfl_sync(kAllLanes, own_pair, place);
      const bool stores = target.out != nullptr && (mixes ? place == warp : place < block.count);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const float product = totals[i / 2][half][i % 2] + biases[half];
        if (stores) target.out[pair * target.matrix.rows + own_row + 8 * half] = product;
        if (mixes || layout != Layout::none) ring.products[column][lane / 4 + 8 * half] = product;
      }
    }
  }

  if (!mixes && layout == Layout::none) return;
  __syncthreads();
  if (!mixes) {
    const int hidden = target.matrix.rows / (layout == Layout::apart ? 1 : 2);
    activate_products<kWide>(args, block.count, own_pair, hidden,
                             [&](int of) -> const Products& { return rings[of].products; });
  } else if (warp == 0) {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < kMostWarps; ++i) {
      const float weight = __shfl_sync(kAllLanes, own_weight, i);
      if (i < warps) sum = fused(weight, rings[i].products[i * kBytes][lane % kTileRows], sum);
    }
    if (lane < kTileRows)
      args.mixed[row * target.matrix.rows + first_tile * kTileRows + lane] = sum;
  }
}

// The largest power of two, up to `most`, that divides every part's tiles.
int common_tiles(const Args& args, int most) {
  int bits = most;
  for (int i = 0; i < args.part_count; ++i) bits |= args.parts[i].matrix.tiles;
  return bits & -bits;
}

}  // namespace

void multiply_few_pairs(const Queue& queue, const call::MultiplyExperts& call) {
  constexpr size_t kMostBytes = most_shared_bytes(KernelSet::compact) - kVectorBytes;
  const ExpertRouting& routing = call.routing;
  const bool grouped = routing.groups.pairs != nullptr;
  const bool mixes = call.mixed != nullptr;
  const bool gates = call.gating.layout != ExpertGating::Layout::none;
  const int places = grouped ? routing.groups.block_places : mixes ? routing.chosen : 1;
  const int tiles = count_row_blocks(call, 1);
  const int warps = mixes ? routing.chosen : gates ? kGatedWarps : common_tiles(call, kGatedWarps);
  const int warp_tiles =
      mixes || gates || !grouped ? 1 : common_tiles(call, warps * kMostWarpTiles) / warps;
  const int column_tiles = divide_up(places * columns_per_token(call.input.wide), kTileColumns);
  const dim3 grid(
      grouped ? most_expert_blocks(call.rows.count, routing)
              : call.rows.count * (mixes ? 1 : routing.chosen),
      (mixes ? tiles : tiles / (warps * warp_tiles)) + (call.route.logits != nullptr ? 1 : 0));
  visit_matmul(call, [&](auto format, auto wide) {
    using Format = decltype(format);
    static_assert(kMostWarps * sizeof(Ring<Format>) + kColumnTiles * sizeof(ActivationStep) <=
                  kMostBytes);
    const size_t ring_bytes = warps * sizeof(Ring<Format>);
    const size_t step_bytes = column_tiles * sizeof(ActivationStep);
    const int room = std::min<size_t>(kMostBytes - ring_bytes, kMostWindowBytes) / step_bytes;
    const int window_steps = divide_up(call.input.steps, divide_up(call.input.steps, room));
    launch(
        queue, experts_kernel<Format, decltype(wide)::value>, grid, warps * kWarp,
        SharedBytes::within<KernelSet::compact, kMostBytes>(ring_bytes + window_steps * step_bytes),
        call, Schedule{warp_tiles, column_tiles, window_steps});
  });
}

void multiply_experts(const Queue& queue, const MatMulArgs& args) {
  const int blocks = most_expert_blocks(args.rows.count, args.routing);
  multiply_many_columns(queue, args, blocks * kColumnPadding);
}

}  // namespace isobit::gpu
