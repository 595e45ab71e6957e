// Makes the rows of r8 and q16, from activations and from weights, and reads them back. A warp
// takes a block of kLongBlock elements, four to a lane.

#include <algorithm>

#include "backends/gpu/cuda/kernels/clusters.cuh"
#include "backends/gpu/cuda/kernels/row_output.cuh"
#include "formats/long_rows.h"

namespace isobit::gpu {
namespace {

constexpr int kMostRowThreads = 768;
constexpr int kMostNormThreads = 512;
constexpr int kMostRowWarps = kMostRowThreads / kWarp;
// While rows are few, a cluster of this many blocks takes each.
constexpr int kRowShares = 8;
static_assert(kLongBlock == 4 * kWarp);

// As factors.
ISOBIT_DEVICE float4 lane_signs() {
  const int at = 4 * lane_index();
  return {with_rotation_sign(1, at), with_rotation_sign(1, at + 1), with_rotation_sign(1, at + 2),
          with_rotation_sign(1, at + 3)};
}

ISOBIT_DEVICE float4 times(float4 a, float4 b) {
  return {a.x * b.x, a.y * b.y, a.z * b.z, a.w * b.w};
}

// A multiple of four, written so that the compiler drops the code for other lengths.
ISOBIT_DEVICE int whole_fours(int length) { return length & ~3; }

ISOBIT_DEVICE float4 warp_hadamard(float4 x) {
  x = {x.x + x.y, x.x - x.y, x.z + x.w, x.z - x.w};
  x = {x.x + x.z, x.y + x.w, x.x - x.z, x.y - x.w};
#pragma unroll
  for (int bit = 1; bit < kWarp; bit *= 2) {
    const float sign = (lane_index() & bit) == 0 ? 1.0f : -1.0f;
    const auto mix = [&](float own) {
      return fused(own, sign, __shfl_xor_sync(kAllLanes, own, bit));
    };
    x = {mix(x.x), mix(x.y), mix(x.z), mix(x.w)};
  }
  return x;
}

ISOBIT_DEVICE float warp_block_squares(float4 x) {
  return across_lanes<1, 16>((x.x * x.x + x.y * x.y) + (x.z * x.z + x.w * x.w), Plus{});
}

ISOBIT_DEVICE unsigned low_bytes_of(int4 codes) {
  return __byte_perm(__byte_perm(codes.x, codes.y, 0x40), __byte_perm(codes.z, codes.w, 0x40),
                     0x5410);
}

// The low byte counts as signed.
ISOBIT_DEVICE unsigned high_bytes_of(int4 codes) {
  return __byte_perm(__byte_perm(codes.x + 128, codes.y + 128, 0x51),
                     __byte_perm(codes.z + 128, codes.w + 128, 0x51), 0x5410);
}

ISOBIT_DEVICE unsigned& word_of(const LongRows& rows, int line, int element) {
  return *reinterpret_cast<unsigned*>(code_of(rows, line, element));
}

// Of the magnitude bits of elements, and of q16's block_squares.
ISOBIT_DEVICE uint2 warp_largest(uint2 own) {
#if ISOBIT_PORTABLE_KERNELS
  return {across_lanes<1, 16>(own.x, Larger{}), across_lanes<1, 16>(own.y, Larger{})};
#else
  return {__reduce_max_sync(kAllLanes, own.x), __reduce_max_sync(kAllLanes, own.y)};
#endif
}

// The blocks that quantize one row. All their threads call every member.
class RowQuantizer {
 public:
  ISOBIT_DEVICE RowQuantizer(int length, int shares)
      : length_(length), shares_(shares), share_(blockIdx.x & (shares - 1)), signs_(lane_signs()) {
    if (shares_ > 1) arrive_in_cluster();
  }

  ISOBIT_DEVICE int row() const { return blockIdx.x / shares_; }
  ISOBIT_DEVICE int first_element() const { return 4 * (share_ * blockDim.x + threadIdx.x); }

