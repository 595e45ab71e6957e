// Attention for prefill on sm_90a: see attention_spans.cuh. One thread draws the tasks and copies
// their tiles. Two warp groups share each tile, and take turns at the softmax, so that the tensor
// cores always have the other's products to work on.

#include "backends/gpu/cuda/kernels/attention_spans.cuh"
#include "backends/gpu/cuda/kernels/warp_groups.cuh"

namespace isobit::gpu {
namespace {

constexpr int kGroups = 2;
constexpr int kGroupThreads = 128;
constexpr int kThreads = (kGroups + 1) * kGroupThreads;
constexpr int kStages = 2;

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

constexpr int kGroupQueries = 64;
constexpr int kSummingThreads = kGroups * kGroupThreads;
using Task = SpanTask<kGroups * kGroupQueries>;

// Passes numbered items, each in stage number % kStages, from one thread to the `takers`, each of
// which releases it.
class Handover {
 public:
  ISOBIT_DEVICE void start(int takers) {
    for (int stage = 0; stage < kStages; ++stage) {
      filled(stage).start(1);
      emptied(stage).start(takers);
    }
  }

  ISOBIT_DEVICE void await_room(unsigned number) { emptied(number).await(1 - parity(number)); }
  ISOBIT_DEVICE void publish(unsigned number) { filled(number).announce(0); }
  ISOBIT_DEVICE void copy(unsigned number, void* to, const void* from, int bytes) {
    await_room(number);
    filled(number).announce(bytes);
    start_bulk_copy(shared_address(to), from, bytes, filled(number), cache_policy(false));
  }

  ISOBIT_DEVICE void await(unsigned number) { filled(number).await(parity(number)); }
  ISOBIT_DEVICE void release(unsigned number) {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(emptied(number).address)
                 : "memory");
  }

 private:
  static ISOBIT_DEVICE int parity(unsigned number) { return number / kStages % 2; }
  ISOBIT_DEVICE PhaseBarrier filled(unsigned number) const {
    return {shared_address(&filled_[number % kStages])};
  }
  ISOBIT_DEVICE PhaseBarrier emptied(unsigned number) const {
    return {shared_address(&emptied_[number % kStages])};
  }

