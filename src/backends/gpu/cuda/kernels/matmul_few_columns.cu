// The matmul for decoding, where reading the weights is what takes the time. A block takes one tile
// of rows after another, and each of its warps one slice.

#include <algorithm>

#include "backends/gpu/cuda/kernels/prefetching.cuh"
#include "backends/gpu/cuda/kernels/row_output.cuh"
#include "backends/gpu/cuda/kernels/slice_readers.cuh"

namespace isobit::gpu {
namespace {

constexpr int kMostColumns = 2 * kTileColumns;
constexpr int kResidentBlocks = 2;
constexpr size_t kRoomyWindowBytes = 56 << 10;
constexpr size_t kOverAThirdBytes = 77 << 10;  // of a roomy multiprocessor's shared memory

// With one token, the four lanes of a row would each work out the same scales.
template <class Format, int kColumns>
constexpr bool kSharesGroups =
    kColumns == 1 &&
    kIsCommon<Format>&& Format::kHasOffset&& Format::kSubScales == SubScales::per_32;

// So the columns are a batch's eight groups instead. Lane 4 * g + t scales the sums of groups 2t
// and 2t + 1, whose `fields` it has, and the four lanes then pass the totals along.
template <class Format>
ISOBIT_DEVICE void multiply_one_token(const StepRegisters<Format> (&batch)[kBatch], uint2 fields,
                                      const ActivationBatch<Format, 1>& columns,
                                      float (&acc)[2][2]) {
  static_assert(kBatch * kStepGroups == kTileColumns);
  const int t = lane_index() % 4;
  const int column = lane_index() / 4;
  const uint4& both = columns.vectors[0][column / kStepGroups][column / 2 % kPairs * 4 + t];
  const uint2 codes = reinterpret_cast<const uint2*>(&both)[column % 2];
  const int start = bits_of(kRounder);
  int4 sums{};
#pragma unroll
  for (int group = 0; group < kTileColumns; ++group) {
    const uint4 weights = unpack_group(batch[group / kStepGroups], group % kStepGroups).codes;
    const int4 all = mma<WeightStep<Format>::kSigned, true>(weights, codes.x, codes.y,
                                                            {start, start, start, start});
    if (group >= 2 && t != group / 2) continue;
    sums = group % 2 == 0 ? int4{all.x, sums.y, all.z, sums.w} : int4{sums.x, all.y, sums.z, all.w};
  }

  StepRegisters<Format> own = batch[0];
  own.words[0] = {fields.x, fields.y};
  const WeightGroup w[2] = {unpack_group(own, 0), unpack_group(own, 1)};
  const ActivationPair x = columns.load_factors(0, t / kPairs, t % kPairs, 0);
#pragma unroll
  for (int turn = 0; turn < 4; ++turn) {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      float total = acc[row][0];
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const float term =
            scale_sum<Format, false>(sums, row, i, w[i].scale[row], w[i].rounder_term[row]);
        total = fused(term, part(x.scales, 2 * i), total);
        total = fused(w[i].offset[row], part(x.scaled_sums, 2 * i), total);
      }
      acc[row][0] = __shfl_sync(kAllLanes, total, turn, 4);
    }
  }
}

template <class Format, bool kWide, int kColumns, int kTiles>
ISOBIT_DEVICE void multiply_batch(const StepRegisters<Format> (&batch)[kBatch], bool has_one_step,
                                  const ActivationBatch<Format, kColumns>& columns,
                                  float (&acc)[kTiles][2][2]) {
#pragma unroll
  for (int i = 0; i < kBatch * kPairs; ++i) {
    if (!WeightStep<Format>::kHasBlockScales && i == kPairs && has_one_step) break;
    ActivationPair x[kTiles];
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) x[tile] = columns.load(tile, i / kPairs, i % kPairs);
#pragma unroll
    for (int group = i % kPairs * 2; group < i % kPairs * 2 + 2; ++group) {
      const WeightGroup w = unpack_group(batch[i / kPairs], group);
#pragma unroll
      for (int tile = 0; tile < kTiles; ++tile)
        multiply_group<Format, kWide, kWide || kColumns == 1>(w, x[tile], group, acc[tile]);
    }
  }
}