  // finish(fetch(at), at) gives the elements from `at`, which is inside the row. With one share,
  // they are then held in their place in the row.
  template <bool kWeights, class Fetch, class Finish>
  ISOBIT_DEVICE void quantize(const LongOutput& out, int row, const Fetch& fetch,
                              const Finish& finish) const {
    extern __shared__ uint4 shared[];
    auto* held = reinterpret_cast<float4*>(shared);
    const bool wide = out.rows.wide;
    const int end = out.rows.steps * kLongBlock;
    const int stride = 4 * shares_ * blockDim.x;
    const auto fetch_inside = [&](int at) { return fetch(at < length_ ? at : 0); };
    const auto prepare = [&](const auto& fetched, int at) {
      float4 x = at < length_ ? finish(fetched, at) : float4{};
      if (length_ % 4 != 0) {
        x = {x.x, at + 1 < length_ ? x.y : 0, at + 2 < length_ ? x.z : 0,
             at + 3 < length_ ? x.w : 0};
      }
      return wide ? x : warp_hadamard(times(x, signs_));
    };

    uint2 largest{};
    auto next = fetch_inside(first_element());
#pragma unroll 2
    for (int at = first_element(), slot = threadIdx.x; at < end; at += stride, slot += blockDim.x) {
      const auto fetched = next;
      if (at + stride < end) next = fetch_inside(at + stride);
      const float4 x = prepare(fetched, at);
      if (slot < kHeldElements / 4) held[slot] = x;
      largest.x = max(max(largest.x, max(magnitude_bits(x.x), magnitude_bits(x.y))),
                      max(magnitude_bits(x.z), magnitude_bits(x.w)));
      if (wide) largest.y = max(largest.y, magnitude_bits(warp_block_squares(x)));
    }
    const int copies = out.places == nullptr ? 1 : out.copies;
    const int* places = out.places + (out.places == nullptr ? 0 : row * copies);
    const int first_place = out.places == nullptr ? row : places[0];
    largest = row_largest(largest);
    const Quantizer quantizer =
        wide ? q16_quantizer(largest.x, largest.y) : quantizer_for(largest.x, kInt8Bound);

    const float scale = quantizer.scale * (kWeights && !wide ? kRotatedWeightUnit : 1);
    for (int copy = first_element() / 4; copy < copies; copy += stride / 4)
      out.rows.scales[copy == 0 ? first_place : places[copy]] = scale;

    const auto line = [](unsigned index) { return kWeights ? weight_line(index) : index; };
#pragma unroll 1
    for (int at = first_element(), slot = threadIdx.x; at < end; at += stride, slot += blockDim.x) {
      const float4 x = slot < kHeldElements / 4 ? held[slot] : prepare(fetch_inside(at), at);
      const int4 codes = {code_by(quantizer, x.x), code_by(quantizer, x.y), code_by(quantizer, x.z),
                          code_by(quantizer, x.w)};
      const auto store = [&](int place) {
        word_of(out.rows, line(wide ? 2 * place + 1 : place), at) = low_bytes_of(codes);
        if (wide) word_of(out.rows, line(2 * place), at) = high_bytes_of(codes);
      };
      store(first_place);
      if (copies == 1) continue;
#pragma unroll 4
      for (int copy = 1; copy < copies; ++copy) store(places[copy]);
    }
  }

 private:
  ISOBIT_DEVICE uint2 row_largest(uint2 own) const {
    __shared__ uint2 of_warps[kRowShares * kMostRowWarps];
    const int warps = blockDim.x / kWarp;
    own = warp_largest(own);
    uint2& slot = of_warps[share_ * warps + warp_index()];
    if (shares_ > 1) {
      await_cluster();
      if (lane_index() < shares_) *in_cluster_block(&slot, lane_index()) = own;
      arrive_in_cluster();
      await_cluster();
    } else {
      if (lane_index() == 0) slot = own;
      __syncthreads();
    }
    for (int i = lane_index(); i < shares_ * warps; i += kWarp)
      own = {max(own.x, of_warps[i].x), max(own.y, of_warps[i].y)};
    return warp_largest(own);
  }