  uint64_t filled_[kStages];
  uint64_t emptied_[kStages];
};

struct Pipeline {
  Handover tasks;
  Handover folds;  // a task's turn to fold
  Handover keys;   // with both scales
  Handover values;
  Task task[kStages];
  bool ends[kStages];  // in place of a task
};

template <int kSize>
ISOBIT_DEVICE void copy_tiles(const AttendArgs& args, Pipeline& pipeline,
                              StageOfBoth<kSize>* stages) {
  const unsigned tasks = Task::turns(args) * Task::chains(args, 1);
  // If no task waits for another, and each has a block, it is known before the inputs are.
  const bool has_own = Task::turns(args) == 1 && tasks <= gridDim.x;
  if (!has_own) wait_for_inputs();
  unsigned tiles = 0;
  unsigned number = 0;
  for (unsigned ticket = has_own ? blockIdx.x : draw_ticket(args, tasks); ticket < tasks;
       ticket = has_own ? tasks : draw_ticket(args, tasks)) {
    const Task task(args, ticket, 1);
    if (task.empty()) continue;
    const int* pages = page_table(args.rows, task.first_row, args.kv);
    int page = pages[task.first_tile];
    pipeline.tasks.await_room(number);
    pipeline.task[number % kStages] = task;
    pipeline.ends[number % kStages] = false;
    pipeline.tasks.publish(number++);
    wait_for_inputs();
    for (int index = task.first_tile; index <= task.last_tile; ++index, ++tiles) {
      const KvTile tile = kv_tile<kSize>(args.kv, page, task.kv_head);
      page = pages[min(index + 1, task.last_tile)];
      StageOfBoth<kSize>& stage = stages[tiles % kStages];
      pipeline.keys.copy(tiles, &stage, tile.key_scales, sizeof stage - sizeof stage.values);
      pipeline.values.copy(tiles, stage.values, tile.values.start, sizeof stage.values);
    }
  }
  pipeline.tasks.await_room(number);
  // Its queries are read, and not used.
  pipeline.task[number % kStages] = Task{};
  pipeline.task[number % kStages].sharing = 1;
  pipeline.ends[number % kStages] = true;
  pipeline.tasks.publish(number);
}

// Each group's turn at the softmax is a named barrier, at which the other arrives.
ISOBIT_DEVICE void await_turn(int group) {
  asm volatile("bar.sync %0, %1;" ::"r"(group + 1), "n"(kSummingThreads) : "memory");
}

ISOBIT_DEVICE void end_turn(int group) {
  asm volatile("bar.arrive %0, %1;" ::"r"(kGroups - group), "n"(kSummingThreads) : "memory");
}

// One thread waits for each task's turn and passes it on, so that the warps wait for no fence.
ISOBIT_DEVICE void pass_folds(const AttendArgs& args, Pipeline& pipeline) {
  wait_for_inputs();
  for (unsigned number = 0;; ++number) {
    pipeline.tasks.await(number);
    if (pipeline.ends[number % kStages]) return;
    const Task task = pipeline.task[number % kStages];
    pipeline.tasks.release(number);
    int* folded = args.spans.folded + task.index_of(args, task.first_query);
    for (int seen = 0; seen != task.turn;)
      asm volatile("ld.acquire.gpu.global.s32 %0, [%1];" : "=r"(seen) : "l"(folded) : "memory");
    pipeline.folds.publish(number);
    pipeline.folds.await_room(number + kStages);
    if (task.is_last) {
      *folded = 0;
    } else {
      asm volatile("st.release.gpu.global.s32 [%0], %1;" ::"l"(folded), "r"(task.turn + 1)
                   : "memory");
    }
  }
}

template <int kSize>
ISOBIT_DEVICE void sum_spans(const AttendArgs& args, Pipeline& pipeline,
                             const StageOfBoth<kSize>* stages, int group) {
  if (group == kGroups - 1) end_turn(group);
  wait_for_inputs();
  QueryState queries[2] = {};
  Numerators<kSize> num = {};
  for (unsigned number = 0, tiles = 0;; ++number) {
    // A task's queries are on their way while the one before it is folded.
    pipeline.tasks.await(number);
    const Task& task = pipeline.task[number % kStages];
    const OwnQueries<kSize> own(args, task);
    SplitRows q[HeadPieces<kSize>::kChunks];
    own.read(0, q);
    if (number > 0) {
      pipeline.folds.await(number - 1);
      fold_span<kSize>(args, Task(pipeline.task[(number - 1) % kStages]), kSize, queries, num);
      pipeline.folds.release(number - 1);
      pipeline.tasks.release(number - 1);
    }
    if (uniform(pipeline.ends[number % kStages])) break;
    own.start(args.window, queries);
#pragma unroll
    for (auto& strip : num) strip[0] = strip[1] = strip[2] = strip[3] = 0;
    const bool has_both = uniform(task.last_query - task.first_query) >= kGroupQueries;
    const unsigned end = tiles + uniform(task.last_tile - task.first_tile + 1);
    for (; group > 0 && !has_both && tiles != end; ++tiles) {
      pipeline.keys.await(tiles);
      pipeline.keys.release(tiles);
      pipeline.values.await(tiles);
      pipeline.values.release(tiles);
    }
#pragma unroll 1
    for (int first_key = task.first_tile * kTileKeys; tiles != end;
         ++tiles, first_key += kTileKeys) {
      const StageOfBoth<kSize>& stage = stages[tiles % kStages];
      pipeline.keys.await(tiles);
      TileSoftmax softmax;
      multiply_patches(q, stage.keys, [&](int strip, const uint4& sums) {
        softmax.take_dots(strip, sums, stage.key_scales);
      });
      if (has_both) await_turn(group);
      SplitRows weights[kTileKeys / 32];
      softmax.weigh(stage.value_scales, first_key, queries);
      softmax.encode(first_key, queries, weights);
      if (has_both) end_turn(group);
      pipeline.keys.release(tiles);
      pipeline.values.await(tiles);
      add_values(weights, stage.values, queries, num);
      pipeline.values.release(tiles);
    }
  }
  if (group == 0) await_turn(group);
}

#endif

template <int kSize>
__global__ void __launch_bounds__(kThreads, 1)
    hopper_spans_kernel(const __grid_constant__ AttendArgs args) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  extern __shared__ __align__(128) uint4 shared[];
  __shared__ Pipeline pipeline;
  auto* stages = reinterpret_cast<StageOfBoth<kSize>*>(shared);
  let_next_kernel_start();
  if (threadIdx.x == 0) {
    pipeline.tasks.start(kSummingThreads + 1);
    pipeline.folds.start(kSummingThreads);
    pipeline.keys.start(kSummingThreads);
    pipeline.values.start(kSummingThreads);
  }
  __syncthreads();
  const int group = uniform(threadIdx.x / kGroupThreads);
  if (group == kGroups) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (threadIdx.x % kGroupThreads == 0) copy_tiles<kSize>(args, pipeline, stages);
    if (threadIdx.x % kGroupThreads == kWarp) pass_folds(args, pipeline);
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    sum_spans<kSize>(args, pipeline, stages, group);
  }
#endif
}

template <int kSize>
bool try_launch(const Queue& queue, const AttendArgs& args) {
  if (args.kv.head_size != kSize) return false;
  cudaFuncAttributes compiled{};
  check(cudaFuncGetAttributes(&compiled, hopper_spans_kernel<kSize>), "loading a kernel");
  if (compiled.sharedSizeBytes == 0) return false;  // it is empty
  launch(queue, hopper_spans_kernel<kSize>, queue.multiprocessors, kThreads,
         SharedBytes::on_sm_90<kStages * sizeof(StageOfBoth<kSize>)>(), args);
  return true;
}

}  // namespace

bool attend_on_hopper(const Queue& queue, const AttendArgs& args) {
  if (args.kv.narrow.keys || args.kv.narrow.values) return false;
  return try_launch<128>(queue, args) || try_launch<64>(queue, args);
}

}  // namespace isobit::gpu