// The padding spreads a warp's stores over the banks. More would not fit a desktop card.
template <int kColumnTiles>
using SliceSums = float[kMaxSlices][kColumnTiles * kTileColumns][kTileRows + 2];

// A thread's row of the tiles of one gated group, for one token.
class GatedRows {
 public:
  // The 16 threads of a token call this for each tile, in a TileOrder.
  ISOBIT_DEVICE void add(const QuantizedRows& out, int index, int token, float total) {
    if (index % 2 == 0) {
      gate_ = total;
      return;
    }
    const float value = activate<kGatedBy>(gate_, total);
    if ((index & 2) == 0) {
      first_value_ = value;
      return;
    }
    const int row = lane_index() % 8 * 4;
    const auto gather = [&](int i) {
      const unsigned lanes = 0xffffu << (lane_index() & kTileRows);
      const float first = __shfl_sync(lanes, first_value_, row + i, kTileRows);
      const float second = __shfl_sync(lanes, value, row + i, kTileRows);
      return row < kTileRows ? first : second;
    };
    const QuantizedFour codes = quantize_four({gather(0), gather(1), gather(2), gather(3)}, false);
    if ((lane_index() & 8) == 0) store_quantized(out, token, index / 4 * kGroupSize + row, codes);
  }

 private:
  float gate_ = 0;
  float first_value_ = 0;
};

// Adds up the warps' slices of tile `index`, and clears their accumulators.
template <bool kWide, int kColumnTiles, class Order>
ISOBIT_DEVICE void finish_tile(Order order, int index, int tokens, float (&acc)[kColumnTiles][2][2],
                               SliceSums<kColumnTiles>& sums, GatedRows& gated) {
  const int lane = lane_index();
#pragma unroll
  for (int i = 0; i < 4 * kColumnTiles; ++i) {
    float& sum = acc[i / 4][i / 2 % 2][i % 2];
    sums[warp_index()][i / 4 * kTileColumns + lane % 4 * 2 + i % 2][i / 2 % 2 * 8 + lane / 4] = sum;
    sum = 0;
  }
  // Warps with slices of different lengths get here from different copies of the loop.
  __barrier_sync(0);
  const int token = threadIdx.x / kTileRows;
  if (token >= tokens) return;
  float total = 0;
#pragma unroll
  for (const auto& slice : sums) total += slice[kWide ? 2 * token : token][threadIdx.x % kTileRows];
  if (order.gates()) return gated.add(order.args.gated, index, token, total);
  const MatMulArgs::Part& target = order.find(index);
  const int row = index * kTileRows + threadIdx.x % kTileRows;
  if (row < target.matrix.rows) store_product(target, token, row, total);
}

template <class Format, bool kWide>
constexpr bool kCanGate = kIsCommon<Format> && !kWide;

// Loads into registers share one counter, so a warp that waits for a batch waits for the next too,
// and then multiplies with none on its way. Copies to shared memory can be awaited in turn.
// Batches of 8-bit codes are large enough to keep memory busy anyway.
template <class Format>
using Stages = StagedBatch<Format>[kMaxSlices][2];

template <class Format, int kColumns>
constexpr size_t kSumsBytes = kSharedLine +
                              2 * sizeof(SliceSums<ActivationBatch<Format, kColumns>::kTiles>);

template <class Format, int kColumns>
constexpr bool kCanStage = Format::kBits < 8 &&
                           sizeof(Stages<Format>) +
                                   2 * kMaxSlices * sizeof(ActivationBatch<Format, kColumns>) +
                                   kSumsBytes<Format, kColumns> <=
                               most_shared_bytes(KernelSet::roomy);

