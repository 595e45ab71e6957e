// Prepares heads for attention, and writes keys and values into the cache.

#include "backends/gpu/cuda/kernels/prepare_head.cuh"

namespace isobit::gpu {
namespace {

constexpr int kHeadThreads = 128;
constexpr int kResidentHeadBlocks = 6;

__global__ void rotations_kernel(Rows rows, const double* turns, int pairs, RopeMagnitude magnitude,
                                 Rotation* out) {
  let_next_kernel_start();
  if (blockIdx.x >= rows.header->count) return;
  const RowInfo& row = rows.info[blockIdx.x];
  const int position = row.position + row.rope_shift;
  const Rotation rotation =
      rotation_at(position, turns[row.long_rope * pairs + threadIdx.x], magnitude.at(position));
  wait_for_inputs();
  out[blockIdx.x * pairs + threadIdx.x] = rotation;
}

struct Jobs {
  HeadJob each[2];
  int first_blocks;
};

// A block takes heads whose codes lie together: one key head of several rows, or adjacent queries.
template <int kSize, int kLanes>
__global__ void __launch_bounds__(kHeadThreads, kResidentHeadBlocks)
    heads_kernel(const __grid_constant__ Jobs jobs, int size) {
  using Head = HeadInLanes<kSize, kLanes>;
  constexpr int kHeads = kHeadThreads / kLanes;
  __shared__ HeadFloats<kSize> rooms[kHeads];
  __shared__ HeadCodes<kSize> value_codes[kHeads];
  let_next_kernel_start();
  const bool is_second = blockIdx.x >= jobs.first_blocks;
  const HeadJob& job = jobs.each[is_second ? 1 : 0];
  const int block = blockIdx.x - (is_second ? jobs.first_blocks : 0);
  const bool stores = job.values != nullptr;
  const auto row_of = [&](int slot) {
    return stores ? block / job.heads * kHeads + slot : (block * kHeads + slot) / job.heads;
  };
  const int rows = job.rows.header->count;
  if (row_of(0) >= rows) return;
  const int slot = threadIdx.x / kLanes;
  const bool real = row_of(slot) < rows;
  const int row = min(row_of(slot), rows - 1);
  const int head = (stores ? block : block * kHeads + slot) % job.heads;
  const size_t index = static_cast<size_t>(row) * job.heads + head;
  const int source = job.rows.info[row].source;
  const auto place_of = [&](int which) {
    const int position = job.rows.info[which].position;
    const int page = page_table(job.rows, which, job.kv)[position / kTileKeys];
    return KvPlace<kSize>{kv_tile<kSize>(job.kv, page, head),
                          static_cast<unsigned>(position) % kTileKeys};
  };
  if (stores && kLanes == kWarp) {
    const KvPlace<kSize> place = place_of(row);
    for (int element = 8 * Head::own_lane(); element < kSize; element += 8 * kLanes)
      place.prefetch_lines(element);
  }
  Head x(size);
  x.read_gain(job);
  wait_for_inputs();

  x.read(job.x + index * size);
  Head value(size);
  if (stores) value.read(job.values + index * size);
  x.normalize_and_rotate(job, index, source, real, rooms[slot]);
  if (job.queries.codes != nullptr) {
    const Patches patches = query_patches<kSize>(job.queries, index);
    const float scale = x.quantize(true, false, [&](int first, FourCodes codes) {
      if (real) patches.from(first / 32).put(index % 8, first % 32, codes.low, codes.high);
    });
    if (real && Head::own_lane() == 0)
      job.queries.scales[index] = query_scale(scale, job.softmax_scale);
  }
  if (!stores) return;

  // A value's codes lie across its tile, so for them adjacent lanes take adjacent rows.
  const int across = threadIdx.x % kHeads;
  const KvPlace<kSize> place = place_of(row);
  const KvPlace<kSize> value_place = place_of(min(row_of(across), rows - 1));
  const KvNarrow narrow = job.kv.narrow;
  const float value_scale = value.quantize(false, narrow.values, value_codes[slot]);
  const float key_scale = x.quantize(!narrow.keys, narrow.keys, [&](int first, FourCodes codes) {
    if (real) place.put_key(first, codes.low, codes.high);
  });
  if (real && Head::own_lane() == 0) place.put_scales(stored_scales(key_scale, value_scale));
  __syncthreads();
  if (row_of(across) >= rows) return;
#pragma unroll
  for (int first = 0; first < kSize; first += kLanes)
    value_place.put_value(first + threadIdx.x / kHeads, value_codes[across]);
}

}  // namespace

void enqueue(const Queue& queue, const call::Rotations& call) {
  const auto& [rows, turns, pairs, magnitude, out] = call;
  launch(queue, rotations_kernel, rows.count, pairs, {}, rows, turns, pairs, magnitude, out);
}

void enqueue(const Queue& queue, const call::PrepareHeads& call) {
  visit_head_size(call.head_size, [&](auto size) {
    constexpr int kSize = decltype(size)::value;
    // Prefill's many heads take fewer instructions with 16 elements in a lane, but more time each.
    constexpr int kFewLanes = kSize <= 128 ? 8 : kWarp;
    const bool prefills = call.first.rows.blocks > 0 || call.second.rows.blocks > 0;
    const int heads = kHeadThreads / (prefills ? kFewLanes : kWarp);
    const auto blocks = [&](const HeadJob& job) {
      return job.values != nullptr ? divide_up(job.rows.count, heads) * job.heads
                                   : divide_up(job.rows.count * job.heads, heads);
    };
    launch(queue, prefills ? heads_kernel<kSize, kFewLanes> : heads_kernel<kSize, kWarp>,
           blocks(call.first) + blocks(call.second), kHeadThreads, {},
           Jobs{{call.first, call.second}, blocks(call.first)}, call.head_size);
  });
}

}  // namespace isobit::gpu
