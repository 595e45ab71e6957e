// Hopper's matmul for many columns. Scaling each group's sums takes nearly every issue slot, so the
// teams of warps that do that leave the copying to four others.

#include <algorithm>

#include "backends/gpu/cuda/kernels/decoded_scales.cuh"
#include "backends/gpu/cuda/kernels/gated_totals.cuh"
#include "backends/gpu/cuda/kernels/long_tiles.cuh"
#include "backends/gpu/cuda/kernels/multiply_step.cuh"
#include "backends/gpu/cuda/kernels/warp_groups.cuh"

namespace isobit::gpu {
namespace {

constexpr int kTeamThreads = kBlockWarps * kWarp;
// On a multiprocessor, in one block or in two.
constexpr int kResidentTeams = 2;

// Whether the copying warps decode the scales. The registers that they then take are ones that a
// lone team, or one that multiplies halves, cannot spare.
template <class Format, int kTeams>
constexpr bool kDecodes = kTeams > 1 && !kMultipliesHalves<Format>;

// A team multiplies a ColumnBlock. A block's teams share their weights.
template <class Format, int kTeams>
struct Workspace {
  struct Copied {
    ActivationStep columns[kTeams * kColumnTiles];
    WeightStage<Format> weights;
  };
  struct Decoded : Copied {
    DecodedScales<Format> scales[kBlockTiles];
  };
  using Stage = std::conditional_t<kDecodes<Format, kTeams>, Decoded, Copied>;
  using Totals = BlockTotals[kTotals];
  static constexpr size_t kTeamBytes = 112 << 10;
  static constexpr int kStages =
      std::min<int>(4, kTeams*(kTeamBytes - sizeof(Totals)) / sizeof(Stage));

  Stage stages[kStages];
  Totals totals[kTeams];
};

// The ColumnBlocks of `grid`, in turns of one for each team. If the last turns would leave half of
// the blocks idle, they are split, and the teams share one ColumnBlock each.
struct Turns {
  dim3 grid;
  unsigned across;  // turns along x
  unsigned whole;
  unsigned count;
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

// Where one warp is in the ring of stages.
template <int kStages>
struct RingPlace {
  ISOBIT_DEVICE PhaseBarrier filled() const { return {barriers + slot * 16}; }
  ISOBIT_DEVICE PhaseBarrier emptied() const { return {barriers + slot * 16 + 8}; }
  ISOBIT_DEVICE void advance() {
    if (++slot < kStages) return;
    slot = 0;
    parity ^= 1;
  }