// See many_columns_kernel for how it runs beside its siblings.
//
// A window either holds the whole slice, which then serves every tile, or two batches in turn.
template <class Format, bool kWide, int kColumns>
__global__ void __launch_bounds__(kMaxSlices* kWarp, kResidentBlocks)
    few_columns_kernel(const __grid_constant__ MatMulArgs args, int tiles, int window_batches) {
  if (kPortable) return;
  using Columns = ActivationBatch<Format, kColumns>;
  // Two sets, so that one barrier a tile is enough.
  __shared__ SliceSums<Columns::kTiles> slice_sums[2];
  constexpr bool kStages = kKernelSet == KernelSet::roomy && kCanStage<Format, kColumns>;
  extern __shared__ __align__(kSharedLine) uint4 lines[];
  StagedBatch<Format>* stages = reinterpret_cast<StagedBatch<Format>*>(lines) + 2 * warp_index();
  uint4* windows = lines + (kStages ? sizeof(Stages<Format>) / kVectorBytes : 0);
  if (!args.precedes_sibling) let_next_kernel_start();
  const TileOrder<kCanGate<Format, kWide>> order = {args, tiles};
  Columns* window = reinterpret_cast<Columns*>(windows) + warp_index() * window_batches;
  const int slice_steps = slice_length(args.parts[0].matrix.columns) / kStepWeights;
  const int first = warp_index() * slice_steps;
  const int last = min(first + slice_steps, args.input.steps);
  const bool streams = last - first > window_batches * kBatch;

  WeightReader<Format, decltype(order)> reader(order, first, last);
  StepRegisters<Format> batches[2][kBatch];
  const int tokens = args.rows.header->count;
#pragma unroll
  for (int turn = 0; turn < 2; ++turn) {
    if constexpr (kStages) {
      reader.start_copy(stages[turn]);
    } else {
      reader.read(batches[turn]);
    }
  }
  if (!args.follows_sibling) {
    // Memory would idle while the kernels before end, if the block has all its weights already.
    const bool idles = kKernelSet == KernelSet::roomy && slice_steps <= 2 * kBatch &&
                       order.after(order.first()) >= tiles;
    if (args.precedes_sibling) {
      prefetch_share(args.upcoming);  // which starts too late to ask in time
    } else if (idles) {
      __shared__ int has_inputs;
      prefetch_until_inputs(args.upcoming, blockIdx.x, gridDim.x, has_inputs);
    }
    wait_for_inputs();
  }
  if (args.precedes_sibling) let_next_kernel_start();
  int copied = first;
#pragma unroll 1
  for (int i = 0; i < window_batches && copied < last; ++i, copied += kBatch) {
    window[i].start_copy(args.input, copied);
  }
  // A turn commits its activations and any weights apart, and waits for all before the last turn.
  constexpr int kTurnCommits = kStages ? 2 : 1;
#pragma unroll
  for (int i = 0; i <= kTurnCommits; ++i) commit_copies();

  float acc[Columns::kTiles][2][2] = {};
  GatedRows gated;
  int index = order.first();
  int step = first;
  int set = 0;
  // Returns whether there is more to do.
  const auto multiply_and_refill = [&](int turn) {
    if (first < last) {
      Columns& columns = window[streams ? turn : static_cast<unsigned>(step - first) / kBatch];
      await_own_copies<kTurnCommits>();
      constexpr bool kShares = kStages && kSharesGroups<Format, kColumns>;
      [[maybe_unused]] uint2 fields{};
      if constexpr (kShares) fields = stages[turn].fields_of_two_groups();
      if constexpr (kStages) {
        stages[turn].load(batches[turn]);
        __syncwarp();
        reader.start_copy(stages[turn]);
      }
      if constexpr (kShares) {
        multiply_one_token(batches[turn], fields, columns, acc[0]);
      } else {
        multiply_batch<Format, kWide>(batches[turn], step + 1 == last, columns, acc);
      }
      if (streams) {
        if (copied >= last) copied = first;
        __syncwarp();
        columns.start_copy(args.input, copied);
        copied += kBatch;
      }
      commit_copies();
      if constexpr (!kStages) reader.read(batches[turn]);
    }
    if ((step += kBatch) < last) return true;
    step = first;
    finish_tile<kWide>(order, index, tokens, acc, slice_sums[set ^= 1], gated);
    return (index = order.after(index)) < tiles;
  };
  while (multiply_and_refill(0) && multiply_and_refill(1)) {
  }
  await_own_copies<0>();
  if (args.follows_sibling) wait_for_inputs();
}

