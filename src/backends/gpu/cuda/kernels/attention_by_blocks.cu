// Attention for prefill, on any card: see attention_spans.cuh. A block copies its own tiles.

#include "backends/gpu/cuda/kernels/attention_spans.cuh"

namespace isobit::gpu {
namespace {

constexpr int kTaskWarps = 4;
constexpr int kTaskThreads = kTaskWarps * kWarp;
constexpr int kResidentBlocks = 2;
using Task = SpanTask<kTaskWarps * 16>;

template <int kSize>
struct StageOfEither {
  union {
    decltype(StageOfBoth<kSize>::keys) keys;
    decltype(StageOfBoth<kSize>::values) values;
  };
  float key_scales[kTileKeys];
  float value_scales[kTileKeys];
};

// The ticket, padded to the stage's alignment.
constexpr size_t kStaticBytes = 128;

// Where shared memory is short, keys and values take turns in it.
template <int kSize, KernelSet kSet = kKernelSet>
constexpr bool kTakesTurns = kSet == KernelSet::portable ||
                             (kSet == KernelSet::compact &&
                              sizeof(StageOfBoth<kSize>) + kStaticBytes > kSharedBytesOfTwoBlocks);

template <int kSize, KernelSet kSet = kKernelSet>
using Stage =
    std::conditional_t<kTakesTurns<kSize, kSet>, StageOfEither<kSize>, StageOfBoth<kSize>>;

// Starts copying one piece of a tile's keys or values.
template <int kSize>
ISOBIT_DEVICE void stage_piece(StagedPatch* to, const Patches& all, int piece) {
  constexpr int kPatches = HeadPieces<kSize>::kPatches;
  constexpr int kVectors = kPatchBytes / 16;
  const Patches from = all.from(piece * kPatches);
  if (from.narrow) {
#pragma unroll 4
    for (int i = threadIdx.x; i < kPatches * kVectors; i += kTaskThreads) {
      const uint4 low = reinterpret_cast<const uint4*>(from.start)[i];
      to[i / kVectors].low[i % kVectors] = low;
      to[i / kVectors].high[i % kVectors] = {sign_bytes(low.x), sign_bytes(low.y),
                                             sign_bytes(low.z), sign_bytes(low.w)};
    }
  } else {
    copy_async<kPatches * sizeof(StagedPatch), kTaskThreads>(to, from.start, threadIdx.x);
  }
  commit_copies();
}

template <int kSize>
ISOBIT_DEVICE void sum_span(const AttendArgs& args, const Task& task, Stage<kSize>& stage,
                            QueryState (&states)[2], Numerators<kSize>& num) {
  using Pieces = HeadPieces<kSize>;
  const int* pages = page_table(args.rows, task.first_row, args.kv);
  // Keys arrive while the last tile's values are in use, and values while the keys are.
  const auto copy_keys = [&](int page) {
    const KvTile tile = kv_tile<kSize>(args.kv, page, task.kv_head);
    copy_async<2 * sizeof stage.key_scales, kTaskThreads>(stage.key_scales, tile.key_scales,
                                                          threadIdx.x);
    stage_piece<kSize>(stage.keys[0], tile.keys, 0);
  };
  int page = pages[task.first_tile];
  copy_keys(page);

  const OwnQueries<kSize> queries(args, task);
  queries.start(args.window, states);
  SplitRows q[Pieces::kChunks];
  if (Pieces::kCount == 1) queries.read(0, q);

#pragma unroll 1
  for (int index = task.first_tile; index <= task.last_tile; ++index) {
    const KvTile tile = kv_tile<kSize>(args.kv, page, task.kv_head);
    page = pages[min(index + 1, task.last_tile)];
    await_patches();
    if constexpr (!kTakesTurns<kSize>) stage_piece<kSize>(stage.values[0], tile.values, task.piece);

    uint4 sums[kKeyStrips] = {};
#pragma unroll 1
    for (int piece = 0; piece < Pieces::kCount; ++piece) {
      if (Pieces::kCount > 1) queries.read(piece, q);
      if (piece > 0) {
        __syncthreads();
        stage_piece<kSize>(stage.keys[0], tile.keys, piece);
        await_patches();
      }
      multiply_patches(q, stage.keys, [&](int strip, const uint4& more) {
        uint4& sum = sums[strip];
        sum = {sum.x + more.x, sum.y + more.y, sum.z + more.z, sum.w + more.w};
      });
    }
    TileSoftmax softmax;
#pragma unroll
    for (int strip = 0; strip < kKeyStrips; ++strip)
      softmax.take_dots(strip, sums[strip], stage.key_scales);
    SplitRows weights[kTileKeys / 32];
    softmax.weigh(stage.value_scales, index * kTileKeys, states);
    softmax.encode(index * kTileKeys, states, weights);

    await_patches();
    if constexpr (kTakesTurns<kSize>) {
      stage_piece<kSize>(stage.values[0], tile.values, task.piece);
      await_patches();
    } else if (index < task.last_tile) {
      copy_keys(page);
    }
    add_values(weights, stage.values, states, num);
    if (kTakesTurns<kSize> && index < task.last_tile) {
      __syncthreads();
      copy_keys(page);
    }
  }
}

template <int kSize>
ISOBIT_DEVICE void fold_in_turn(const AttendArgs& args, const Task& task,
                                const QueryState (&queries)[2], const Numerators<kSize>& num) {
  volatile int* folded = args.spans.folded +
                         task.index_of(args, task.first_query) * HeadPieces<kSize>::kCount +
                         task.piece;
  if (task.turn > 0) {
    while (threadIdx.x == 0 && *folded != task.turn) {
    }
    __threadfence();
    __syncthreads();
  }
  fold_span<kSize>(args, task, args.kv.head_size, queries, num);
  if (!task.is_last) {
    __threadfence();
    __syncthreads();
  }
  if (threadIdx.x == 0) *folded = task.is_last ? 0 : task.turn + 1;
}

template <int kSize>
__global__ void __launch_bounds__(kTaskThreads, kResidentBlocks)
    blocks_kernel(const __grid_constant__ AttendArgs args) {
  constexpr int kPieces = HeadPieces<kSize>::kCount;
  extern __shared__ __align__(128) uint4 shared[];
  __shared__ unsigned next_ticket;
  let_next_kernel_start();
  const unsigned tasks = Task::turns(args) * Task::chains(args, kPieces);
  wait_for_inputs();
  while (true) {
    __syncthreads();
    if (threadIdx.x == 0) next_ticket = draw_ticket(args, tasks);
    __syncthreads();
    if (next_ticket >= tasks) return;
    const Task task(args, next_ticket, kPieces);
    if (task.empty()) continue;
    QueryState queries[2];
    Numerators<kSize> num = {};
    sum_span<kSize>(args, task, *reinterpret_cast<Stage<kSize>*>(shared), queries, num);
    // Worked out again, since the sums need every register.
    fold_in_turn<kSize>(args, Task(args, next_ticket, kPieces), queries, num);
  }
}

}  // namespace

void enqueue(const Queue& queue, const call::AttendByBlocks& call) {
  const AttendArgs& args = call;
  if constexpr (!kIsHip) {
    if (attend_on_hopper(queue, args)) return;
  }
  visit_head_size(args.kv.head_size, [&](auto size) {
    constexpr int kSize = decltype(size)::value;
    const SharedBytes shared = visit_kernel_set(queue, [](auto set) {
      constexpr KernelSet kSet = decltype(set)::value;
      return SharedBytes::within<kSet, sizeof(Stage<kSize, kSet>), kStaticBytes>();
    });
    launch(queue, blocks_kernel<kSize>, kResidentBlocks * queue.multiprocessors, kTaskThreads,
           shared, args);
  });
}

}  // namespace isobit::gpu