  unsigned barriers;  // two for each stage
  unsigned slot = 0;
  int parity = 0;
};

// Calls visit(the team's ColumnBlock, how many the block has) for each of the block's turns.
template <int kTeams, class Visit>
ISOBIT_DEVICE void for_each_turn(const MatMulArgs& args, const Turns& turns, int team,
                                 const Visit& visit) {
#pragma unroll 1
  for (unsigned i = blockIdx.x; i < turns.count; i += gridDim.x) {
    const bool split = kTeams > 1 && i >= turns.whole;
    const unsigned turn = split ? (i + turns.whole) / 2 : i;
    const unsigned x = turn % turns.across * kTeams + (split ? (i - turns.whole) % 2 : 0);
    const unsigned rest = turn / turns.across;
    const bool has_two = kTeams > 1 && !split && args.rows.header->count > (x + 1) * kBlockColumns;
    const ColumnBlock<false> block(
        args, turns.grid, {x + (has_two ? team : 0), rest % turns.grid.y, rest / turns.grid.y});
    if (block.columns > 0) visit(block, has_two ? 2 : 1);
  }
}

// Each copying warp takes two tiles of weights, and two of each team's columns. It calls `start`
// before it reads those.
template <class Format, int kTeams, class Place, class Start>
ISOBIT_DEVICE void copy_steps(const ColumnBlock<false>& block, int teams, int warp,
                              Workspace<Format, kTeams>& space, Place& place, const Start& start) {
  using Layout = WeightStep<Format>;
  constexpr int kWeightBytes = kDecodes<Format, kTeams> ? Layout::kFields : Layout::kBytes;
  constexpr int kScaleBytes =
      !kDecodes<Format, kTeams> && Layout::kHasBlockScales ? sizeof(uint2[8]) : 0;
  constexpr int kColumnBytes =
      Format::kHasOffset ? sizeof(ActivationStep) : offsetof(ActivationStep, scaled_sums);
  const bool gates = block.args.gated.data != nullptr;
  const DeviceMatrix& matrix = (gates ? block.args.parts[warp / 2] : block.target).matrix;
  const unsigned steps = matrix.steps;
  const unsigned tile =
      gates ? min(block.index.y * 4 + warp % 2 * 2, matrix.tiles - 2) : block.tile(2 * warp);
  const unsigned to_second = gates ? steps : (block.tile(2 * warp + 1) - tile) * steps;
  const ActivationStep* columns =
      block.args.input.data + (block.index.x * kColumnTiles + 2 * warp) * steps + block.first;
  if (block.columns <= 2 * warp * kTileColumns) teams = 0;
  const uint64_t policy = cache_policy(false);
  const unsigned first = tile * steps + block.first;
  const unsigned last = tile * steps + block.last;
  if (lane_index() < 2) {
    const size_t at = first + lane_index() * to_second;
    start_bulk_prefetch(matrix.data + at * Layout::kBytes, min(last - first, 4u) * Layout::kBytes);
    if (Layout::kHasBlockScales) prefetch_line(block_scales_of(matrix) + at / 2 * 8);
  }
  start();
#pragma unroll 1
  for (unsigned step = first; step < last; ++step, ++columns) {
    auto& stage = space.stages[place.slot];
    const auto copy = [&](const void* to, const void* from, int bytes) {
      start_bulk_copy(shared_address(to), from, bytes, place.filled(), policy);
    };
    [[maybe_unused]] StepRegisters<Format> fields[2];
    if constexpr (kDecodes<Format, kTeams>) {
#pragma unroll
      for (int i = 0; i < 2; ++i)
        fields[i] = DecodedScales<Format>::read(matrix, step + i * to_second);
    }
    place.emptied().await(place.parity ^ 1);
    const bool copies = is_elected();
#pragma unroll
    for (int i = 0; copies && i < 2; ++i) {
      const size_t at = step + i * to_second;
      copy(stage.weights.codes[2 * warp + i], matrix.data + at * Layout::kBytes, kWeightBytes);
      if constexpr (kScaleBytes > 0)
        copy(stage.weights.block_scales[2 * warp + i], block_scales_of(matrix) + at / 2 * 8,
             kScaleBytes);
    }
#pragma unroll
    for (int i = 0; copies && i < 2 * kTeams; ++i) {
      if (i == 2 * teams) break;
      copy(&stage.columns[i / 2 * kColumnTiles + 2 * warp + i % 2],
           columns + (i / 2 * kColumnTiles + i % 2) * steps, kColumnBytes);
    }
    if constexpr (kDecodes<Format, kTeams>) {
#pragma unroll
      for (int i = 0; i < 2; ++i) stage.scales[2 * warp + i].write(fields[i]);
    }
    __syncwarp();
    if (copies) place.filled().announce(2 * (kWeightBytes + kScaleBytes + teams * kColumnBytes));
    place.advance();
  }
}

// Calls use(slot) once the warp's next stage is filled, and then gives it back.
template <class Place, class Use>
ISOBIT_DEVICE void take_stage(Place& place, const Use& use) {
  place.filled().await(place.parity);
  use(place.slot);
  __syncwarp();
  if (is_elected()) place.emptied().announce(0);
  place.advance();
}

// Leaves the team's totals in the workspace, for kTiles of a stage's tiles of columns.
template <int kTiles, class Format, int kTeams, class Place>
ISOBIT_DEVICE void multiply_steps(const ColumnBlock<false>& block, int team, int first_tile,
                                  Workspace<Format, kTeams>& space, Place& place) {
  constexpr bool kHolds = kTiles < kColumnTiles;  // whether registers can be spared
  float4 held[kWarpTiles * kTiles];
  const auto stored = [&](int i) -> float4& {
    return space.totals[team][i / kTiles * kColumnTiles + i % kTiles][threadIdx.x % kTeamThreads];
  };
  const auto totals = [&](int i) -> float4& { return kHolds ? held[i] : stored(i); };
#pragma unroll
  for (int i = 0; i < kWarpTiles * kTiles; ++i) totals(i) = {};
#pragma unroll 1
  for (int left = block.last - block.first; left > 0;) {
    float acc[kWarpTiles][kTiles][2][2] = {};
#pragma unroll 1
    for (const int end = max(left - block.slice_steps, 0); left > end; --left) {
      take_stage(place, [&](int slot) {
        const auto& stage = space.stages[slot];
        StepRegisters<Format> weights[kWarpTiles];
        stage.weights.load(weights);
        const ActivationStep* columns = stage.columns + first_tile;
        if constexpr (kMultipliesHalves<Format>) {
          multiply_halves<true>(weights, columns, acc);
        } else {
          multiply_in_runs<Format>(
              [&](int tile, int group) {
                WeightGroup w = unpack_group(weights[tile], group);
                if constexpr (kDecodes<Format, kTeams>)
                  stage.scales[warp_index() % kBlockWarps * kWarpTiles + tile].fill(w, group);
                return w;
              },
              columns, acc);
        }
      });
    }
    add_slice(acc, totals);
  }
#pragma unroll
  for (int i = 0; kHolds && i < kWarpTiles * kTiles; ++i) stored(i) = held[i];
}

ISOBIT_DEVICE void store_totals(const ColumnBlock<false>& block, int team, BlockTotals* totals) {
  if (block.args.gated.data == nullptr)
    return block.store<1>([&](int i) { return totals[i][threadIdx.x % kTeamThreads]; });
  const auto await_team = [&] {
    asm volatile("bar.sync %0, %1;" ::"r"(team + 1), "n"(kTeamThreads) : "memory");
  };
  await_team();
  store_gated(block, totals);
  await_team();
}

#endif

// See many_columns_kernel for `beside`.
template <class Format, int kTeams>
__global__ void __launch_bounds__((kTeams + 1) * kTeamThreads, kResidentTeams / kTeams)
    teams_kernel(const __grid_constant__ MatMulArgs args, const __grid_constant__ Turns turns,
                 bool beside) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  using Space = Workspace<Format, kTeams>;
  using Place = RingPlace<Space::kStages>;
  extern __shared__ __align__(kSharedLine) uint4 lines[];
  __shared__ uint64_t barriers[2 * Space::kStages];
  auto& space = *reinterpret_cast<Space*>(lines);
  const int warp = uniform(warp_index());
  const int team = warp / kBlockWarps;
  Place place = {shared_address(barriers)};
  if (threadIdx.x < Space::kStages) {
    const Place own = {place.barriers, threadIdx.x};
    own.filled().start(kBlockWarps);
    own.emptied().start(kTeams * kBlockWarps);
  }
  __syncthreads();
  const auto start = [&] {
    if (!beside) wait_for_inputs();
    let_next_kernel_start();
  };
  if (team == kTeams) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kDecodes<Format, kTeams> ? 40 : 24));
    for_each_turn<kTeams>(args, turns, 0, [&](const ColumnBlock<false>& block, int teams) {
      copy_steps(block, teams, warp % kBlockWarps, space, place, start);
    });
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(
        kTeams == 1 || kDecodes<Format, kTeams> ? 232 : 240));
    for_each_turn<kTeams>(args, turns, team, [&](const ColumnBlock<false>& block, int teams) {
      start();
      if (kTeams == 1 ? block.columns <= kBlockColumns / 2 : teams == 1) {
        multiply_steps<kColumnTiles / 2>(block, team, team * kColumnTiles / 2, space, place);
      } else {
        multiply_steps<kColumnTiles>(block, team, team * kColumnTiles, space, place);
      }
      store_totals(teams < kTeams ? block.half(team) : block, team, space.totals[team]);
    });
    wait_for_inputs();
  }