template <class Format, bool kWide, int kColumns>
void launch_few_columns(const Queue& queue, const MatMulArgs& args) {
  using Columns = ActivationBatch<Format, kColumns>;
  constexpr size_t kBatchBytes = kMaxSlices * sizeof(Columns);
  constexpr size_t kStaticBytes = kSumsBytes<Format, kColumns>;
  constexpr size_t kMostBytes = most_shared_bytes(KernelSet::compact) - kStaticBytes;
  const bool roomy = queue.kernels == KernelSet::roomy;
  const size_t stage_bytes = roomy && kCanStage<Format, kColumns> ? sizeof(Stages<Format>) : 0;
  const size_t room = roomy ? std::min(kRoomyWindowBytes, kMostBytes - stage_bytes)
                            : kSharedBytesOfTwoBlocks - kStaticBytes;
  const int slice_batches = slice_length(args.parts[0].matrix.columns) / (kBatch * kStepWeights);
  const int window_batches = slice_batches * kBatchBytes <= room ? slice_batches : 2;
  // A third block would fit beside two small ones, and leave another multiprocessor with one.
  const size_t bytes = std::max(stage_bytes + window_batches * kBatchBytes,
                                stage_bytes > 0 ? kOverAThirdBytes - kStaticBytes : 0);
  const int resident = roomy || bytes <= room ? kResidentBlocks : 1;
  static_assert(2 * kBatchBytes <= kMostBytes);
  const int tiles = count_row_blocks(args, 1);
  // Gating takes tiles in fours, which pays only if that still fills the card.
  constexpr int kGatedTiles = TileOrder<true>::kGatedTiles;
  const bool gates = kCanGate<Format, kWide> && args.gated.data != nullptr &&
                     tiles >= kGatedTiles * queue.multiprocessors;
  MatMulArgs own = args;
  if (!gates) own.gated = {};
  const int shares = gates ? tiles / kGatedTiles : tiles;
  const int rounds = divide_up(shares, resident * queue.multiprocessors);
  const int blocks = divide_up(shares, rounds);
  launch(queue, few_columns_kernel<Format, kWide, kColumns>, blocks, kMaxSlices * kWarp,
         SharedBytes::within<KernelSet::compact, kMostBytes, kStaticBytes>(bytes), own, tiles,
         window_batches);
  if (!gates) enqueue_gating(queue, args);
}

}  // namespace

void multiply_quantized(const Queue& queue, const MatMulArgs& args) {
  const int columns = args.rows.count * columns_per_token(args.input.wide);
  visit_matmul(args, [&](auto format, auto wide) {
    using Format = decltype(format);
    constexpr bool kWide = decltype(wide)::value;
    if constexpr (kIsCommon<Format>) {
      if (args.rows.count == 1) {
        return launch_few_columns<Format, kWide, columns_per_token(kWide)>(queue, args);
      }
      if (columns > kTileColumns && columns <= kMostColumns) {
        return launch_few_columns<Format, kWide, kMostColumns>(queue, args);
      }
    }
    if (columns > kTileColumns) return multiply_many_columns(queue, args, columns);
    launch_few_columns<Format, kWide, kTileColumns>(queue, args);
  });
}

}  // namespace isobit::gpu
