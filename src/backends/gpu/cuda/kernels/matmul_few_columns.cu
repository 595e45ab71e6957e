// The matmul for decoding, where reading the weights is what takes the time. A block takes one tile
// of rows after another, and each of its warps one slice.

#include <algorithm>

#include "backends/gpu/cuda/kernels/multiply_group.cuh"
#include "backends/gpu/cuda/kernels/row_output.cuh"

namespace isobit::gpu {
namespace {

constexpr int kMostColumns = 2 * kTileColumns;
constexpr int kResidentBlocks = 2;
constexpr size_t kRoomyWindowBytes = 56 << 10;
constexpr size_t kOverAThirdBytes = 77 << 10;  // of a roomy multiprocessor's shared memory
// Steps are read and multiplied in batches of a K-quant's block.
constexpr int kBatch = 2;
constexpr int kPairs = kStepGroups / 2;

// One batch of the columns in use, in a warp's window of shared memory. Read from global memory
// they would queue behind the weights being fetched, even when cached.
template <class Format, int kColumns>
struct ActivationBatch {
  static constexpr int kTiles = divide_up(kColumns, kTileColumns);
  static constexpr int kLanes = 4 * kColumns / kTiles;
  static constexpr int kCodeVectors = kPairs * kLanes;
  static constexpr int kVectors = kCodeVectors + kPairs * (Format::kHasOffset ? 8 : 4);

  ISOBIT_DEVICE void start_copy(const QuantizedRows& input, int first_step) {
#pragma unroll
    for (int start = 0; start < kVectors; start += kWarp) {
      const int to = start + lane_index();
      if (start + kWarp > kVectors && to >= kVectors) break;
      const int from = kLanes == kWarp     ? to
                       : to < kCodeVectors ? to / kLanes * kWarp + to % kLanes
                                           : to - kCodeVectors + kPairs * kWarp;
#pragma unroll
      for (int i = 0; i < kTiles * kBatch; ++i) {
        const ActivationStep* step =
            input.data + i / kBatch * input.steps + first_step + i % kBatch;
        copy_vector_async(&vectors[i / kBatch][i % kBatch][to],
                          reinterpret_cast<const uint4*>(step) + from);
      }
    }
  }

  // Unused columns repeat the used ones.
  ISOBIT_DEVICE ActivationPair load(int tile, int step, int pair) const {
    const uint4* from = vectors[tile][step];
    const auto* scales =
        reinterpret_cast<const float4*>(from + kCodeVectors) + 4 * pair + lane_index() % 4;
    return {from[pair * kLanes + lane_index() % kLanes], scales[0],
            Format::kHasOffset ? scales[4 * kPairs] : float4{}};
  }

  uint4 vectors[kTiles][kBatch][kVectors];
};

// Which tiles a block takes. To gate, it takes all four that make a group of the result: a tile of
// each part, and then the next of each.
template <bool kCanGate>
struct TileOrder {
  static constexpr int kGatedTiles = 4;

  ISOBIT_DEVICE bool gates() const { return kCanGate && args.gated.data != nullptr; }
  ISOBIT_DEVICE int first() const { return gates() ? kGatedTiles * blockIdx.x : blockIdx.x; }

  ISOBIT_DEVICE int after(int index) const {
    if (!gates()) return index + gridDim.x;
    return ++index % kGatedTiles != 0 ? index : index + kGatedTiles * (gridDim.x - 1);
  }

  // Leaves `index` relative to the part.
  ISOBIT_DEVICE const MatMulArgs::Part& find(int& index) const {
    if (!gates()) return find_part(args, 1, index);
    const int which = index & 1;
    index >>= 1;
    return args.parts[which];
  }

  const MatMulArgs& args;
  int count;
};

// One batch of a warp's weights, in shared memory.
template <class Format>
struct StagedBatch {
  using Layout = WeightStep<Format>;

  ISOBIT_DEVICE void load(StepRegisters<Format> (&batch)[kBatch]) const {
    const uint2 scales = Layout::kHasBlockScales ? block_scales[lane_index() / 4] : uint2{};
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      batch[i].load(reinterpret_cast<const uint8_t*>(codes) + i * Layout::kBytes, scales,
                    [](const auto* from) { return *from; });
    }
  }

