// The ops whose every element comes from a few others of its row.

#include "backends/gpu/cuda/kernels/four_floats.cuh"
#include "backends/gpu/cuda/kernels/row_output.cuh"

namespace isobit::gpu {
namespace {

constexpr int kMapThreads = 256;

template <class Element>
ISOBIT_DEVICE float4 four_of(int at, int width, const Element& element) {
  const auto inside = [&](int i) { return at + i < width ? element(at + i) : 0.0f; };
  return {inside(0), inside(1), inside(2), inside(3)};
}

ISOBIT_DEVICE float4 splat(float x) { return {x, x, x, x}; }

// Each of these gives four elements of a row.

struct Copy {
  ISOBIT_DEVICE float4 operator()(const MapArgs& args, size_t row, int at) const {
    if (selects) row = args.rows.info[row].source;
    return load_four(args.a + row * args.width, at, args.width);
  }
  bool selects;
};

struct Add {
  ISOBIT_DEVICE float4 operator()(const MapArgs& args, size_t row, int at) const {
    return map_four(Copy{}(args, row, at), load_four(args.b + row * args.width, at, args.width),
                    Plus{});
  }
};

struct Scale {
  ISOBIT_DEVICE float4 operator()(const MapArgs& args, size_t row, int at) const {
    return map_four(Copy{}(args, row, at),
                    single_gain ? splat(*gain) : load_four(gain, at, args.width),
                    [](float x, float g) { return x * g; });
  }
  const float* gain;
  bool single_gain;
};

struct Columns {
  ISOBIT_DEVICE float4 operator()(const MapArgs& args, size_t row, int at) const {
    const float* x = args.a + row * args.a_width + op.first;
    return four_of(at, args.width,
                   [&](int i) { return x[i / op.count * op.period + i % op.count]; });
  }
  op::Columns op;
};

template <Activation kKind>
struct Activate {
  ISOBIT_DEVICE float4 operator()(const MapArgs& args, size_t row, int at) const {
    const float4 x = args.a_width < args.width ? splat(args.a[row]) : Copy{}(args, row, at);
    const float4 up =
        args.b == nullptr ? splat(1.0f) : load_four(args.b + row * args.width, at, args.width);
    return activate_four<kKind>(x, up, limit);
  }
  float limit;
};

struct Mix {
  ISOBIT_DEVICE float4 operator()(const MapArgs& args, size_t row, int at) const {
    return mix_four(args.a, args.b, chosen, args.width, row, at);
  }
  int chosen;
};

template <class Compute>
__global__ void map_kernel(const __grid_constant__ MapArgs args, Compute compute) {
  let_next_kernel_start();
  const int row = blockIdx.x;
  const int at = 4 * (blockIdx.y * kMapThreads + threadIdx.x);
  if (row >= args.rows.header->count || at >= args.width) return;
  wait_for_inputs();
  const float4 x = compute(args, row, at);
  const MapOutput& out = args.out;
  if (out.chosen == 0) return store_output(out.rows, row, at, args.width, x);

  store_output({out.rows.floats}, row, at, args.width, x);
  const QuantizedFour codes = quantize_four(x, out.rows.quantized.wide);
  const int first = row * out.chosen + at / out.length;
  const int last = out.length == args.width ? first + out.chosen : first + 1;
  for (int pair = first; pair < last; ++pair) {
    store_quantized(out.rows.quantized, out.places == nullptr ? pair : out.places[pair],
                    at % out.length, codes);
  }
}

template <class Compute>
void map(const Queue& queue, const MapArgs& args, Compute compute) {
  const dim3 grid(args.rows.count, divide_up(args.width, 4 * kMapThreads));
  launch(queue, map_kernel<Compute>, grid, kMapThreads, {}, args, compute);
}

}  // namespace

void enqueue(const Queue& queue, const call::Copy& call) {
  map(call.follows_host ? queue.in_turn() : queue, call, Copy{false});
}
void enqueue(const Queue& queue, const call::Select& call) { map(queue, call, Copy{true}); }
void enqueue(const Queue& queue, const call::Add& call) { map(queue, call, Add{}); }

void enqueue(const Queue& queue, const call::Scale& call) {
  map(queue, call, Scale{call.gain, call.single_gain});
}

void enqueue(const Queue& queue, const call::Columns& call) { map(queue, call, Columns{call.op}); }

void enqueue(const Queue& queue, const call::Activate& call) {
  visit_activation(call.op.kind, [&](auto kind) {
    map(queue, call, Activate<decltype(kind)::value>{call.op.limit});
  });
}

void enqueue(const Queue& queue, const call::MixExperts& call) {
  if (!call.may_wait) map(queue, call, Mix{call.chosen});
}

}  // namespace isobit::gpu