#endif
}

template <class Format, int kTeams>
void launch_teams(const Queue& queue, const MatMulArgs& args, dim3 grid, bool beside) {
  const unsigned across = divide_up<unsigned>(grid.x, kTeams);
  const unsigned count = across * grid.y * grid.z;
  // The card shares out blocks of one team, whose times differ where they are experts'.
  const unsigned blocks = kTeams == 1 ? count : queue.multiprocessors;
  const unsigned split = 2 * (count % blocks) <= blocks ? count % blocks : 0;
  launch(queue, teams_kernel<Format, kTeams>, std::min(blocks, count + split),
         (kTeams + 1) * kTeamThreads, SharedBytes::on_sm_90<sizeof(Workspace<Format, kTeams>)>(),
         args, Turns{grid, across, count - split, count + split}, beside);
}

}  // namespace

bool has_teams(const MatMulArgs& args) {
  bool common = false;
  visit_matmul(args, [&](auto format, auto /*wide*/) { common = kIsCommon<decltype(format)>; });
  return common && !args.input.wide && has_warp_groups();
}

void multiply_in_teams(const Queue& queue, const MatMulArgs& args, dim3 grid, bool beside) {
  visit_matmul(args, [&](auto format, auto /*wide*/) {
    using Format = decltype(format);
    if constexpr (kIsCommon<Format>) {
      // Slices are short, so two teams are faster even if each has half a block's columns.
      const bool has_two = grid.x > 1 || (grid.z > 1 && args.rows.count > kBlockColumns / 2);
      if (has_two && args.routing.routes == nullptr) {
        launch_teams<Format, 2>(queue, args, grid, beside);
      } else {
        launch_teams<Format, 1>(queue, args, grid, beside);
      }
    }
  });
}

}  // namespace isobit::gpu
