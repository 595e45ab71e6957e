#pragma once

// The ring of an r8 or q16 matmul on Hopper, and the two threads that fill it.

#include "backends/gpu/cuda/kernels/long_pipeline.cuh"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

namespace isobit::gpu::long_sums {

// Where one thread is in the ring. Each stage has a barrier for being filled and one for being
// emptied.
class RingCursor {
 public:
  static constexpr int kBarrierBytes = sizeof(uint64_t);

  ISOBIT_DEVICE RingCursor(const Pipeline& pipeline, unsigned barriers, unsigned start)
      : pipeline_(pipeline), barriers_(barriers), start_(start) {}

  ISOBIT_DEVICE unsigned address() const { return start_ + stage_ * pipeline_.stage_bytes; }
  ISOBIT_DEVICE PhaseBarrier filled(int stage) const { return {barriers_ + stage * kBarrierBytes}; }
  ISOBIT_DEVICE PhaseBarrier emptied(int stage) const { return filled(kMostStages + stage); }
  ISOBIT_DEVICE PhaseBarrier filled() const { return filled(stage_); }
  ISOBIT_DEVICE void await_filled() const { filled().await(parity_); }
  ISOBIT_DEVICE void await_emptied() const { emptied(stage_).await(parity_ ^ 1); }

  ISOBIT_DEVICE void advance() {
    previous_ = stage_;
    if (++stage_ < pipeline_.stages) return;
    stage_ = 0;
    parity_ ^= 1;
  }

  // For a whole warp.
  ISOBIT_DEVICE void release_previous() const {
    if (lane_index() < pipeline_.cluster) emptied(previous_).arrive_in_block(lane_index());
  }

 private:
  const Pipeline& pipeline_;
  unsigned barriers_;
  unsigned start_;
  int stage_ = 0;
  int previous_ = 0;
  int parity_ = 0;
};

// Tiles that run together share the larger side: a matrix's lines, or an expert's columns.
template <class Work>
ISOBIT_DEVICE void for_each_tile(const call::MultiplyLong& args, const Pipeline& pipeline,
                                 const Work& work, int side = 0) {
  const bool has_experts = args.routing.routes != nullptr;
  if (has_experts) wait_for_inputs();
  const int runs = pipeline.tiling.count_runs(args);
  const int cluster = pipeline.cluster;
  const int bands = divide_up(pipeline.tiling.line_blocks, cluster);
  for (int index = blockIdx.x / cluster; index < runs * bands; index += gridDim.x / cluster) {
    const int band = has_experts ? index % bands : index / runs;
    work(LongTile(args, pipeline.tiling,
                  band * cluster + blockIdx.x % cluster + side * pipeline.tiling.line_blocks,
                  has_experts ? index / bands : index % runs));
  }
}

// Fills `offset` of each of the ring's steps from `line` of `rows`, by copy(to, from, barrier).
// Each step then gets `bytes`.
template <class Copy>
ISOBIT_DEVICE void copy_steps(const Pipeline& pipeline, RingCursor& ring, const LongRows& rows,
                              int line, int offset, int bytes, const Copy& copy) {
  const uint8_t* from = rows.codes + static_cast<size_t>(line) * kLongBlock;
  const size_t stride = static_cast<size_t>(rows.lines) * kLongBlock;
  for (int left = rows.steps; left > 0; left -= pipeline.stage_steps, ring.advance()) {
    const int count = min(pipeline.stage_steps, left);
    unsigned to = ring.address() + offset;
    ring.await_emptied();
    ring.filled().announce(count * bytes);
#pragma unroll 2
    for (int i = 0; i < count; ++i, to += pipeline.step_bytes, from += stride)
      copy(to, from, ring.filled());
  }
}

// Until the inputs are there, weights are asked for no faster than memory gives them. Otherwise
// every load of the kernels that are still running would wait behind them.
class Pacer {
 public:
  ISOBIT_DEVICE Pacer(const volatile bool& has_inputs, int pace)
      : has_inputs_(has_inputs), pace_(pace), due_(clock()) {}

