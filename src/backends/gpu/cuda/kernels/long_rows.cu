// Makes the rows of r8 and q16, from activations and from weights, and reads them back.

#include <algorithm>

#include "backends/gpu/cuda/kernels/four_floats.cuh"
#include "backends/gpu/cuda/kernels/long_quantizer.cuh"
#include "backends/gpu/cuda/kernels/long_tiles.cuh"
#include "formats/long_rows.h"

namespace isobit::gpu {
namespace {

// A multiple of four, written so that the compiler drops the code for other lengths.
ISOBIT_DEVICE int whole_fours(int length) { return length & ~3; }

template <bool kWeights>
ISOBIT_DEVICE void quantize_floats(const RowQuantizer& quantizer, const LongOutput& out, int row,
                                   const float* x, int length) {
  quantizer.quantize<kWeights>(
      out, row, [&](int at, int /*i*/) { return load_four(x, at, length); },
      [](float4 four, int /*at*/) { return four; });
}

__global__ void __launch_bounds__(kMostRowThreads)
    encode_kernel(LongRows weights, const float* floats, int length, int first_row) {
  extern __shared__ uint4 shared[];
  quantize_floats<true>(RowQuantizer(length, 1, shared), {weights}, first_row + blockIdx.x,
                        floats + static_cast<size_t>(blockIdx.x) * length, length);
}

// Calls work(quantizer, row) if the row that this block has a share of is in use.
template <class Work>
ISOBIT_DEVICE void with_own_row(const call::QuantizeLong& args, int length, int shares,
                                const Work& work) {
  let_next_kernel_start();
  const int row = blockIdx.x >> (__ffs(shares) - 1);
  if (row >= args.rows.header->count * args.pieces) return;
  extern __shared__ uint4 shared[];
  const RowQuantizer quantizer(length, shares, shared);
  wait_for_inputs();
  work(quantizer, row);
}

template <bool kWholeFours>
__global__ void __launch_bounds__(kMostRowThreads, kPortable ? 1 : 2)
    quantize_kernel(const __grid_constant__ call::QuantizeLong args, int shares) {
  const int length = kWholeFours ? whole_fours(args.length) : args.length;
  with_own_row(args, length, shares, [&](const RowQuantizer& quantizer, int row) {
    quantize_floats<false>(quantizer, args.out, row, args.a + static_cast<size_t>(row) * length,
                           length);
  });
}

struct TwoFours {
  float4 first;
  float4 second;
};

template <Activation kKind>
__global__ void __launch_bounds__(kMostRowThreads, kPortable ? 1 : 2)
    activate_long_kernel(const __grid_constant__ call::ActivateLong args, int shares) {
  const int length = whole_fours(args.length);
  with_own_row(args, length, shares, [&](const RowQuantizer& quantizer, int row) {
    const size_t start = static_cast<size_t>(row) * length;
    const auto fetch = [&](int at, int /*i*/) {
      return TwoFours{
          load_four(args.a + start, at, length),
          args.b == nullptr ? float4{1, 1, 1, 1} : load_four(args.b + start, at, length)};
    };
    const auto finish = [&](const TwoFours& fetched, int at) {
      const float4 x = activate_four<kKind>(fetched.first, fetched.second, args.op.limit);
      if (args.floats != nullptr) store_four(args.floats + start, at, length, x);
      return x;
    };
    quantizer.quantize<false>(args.out, row, fetch, finish);
  });
}

template <bool kMixes>
__global__ void __launch_bounds__(kMostRowThreads, kPortable ? 1 : 2)
    norm_long_kernel(const __grid_constant__ call::NormalizeLong args) {
  extern __shared__ uint4 shared[];
  __shared__ float lane_sums[kSquareLanes];
  let_next_kernel_start();
  if (blockIdx.x >= args.rows.header->count) return;
  const int width = whole_fours(args.width);
  const size_t start = static_cast<size_t>(blockIdx.x) * width;
  const int first = 4 * threadIdx.x;
  const int stride = 4 * blockDim.x;
  auto* held = reinterpret_cast<float4*>(shared);
  const RowQuantizer quantizer(width, 1, shared);
  LaneElements gains;  // of the first turn
#pragma unroll
  for (int i = 0; i < kLaneFours; ++i)
    gains.fours[i] =
        load_four(args.gain, min(quantizer.first_element() + i * kFoursApart, width - 4), width);
  wait_for_inputs();

  constexpr int kBatch = kMixes ? 1 : 2;
  for (int batch = first; batch < width; batch += kBatch * stride) {
    TwoFours fetched[kBatch] = {};
#pragma unroll
    for (int i = 0; i < kBatch && batch + i * stride < width; ++i) {
      fetched[i].first = load_four(args.a + start, batch + i * stride, width);
      if (kMixes) {
        fetched[i].second = mix_four(args.b, args.routes, args.chosen, width, blockIdx.x, batch);
        if (args.mixed != nullptr) store_four(args.mixed + start, batch, width, fetched[i].second);
      } else if (args.b != nullptr) {
        fetched[i].second = load_four(args.b + start, batch + i * stride, width);
      }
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
      args.codes, blockIdx.x,
      [&](int at, int i) {
        return at < 4 * stride ? gains.fours[i] : load_four(args.gain, at, width);
      },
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
  const int first = first_element_of(blockIdx.y * blockDim.x + threadIdx.x);
  LaneElements x{};
#pragma unroll
  for (int i = 0; i < kLaneFours && first < table.steps * kLongBlock; ++i) {
    const auto bytes = [&](int line) {
      const unsigned word = word_of(table, weight_line(line), first + i * kFoursApart);
      const auto byte = [&](int j) {
        return static_cast<float>(static_cast<int8_t>(word >> 8 * j));
      };
      return float4{byte(0), byte(1), byte(2), byte(3)};
    };
    x.fours[i] = table.wide ? map_four(bytes(2 * row), bytes(2 * row + 1),
                                       [](float high, float low) { return 256 * high + low; })
                            : bytes(row);
  }
  if (!table.wide) {
    apply_hadamard(x);
    apply_rotation_signs(x);
  }
  const float scale = table.scales[row];
  const int width = args.table.columns;
  wait_for_inputs();
#pragma unroll
  for (int i = 0; i < kLaneFours && first + i * kFoursApart < width; ++i) {
    const float4 four = x.fours[i];
    store_four(args.out + static_cast<size_t>(blockIdx.x) * width, first + i * kFoursApart, width,
               {four.x * scale, four.y * scale, four.z * scale, four.w * scale});
  }
}

SharedBytes room_for(int elements) {
  constexpr size_t kStaticBytes =
      kRowShares * kMostRowThreads / kWarp * sizeof(uint2) + kSquareLanes * sizeof(float);
  return SharedBytes::within<KernelSet::portable, kHeldElements * sizeof(float), kStaticBytes>(
      std::min(elements, kHeldElements) * sizeof(float));
}

struct RowLaunch {
  RowLaunch(const Queue& queue, int rows, int steps, int most_shares) {
    constexpr int kLeastShareThreads = 128;
    const int lanes = steps * kBlockLanes;
    while (shares < most_shares && 2 * shares * rows <= queue.multiprocessors &&
           lanes > kLeastShareThreads * shares)
      shares *= 2;
    const int turns = divide_up(lanes, shares * kMostRowThreads);
    threads = round_up(divide_up(lanes, shares * turns), kWarp);
    held = room_for((turns - 1) * threads * 4 * kLaneFours);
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
  constexpr int kThreads = 4 * kWarp;
  const dim3 grid(call.rows.count, divide_up(call.table.steps * kBlockLanes, kThreads));
  launch(queue, embed_long_kernel, grid, kThreads, {}, call);
}

void enqueue(const Queue& queue, const call::QuantizeLong& call) {
  launch_rows(queue, call.length % 4 == 0 ? quantize_kernel<true> : quantize_kernel<false>, call);
}

void enqueue(const Queue& queue, const call::ActivateLong& call) {
  if constexpr (!kIsHip) {
    if (call.may_be_done != nullptr && has_warp_groups()) {
      return enqueue(queue, call::QuantizeLong{call.rows, call.pieces, call.length,
                                               call.may_be_done, call.out});
    }
  }
  visit_activation(call.op.kind, [&](auto kind) {
    launch_rows(queue, activate_long_kernel<decltype(kind)::value>, call);
  });
}

void enqueue(const Queue& queue, const call::NormalizeLong& call) {
  const bool mixes = call.routes != nullptr;
  // While all rows run at once, more threads wait for fewer loads in turn.
  const int threads =
      call.rows.count <= 2 * queue.multiprocessors
          ? kMostRowThreads
          : std::max(RowLaunch(queue, call.rows.count, call.codes.rows.steps, 1).threads,
                     kSquareLanes);
  launch(queue, mixes ? norm_long_kernel<true> : norm_long_kernel<false>, call.rows.count, threads,
         room_for(call.codes.rows.steps * kLongBlock), call);
}

}  // namespace isobit::gpu
