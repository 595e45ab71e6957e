// Hopper's matmul for many columns. Scaling each group's sums takes nearly every issue slot, so the
// teams of warps that do that leave the copying to four others.

#include <algorithm>

#include "backends/gpu/cuda/kernels/column_block.cuh"
#include "backends/gpu/cuda/kernels/long_tiles.cuh"
#include "backends/gpu/cuda/kernels/multiply_step.cuh"
#include "backends/gpu/cuda/kernels/warp_groups.cuh"

namespace isobit::gpu {
namespace {

constexpr int kTeamThreads = kBlockWarps * kWarp;
// On a multiprocessor, in one block or in two.
constexpr int kResidentTeams = 2;

// A team multiplies a ColumnBlock. A block's teams share their weights.
template <class Format, int kTeams>
struct Workspace {
  struct Stage {
    ActivationStep columns[kTeams][kColumnTiles];
    WeightStage<Format> weights;
  };
  using Totals = BlockTotals[kTotals];
  static constexpr size_t kTeamBytes = 112 << 10;
  static constexpr int kStages =
      std::min<int>(4, kTeams*(kTeamBytes - sizeof(Totals)) / sizeof(Stage));

  Stage stages[kStages];
  Totals totals[kTeams];
};

// The ColumnBlocks of `grid`, in turns of one for each team. If the last turns would leave half of
// the blocks idle, they are split, and have one team each.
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

// Calls visit(the team's ColumnBlock, the teams that have one) for each of the block's turns.
template <int kTeams, class Visit>
ISOBIT_DEVICE void for_each_turn(const MatMulArgs& args, const Turns& turns, int team,
                                 const Visit& visit) {
#pragma unroll 1
  for (unsigned i = blockIdx.x; i < turns.count; i += gridDim.x) {
    const bool split = kTeams > 1 && i >= turns.whole;
    const unsigned turn = split ? (i + turns.whole) / 2 : i;
    const unsigned x = turn % turns.across * kTeams + (split ? (i - turns.whole) % 2 : 0) + team;
    const unsigned rest = turn / turns.across;
    const ColumnBlock<false> block(args, turns.grid, {x, rest % turns.grid.y, rest / turns.grid.y});
    const int columns = block.columns + team * kBlockColumns;
    if (columns > 0) visit(block, kTeams == 1 || split || columns <= kBlockColumns ? 1 : 2);
  }
}

// One thread of each copying warp takes two tiles of weights, and two of each team's columns.
template <class Format, int kTeams, class Place>
ISOBIT_DEVICE void copy_steps(const ColumnBlock<false>& block, int teams, int warp,
                              Workspace<Format, kTeams>& space, Place& place) {
  using Layout = WeightStep<Format>;
  constexpr int kScaleBytes = Layout::kHasBlockScales ? sizeof(uint2[8]) : 0;
  constexpr int kColumnBytes =
      Format::kHasOffset ? sizeof(ActivationStep) : offsetof(ActivationStep, scaled_sums);
  const DeviceMatrix& matrix = block.target.matrix;
  const unsigned steps = matrix.steps;
  const unsigned tile = block.tile(2 * warp);
  const unsigned to_second = (block.tile(2 * warp + 1) - tile) * steps;
  const ActivationStep* columns =
      block.args.input.data + (block.index.x * kColumnTiles + 2 * warp) * steps + block.first;
  if (block.columns <= 2 * warp * kTileColumns) teams = 0;
  const uint64_t policy = cache_policy(false);
  const unsigned last = tile * steps + block.last;
#pragma unroll 1
  for (unsigned step = tile * steps + block.first; step < last; ++step, ++columns) {
    auto& stage = space.stages[place.slot];
    const auto copy = [&](const void* to, const void* from, int bytes) {
      start_bulk_copy(shared_address(to), from, bytes, place.filled(), policy);
    };
    place.emptied().await(place.parity ^ 1);
    place.filled().announce(2 * (Layout::kBytes + kScaleBytes + teams * kColumnBytes));
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const size_t at = step + i * to_second;
      copy(stage.weights.codes[2 * warp + i], matrix.data + at * Layout::kBytes, Layout::kBytes);
      if constexpr (Layout::kHasBlockScales) {
        copy(stage.weights.block_scales[2 * warp + i], block_scales_of(matrix) + at / 2 * 8,
             kScaleBytes);
      }
    }
#pragma unroll
    for (int i = 0; i < 2 * kTeams; ++i) {
      if (i == 2 * teams) break;
      copy(&stage.columns[i / 2][2 * warp + i % 2],
           columns + (i / 2 * kColumnTiles + i % 2) * steps, kColumnBytes);
    }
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

// Leaves the totals of a team's first kTiles tiles of columns in the workspace.
template <int kTiles, class Format, int kTeams, class Place>
ISOBIT_DEVICE void multiply_steps(const ColumnBlock<false>& block, int team,
                                  Workspace<Format, kTeams>& space, Place& place) {
  const auto totals = [&](int i) -> float4& {
    return space.totals[team][i / kTiles * kColumnTiles + i % kTiles][threadIdx.x % kTeamThreads];
  };
#pragma unroll
  for (int i = 0; i < kWarpTiles * kTiles; ++i) totals(i) = {};
#pragma unroll 1
  for (int left = block.last - block.first; left > 0;) {
    float acc[kWarpTiles][kTiles][2][2] = {};
#pragma unroll 1
    for (const int end = max(left - block.slice_steps, 0); left > end; --left) {
      take_stage(place, [&](int slot) {
        StepRegisters<Format> weights[kWarpTiles];
        space.stages[slot].weights.load(weights);
        if constexpr (kMultipliesHalves<Format>) {
          multiply_halves(weights, space.stages[slot].columns[team], acc);
        } else {
          multiply_in_runs(weights, space.stages[slot].columns[team], acc);
        }
      });
    }
    add_slice(acc, totals);
  }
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
  if (!beside) wait_for_inputs();
  let_next_kernel_start();
  if (team == kTeams) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 24;");
    if (!is_elected()) return;
    for_each_turn<kTeams>(args, turns, 0, [&](const ColumnBlock<false>& block, int teams) {
      copy_steps(block, teams, warp % kBlockWarps, space, place);
    });
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kTeams == 1 ? 232 : 240));
    for_each_turn<kTeams>(args, turns, team, [&](const ColumnBlock<false>& block, int teams) {
      if (team >= teams) {
        for (int step = block.first; step < block.last; ++step) take_stage(place, [](int) {});
        return;
      }
      if (kTeams == 1 && block.columns <= kBlockColumns / 2) {
        multiply_steps<kColumnTiles / 2>(block, team, space, place);
      } else {
        multiply_steps<kColumnTiles>(block, team, space, place);
      }
      block.store([&](int i) { return space.totals[team][i][threadIdx.x % kTeamThreads]; });
    });
    if (beside) wait_for_inputs();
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

bool multiply_in_teams(const Queue& queue, const MatMulArgs& args, dim3 grid, bool beside) {
  if (args.input.wide || !has_warp_groups()) return false;
  bool launched = false;
  visit_matmul(args, [&](auto format, auto /*wide*/) {
    using Format = decltype(format);
    if constexpr (kIsCommon<Format>) {
      if (args.routing.routes != nullptr || grid.x == 1) {
        launch_teams<Format, 1>(queue, args, grid, beside);
      } else {
        launch_teams<Format, 2>(queue, args, grid, beside);
      }
      launched = true;
    }
  });
  return launched;
}

}  // namespace isobit::gpu
