#pragma once

// How a warp of the matmul for decoding gets its slice of the weights and of the activations.

#include "backends/gpu/cuda/kernels/multiply_group.cuh"

namespace isobit::gpu {

// Steps are read and multiplied in batches of a K-quant's block.
inline constexpr int kBatch = 2;
inline constexpr int kPairs = kStepGroups / 2;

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
    ActivationPair x = load_factors(tile, step, pair, lane_index() % 4);
    x.codes = vectors[tile][step][pair * kLanes + lane_index() % kLanes];
    return x;
  }

  // Of columns 2t and 2t + 1.
  ISOBIT_DEVICE ActivationPair load_factors(int tile, int step, int pair, int t) const {
    const auto* scales =
        reinterpret_cast<const float4*>(vectors[tile][step] + kCodeVectors) + 4 * pair + t;
    return {{}, scales[0], Format::kHasOffset ? scales[4 * kPairs] : float4{}};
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

  // For lane 4 * g + t: of the batch's groups 2t and 2t + 1, in rows g and g + 8.
  ISOBIT_DEVICE uint2 fields_of_two_groups() const {
    static_assert(Layout::kPairBytes == sizeof(uint4));
    const int first = lane_index() % 4 * 2;
    return *reinterpret_cast<const uint2*>(reinterpret_cast<const uint8_t*>(codes) +
                                           first / kStepGroups * Layout::kBytes +
                                           Layout::field(lane_index() / 4, first % kStepGroups));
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

}  // namespace isobit::gpu