  int length_;
  int shares_;
  int share_;
  float4 signs_;
};

template <bool kWeights>
ISOBIT_DEVICE void quantize_floats(const RowQuantizer& quantizer, const LongOutput& out, int row,
                                   const float* floats, int length) {
  const float* x = floats + static_cast<size_t>(quantizer.row()) * length;
  quantizer.quantize<kWeights>(
      out, row, [&](int at) { return load_four(x, at, length); },
      [](float4 four, int /*at*/) { return four; });
}

__global__ void __launch_bounds__(kMostRowThreads, kPortable ? 1 : 2)
    encode_kernel(LongRows weights, const float* floats, int length, int first_row) {
  const RowQuantizer quantizer(length, 1);
  quantize_floats<true>(quantizer, {weights}, first_row + quantizer.row(), floats, length);
}

__global__ void __launch_bounds__(kMostRowThreads, kPortable ? 1 : 2)
    quantize_kernel(const __grid_constant__ call::QuantizeLong args, int shares) {
  let_next_kernel_start();
  if (blockIdx.x / shares >= args.rows.header->count * args.pieces) return;
  const RowQuantizer quantizer(args.length, shares);
  wait_for_inputs();
  quantize_floats<false>(quantizer, args.out, quantizer.row(), args.a, args.length);
}

struct TwoFours {
  float4 first;
  float4 second;
};

template <Activation kKind>
__global__ void __launch_bounds__(kMostRowThreads, kPortable ? 1 : 2)
    activate_long_kernel(const __grid_constant__ call::ActivateLong args, int shares) {
  let_next_kernel_start();
  if (blockIdx.x / shares >= args.rows.header->count * args.pieces) return;
  const int length = whole_fours(args.length);
  const RowQuantizer quantizer(length, shares);
  const size_t start = static_cast<size_t>(quantizer.row()) * length;
  const auto fetch = [&](int at) {
    return TwoFours{load_four(args.a + start, at, length),
                    args.b == nullptr ? float4{1, 1, 1, 1} : load_four(args.b + start, at, length)};
  };
  const auto finish = [&](const TwoFours& fetched, int at) {
    const float4 x = map_four(fetched.first, fetched.second, [&](float gate, float up) {
      return activate<kKind>(gate, up, args.op.limit);
    });
    if (args.floats != nullptr) store_four(args.floats + start, at, length, x);
    return x;
  };
  wait_for_inputs();
  quantizer.quantize<false>(args.out, quantizer.row(), fetch, finish);
}

__global__ void __launch_bounds__(kMostNormThreads, kPortable ? 1 : 3)
    norm_long_kernel(const __grid_constant__ call::NormalizeLong args) {
  extern __shared__ uint4 shared[];
  __shared__ float lane_sums[kSquareLanes];
  let_next_kernel_start();
  if (blockIdx.x >= args.rows.header->count) return;
  const int width = whole_fours(args.width);
  const RowQuantizer quantizer(width, 1);
  const size_t start = static_cast<size_t>(quantizer.row()) * width;
  const int first = quantizer.first_element();
  const int stride = 4 * blockDim.x;
  auto* held = reinterpret_cast<float4*>(shared);
  const float4 first_gain = load_four(args.gain, first < width ? first : 0, width);
  prefetch(args.gain + stride, 4 * (width - stride), threadIdx.x, blockDim.x);
  wait_for_inputs();

  constexpr int kBatch = 2;
  for (int batch = first; batch < width; batch += kBatch * stride) {
    TwoFours fetched[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch && batch + i * stride < width; ++i) {
      fetched[i].first = load_four(args.a + start, batch + i * stride, width);
      if (args.b != nullptr)
        fetched[i].second = load_four(args.b + start, batch + i * stride, width);
    }
#pragma unroll
    for (int i = 0; i < kBatch && batch + i * stride < width; ++i) {
      float4 x = fetched[i].first;
      if (args.b != nullptr) {
        x = map_four(x, fetched[i].second, Plus{});
        store_four(args.sum + start, batch + i * stride, width, x);
      }
      held[(batch + i * stride) / 4] = x;
    }
  }
  __syncthreads();
  if (threadIdx.x < kSquareLanes) {
    float squares = 0;
#pragma unroll 8
    for (int i = threadIdx.x; i < width; i += kSquareLanes) {
      const float x = reinterpret_cast<const float*>(held)[i];
      squares = fused(x, x, squares);
    }
    lane_sums[threadIdx.x] = squares;
  }
  __syncthreads();
  float lanes[kSquareLanes / kWarp];
#pragma unroll
  for (int i = 0; i < kSquareLanes / kWarp; ++i) lanes[i] = lane_sums[i * kWarp + lane_index()];
  const float factor = rms_factor(sum_square_lanes(lanes), width, args.epsilon);

  quantizer.quantize<false>(
      args.codes, quantizer.row(),
      [&](int at) { return at == first ? first_gain : load_four(args.gain, at, width); },
      [&](float4 gain, int at) {
        const float4 x =
            map_four(held[at / 4], gain, [&](float a, float g) { return a * factor * g; });
        if (args.out.floats != nullptr) store_four(args.out.floats + start, at, width, x);
        return x;
      });
}

// From the rows of formats/long_rows.h.
__global__ void pack_long_kernel(LongRows weights, const uint8_t* source, size_t stride,
                                 int first_row) {
  const auto* words = reinterpret_cast<const unsigned*>(source + blockIdx.x * stride);
  const int row = first_row + blockIdx.x;
  if (threadIdx.x == 0) weights.scales[row] = float_from_bits(words[0]);
  words += kLongRowScaleBytes / sizeof(unsigned);
#pragma unroll 4
  for (int at = 4 * threadIdx.x; at < weights.steps * kLongBlock; at += 4 * blockDim.x) {
    if (weights.wide) {
      const unsigned first = words[at / 2];
      const unsigned second = words[at / 2 + 1];
      const int4 codes = {static_cast<int16_t>(first), static_cast<int16_t>(first >> 16),
                          static_cast<int16_t>(second), static_cast<int16_t>(second >> 16)};
      word_of(weights, weight_line(2 * row), at) = high_bytes_of(codes);
      word_of(weights, weight_line(2 * row + 1), at) = low_bytes_of(codes);
    } else {
      word_of(weights, weight_line(row), at) = words[at / 4];
    }
  }
}

// decode_long_row.
__global__ void embed_long_kernel(const __grid_constant__ call::Embed args) {
  let_next_kernel_start();
  if (blockIdx.x >= args.rows.header->count) return;
  const LongRows table = long_rows_of(args.table);
  const int row = index_for(args.rows.info[blockIdx.x], args.by);
  const int at = 4 * (blockIdx.y * kWarp + threadIdx.x);
  const auto bytes = [&](int line) {
    const unsigned word = word_of(table, weight_line(line), at);
    const auto byte = [&](int i) { return static_cast<float>(static_cast<int8_t>(word >> 8 * i)); };
    return float4{byte(0), byte(1), byte(2), byte(3)};
  };
  const float4 x = table.wide ? map_four(bytes(2 * row), bytes(2 * row + 1),
                                         [](float high, float low) { return 256 * high + low; })
                              : times(warp_hadamard(bytes(row)), lane_signs());
  const float scale = table.scales[row];
  const int width = args.table.columns;
  wait_for_inputs();
  if (at >= width) return;
  store_four(args.out + static_cast<size_t>(blockIdx.x) * width, at, width,
             {x.x * scale, x.y * scale, x.z * scale, x.w * scale});
}

// A lone row is done soonest by many threads, and many rows by several blocks on a multiprocessor.
struct RowLaunch {
  RowLaunch(const Queue& queue, int rows, int steps, int most_shares, int least_warps = 1,
            int most_warps = kMostRowWarps) {
    constexpr int kResidentWarps = 48;
    const int resident_rows =
        std::min(divide_up(rows, queue.multiprocessors), divide_up(336, steps));
    // More would not fit beside a matmul that fetches its weights meanwhile.
    if (resident_rows == 1 && rows <= kMostRowWarps) most_warps = 16;
    const int warps =
        std::clamp(kResidentWarps / resident_rows, std::max(least_warps, 4), most_warps);
    while (shares < most_shares && 2 * shares * rows <= queue.multiprocessors &&
           steps > 16 * shares)
      shares *= 2;
    const int turns = divide_up(steps, shares * warps);
    threads = kWarp * std::max(divide_up(steps, shares * turns), least_warps);
    constexpr size_t kMostBytes = kHeldElements * sizeof(float);
    constexpr size_t kStaticBytes =
        kRowShares * kMostRowWarps * sizeof(uint2) + kSquareLanes * sizeof(float);
    held = SharedBytes::within<KernelSet::portable, kMostBytes, kStaticBytes>(
        std::min(turns * threads * sizeof(float4), kMostBytes));
  }