  // Returns whether the inputs are still to come.
  ISOBIT_DEVICE bool await_turn(int bytes) {
    if (!early_) return false;
    while ((early_ = !has_inputs_) && static_cast<int>(due_ - clock()) > 0) {
    }
    due_ += bytes * pace_ >> 10;
    return early_;
  }

 private:
  const volatile bool& has_inputs_;
  int pace_;
  unsigned due_;
  bool early_ = true;
};

// Keeps memory busy while this kernel ends and the next starts, by fetching the block's share of
// some of that one's steps into L2. They are spread out, so that memory stays busy as they are
// read.
ISOBIT_DEVICE void prefetch_next(const call::MultiplyLong& args, Pacer& pacer) {
  constexpr int kLeastBytes = 48 << 10;
  constexpr int kMostBytes = 160 << 10;  // while the inputs are still to come
  constexpr unsigned kGoldenSection = 0x9e3779b9;
  const int steps = args.next_weights[0].steps;
  int bytes = 0;
  for (int turn = 1; turn <= steps; ++turn) {
    for (const LongRows& weights : args.next_weights) {
      const int share = divide_up<int>(weights.lines, gridDim.x);
      const int first = blockIdx.x * share;
      const int own = min(share, weights.lines - first) * kLongBlock;
      if (own <= 0) continue;
      bytes += own;
      if (bytes > kMostBytes) return;
      if (!pacer.await_turn(own) && bytes > kLeastBytes) return;
      start_bulk_prefetch(
          step_of(weights, __umulhi(turn * kGoldenSection, steps)) + first * kLongBlock, own);
    }
  }
}

ISOBIT_DEVICE void copy_weights(const call::MultiplyLong& args, const Pipeline& pipeline,
                                RingCursor ring, const volatile bool& has_inputs) {
  const uint64_t policy = cache_policy(pipeline.tiling.splits == 1);
  Pacer pacer(has_inputs, pipeline.pace);
  const ptrdiff_t to_second_part = args.parts[1].matrix.data - args.parts[0].matrix.data;
  for_each_tile(args, pipeline, [&](const LongTile& tile) {
    const int bytes = tile.lines * kLongBlock;
    copy_steps(pipeline, ring, tile.weights, tile.first_line, 0, pipeline.gates ? 2 * bytes : bytes,
               [&](unsigned to, const uint8_t* from, PhaseBarrier landed) {
                 pacer.await_turn(bytes);
                 if (bytes > 0) start_bulk_copy(to, from, bytes, landed, policy);
                 if (pipeline.gates)
                   start_bulk_copy(to + kGroupLines * kLongBlock, from + to_second_part, bytes,
                                   landed, policy);
               });
  });
  if (pipeline.light) prefetch_next(args, pacer);
}

// A column keeps its place in the swizzle's pattern.
ISOBIT_DEVICE void copy_columns(const call::MultiplyLong& args, const Pipeline& pipeline,
                                RingCursor ring, volatile bool& has_inputs) {
  const uint64_t policy = cache_policy(false);
  for_each_tile(args, pipeline, [&](const LongTile& tile) {
    const ColumnRun& run = tile.run;
    const int share = divide_up(run.count, pipeline.cluster);
    const int done = blockIdx.x % pipeline.cluster * share;
    const int bytes = min(share, run.count - done) * kLongBlock;
    const int offset = (pipeline.lines() + run.first % kSwizzleLines + done) * kLongBlock;
    const auto copy_by = [&](const auto& copy) {
      copy_steps(pipeline, ring, args.codes, run.first + done, offset, run.count * kLongBlock,
                 copy);
    };
    wait_for_inputs();
    has_inputs = true;
    if (pipeline.cluster == 1) {
      copy_by([&](unsigned to, const uint8_t* from, PhaseBarrier landed) {
        start_bulk_copy(to, from, bytes, landed, policy);
      });
    } else {
      copy_by([&](unsigned to, const uint8_t* from, PhaseBarrier landed) {
        if (bytes > 0) start_cluster_copy(to, from, bytes, landed, pipeline.cluster);
      });
    }
  });
}

}  // namespace isobit::gpu::long_sums

#endif