  uint4 codes[kBatch * Layout::kBytes / kVectorBytes];
  uint2 block_scales[8];
};

// The warp starts copying bytes that will not be read again.
template <int kBytes>
ISOBIT_DEVICE void stream_async([[maybe_unused]] void* to, [[maybe_unused]] const void* from) {
#if __CUDA_ARCH__ >= 900
  constexpr int kStride = kWarp * kVectorBytes;
  const int own = lane_index() * kVectorBytes;
  uint64_t policy = 0;
  asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
#pragma unroll
  for (int at = 0; at < kBytes; at += kStride) {
    if (at + kStride > kBytes && at + own >= kBytes) break;
    asm volatile("cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2;" ::"r"(
                     static_cast<unsigned>(__cvta_generic_to_shared(to)) + own + at),
                 "l"(static_cast<const char*>(from) + own + at), "l"(policy)
                 : "memory");
  }
#endif
}

// Reads a warp's slice of each of its block's tiles, a batch at a time.
template <class Format, class Order>
class WeightReader {
 public:
  ISOBIT_DEVICE WeightReader(Order order, int first, int last)
      : order_(order), first_(first), length_(last - first), index_(order.first()) {
    if (length_ > 0) seek();
  }

  // These two do nothing once all are read.
  ISOBIT_DEVICE void read(StepRegisters<Format> (&batch)[kBatch]) {
    if (left_ <= 0) return;
    const uint2 scales =
        Layout::kHasBlockScales ? __ldcs(block_scales_ + lane_index() / 4) : uint2{};
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      batch[i].load(weights_ + i * Layout::kBytes, scales,
                    [](const auto* from) { return __ldcs(from); });
    }
    advance();
  }

  ISOBIT_DEVICE void start_copy(StagedBatch<Format>& batch) {
    if (left_ > 0) {
      stream_async<sizeof(batch.codes)>(batch.codes, weights_);
      if constexpr (Layout::kHasBlockScales)
        stream_async<sizeof(batch.block_scales)>(batch.block_scales, block_scales_);
      advance();
    }
    commit_copies();
  }

 private:
  using Layout = WeightStep<Format>;

  ISOBIT_DEVICE void advance() {
    weights_ += kBatch * Layout::kBytes;
    block_scales_ += 8;
    left_ -= kBatch;
    if (left_ <= 0 && (index_ = order_.after(index_)) < order_.count) seek();
  }

  ISOBIT_DEVICE void seek() {
    int tile = index_;
    const DeviceMatrix& matrix = order_.find(tile).matrix;
    const size_t step = static_cast<unsigned>(tile * order_.args.input.steps + first_);
    weights_ = matrix.data + step * Layout::kBytes;
    block_scales_ = block_scales_of(matrix) + step / 2 * 8;
    left_ = length_;
  }

  Order order_;
  int first_;
  int length_;
  int index_;
  int left_ = 0;
  const uint8_t* weights_;
  const uint2* block_scales_;
};

// One lane of the warp asks L2 for whole vectors.
ISOBIT_DEVICE void prefetch_stretch([[maybe_unused]] const void* start,
                                    [[maybe_unused]] int bytes) {
#if __CUDA_ARCH__ >= 900
  if (lane_index() == 0)
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(start), "r"(bytes));
#endif
}

// The block's second warp asks for the next matmul's weights, until the first has seen the inputs.
// It asks no faster than memory answers, or the loads of the running kernels would wait behind it.
ISOBIT_DEVICE void prefetch_until_inputs(const Stretch& upcoming) {
  constexpr int kPiece = 4 << 10;
  constexpr unsigned kPieceCycles = 700;
  __shared__ int has_inputs;
  if (threadIdx.x == 0) has_inputs = 0;
  __syncthreads();
  if (warp_index() == 0) {
    wait_for_inputs();
    if (threadIdx.x == 0) atomicExch(&has_inputs, 1);
  }
  if (warp_index() != 1) return;
  await_own_copies<0>();
  const int bytes = upcoming.bytes;
  for (int at = blockIdx.x * kPiece; at < bytes; at += gridDim.x * kPiece) {
    const unsigned start = clock();
    prefetch_stretch(upcoming.start + at, min(kPiece, bytes - at));
    do {
      if (__any_sync(kAllLanes, atomicOr(&has_inputs, 0))) return;
    } while (static_cast<unsigned>(clock()) - start < kPieceCycles);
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
    if (idles) prefetch_until_inputs(args.upcoming);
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
      if constexpr (kStages) {
        stages[turn].load(batches[turn]);
        __syncwarp();
        reader.start_copy(stages[turn]);
      }
#pragma unroll
      for (int i = 0; i < kBatch * kPairs; ++i) {
        if (!WeightStep<Format>::kHasBlockScales && i == kPairs && step + 1 == last) break;
        ActivationPair x[Columns::kTiles];
#pragma unroll
        for (int tile = 0; tile < Columns::kTiles; ++tile)
          x[tile] = columns.load(tile, i / kPairs, i % kPairs);
#pragma unroll
        for (int group = i % kPairs * 2; group < i % kPairs * 2 + 2; ++group) {
          const WeightGroup w = unpack_group(batches[turn][i / kPairs], group);
#pragma unroll
          for (int tile = 0; tile < Columns::kTiles; ++tile) {
            multiply_group<Format, kWide, kWide || kColumns == 1>(w, x[tile], group, acc[tile]);
          }
        }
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