  int shares = 1;
  int threads;
  SharedBytes held;
};

template <class Args>
void launch_rows(const Queue& queue, void (*kernel)(Args, int), const Args& args) {
  const int rows = args.rows.count * args.pieces;
  const RowLaunch shape(queue, rows, args.out.rows.steps, has_clusters(queue) ? kRowShares : 1);
  launch(queue.in_clusters(shape.shares), kernel, rows * shape.shares, shape.threads, shape.held,
         args, shape.shares);
}

}  // namespace

void pack_long_rows(const Queue& queue, const DeviceMatrix& matrix, const uint8_t* source,
                    int first_row, int rows) {
  launch(queue.in_turn(), pack_long_kernel, rows, 4 * kWarp, {}, long_rows_of(matrix), source,
         row_bytes(matrix.type, matrix.columns), first_row);
}

void encode_long_rows(const Queue& queue, const DeviceMatrix& matrix, const float* source,
                      int first_row, int rows) {
  const RowLaunch shape(queue, rows, matrix.steps, 1);
  launch(queue.in_turn(), encode_kernel, rows, shape.threads, shape.held, long_rows_of(matrix),
         source, matrix.columns, first_row);
}

void embed_long_rows(const Queue& queue, const call::Embed& call) {
  launch(queue, embed_long_kernel, dim3(call.rows.count, call.table.steps), kWarp, {}, call);
}

void enqueue(const Queue& queue, const call::QuantizeLong& call) {
  launch_rows(queue, quantize_kernel, call);
}

void enqueue(const Queue& queue, const call::ActivateLong& call) {
  visit_activation(call.op.kind, [&](auto kind) {
    launch_rows(queue, activate_long_kernel<decltype(kind)::value>, call);
  });
}

void enqueue(const Queue& queue, const call::NormalizeLong& call) {
  const RowLaunch shape(queue, call.rows.count, call.codes.rows.steps, 1, kSquareLanes / kWarp,
                        kMostNormThreads / kWarp);
  launch(queue, norm_long_kernel, call.rows.count, shape.threads, shape.held, call);
}

}  // namespace isobit::gpu
