#pragma once

// Attention for prefill. A task takes queries that share a key head through one span's tiles,
// folding as it goes; each lane holds parts of two of them. Spans are summed in parallel, which
// keeps the card evenly busy, and then take turns to fold into the output.

#include "backends/gpu/cuda/kernels/multiply_patches.cuh"
#include "backends/gpu/cuda/kernels/tile_softmax.cuh"

namespace isobit::gpu {

// Returns false, having queued nothing, unless the card and the heads suit attention_hopper.cu.
bool attend_on_hopper(const Queue& queue, const AttendArgs& args);

// One span of keys, for one piece of the output of up to kQueries queries.
template <int kQueries>
struct SpanTask {
  static constexpr int kPerHead = RowBlock::kMaxRows / kQueries;

  static ISOBIT_DEVICE int turns(const AttendArgs& args) {
    const int spans = args.rows.header->spans;
    return args.window > 0 ? min(spans, (args.window + kQueries) / kSpanKeys + 2) : spans;
  }
  // Of the tasks that fold into the same output.
  static ISOBIT_DEVICE int chains(const AttendArgs& args, int pieces) {
    return args.rows.header->blocks * args.heads * kPerHead * pieces;
  }

  SpanTask() = default;
  // Tickets go span by span, so a task's turn never waits for one that has not begun.
  ISOBIT_DEVICE SpanTask(const AttendArgs& args, int ticket, int pieces) {
    const Rows& rows = args.rows;
    turn = ticket / chains(args, pieces);
    piece = ticket % pieces;
    sharing = args.heads / args.kv.heads;
    kv_head = ticket / pieces % args.kv.heads;
    // Late rows take longest, so they go first.
    const int per_block = sharing * kPerHead;
    const int place = rows.header->blocks * per_block - 1 -
                      ticket % chains(args, pieces) / pieces / args.kv.heads;
    const RowBlock block =
        reinterpret_cast<const RowBlock*>(rows.words + rows.header->blocks_at)[place / per_block];
    first_row = block.first;
    first_query = place % per_block * kQueries;
    last_query = min(first_query + kQueries, block.count * sharing) - 1;
    const int earliest = rows.info[row_of(min(first_query, last_query))].position;
    const int last_key = rows.info[row_of(last_query)].last_key;
    const int begin = first_visible_key(earliest, args.window);
    const int span_start = (begin / kSpanKeys + turn) * kSpanKeys;
    first_tile = max(begin, span_start) / kTileKeys;
    last_tile = min(last_key, span_start + kSpanKeys - 1) / kTileKeys;
    is_last = last_key < span_start + kSpanKeys;
  }

  ISOBIT_DEVICE bool empty() const { return last_query < first_query || last_tile < first_tile; }
  ISOBIT_DEVICE int row_of(int query) const { return first_row + query / sharing; }
  ISOBIT_DEVICE int head_of(int query) const { return kv_head * sharing + query % sharing; }
  // Among all the step's queries.
  ISOBIT_DEVICE int index_of(const AttendArgs& args, int query) const {
    return row_of(query) * args.heads + head_of(query);
  }
  // Those past the last are padding.
  ISOBIT_DEVICE int own_query(int h) const {
    return first_query + warp_index() * 16 + h * 8 + lane_index() / 4;
  }

  int turn;
  int piece;
  int sharing;
  int kv_head;
  int first_row;
  int first_query;
  int last_query;
  int first_tile;
  int last_tile;
  bool is_last;
};

// Each block draws one ticket too many, and the last of those sets the count back to zero.
ISOBIT_DEVICE unsigned draw_ticket(const AttendArgs& args, unsigned tasks) {
  return atomicInc(args.spans.tickets, tasks + gridDim.x - 1);
}

template <int kSize>
struct StageOfBoth {
  using Pieces = HeadPieces<kSize>;
  float key_scales[kTileKeys];
  float value_scales[kTileKeys];
  StagedPatch keys[kKeyStrips][Pieces::kChunks];
  StagedPatch values[Pieces::kLength / 8][kTileKeys / 32];
};

// A lane's two queries. Nothing waits for their reads until start is called.
template <int kSize>
struct OwnQueries {
  using Pieces = HeadPieces<kSize>;

  template <class Task>
  ISOBIT_DEVICE OwnQueries(const AttendArgs& args, const Task& task) {
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      const int query = min(task.own_query(h), task.last_query);
      const RowInfo& info = args.rows.info[task.row_of(query)];
      const unsigned index = task.index_of(args, query);
      positions[h] = info.position;
      last_keys[h] = info.last_key;
      scales[h] = args.queries.scales[index];
      codes[h] =
          query_patches<kSize>(args.queries, index).low_byte(index % 8, lane_index() % 4 * 4);
    }
  }

  ISOBIT_DEVICE void start(int window, QueryState (&states)[2]) const {
#pragma unroll
    for (int h = 0; h < 2; ++h)
      states[h] = {first_visible_key(positions[h], window), last_keys[h] + 1, scales[h],
                   empty_partial()};
  }

  ISOBIT_DEVICE void read(int piece, SplitRows (&rows)[Pieces::kChunks]) const {
#pragma unroll
    for (int i = 0; i < Pieces::kChunks; ++i) {
      const auto fragment = [&](int h) {
        constexpr int kHalf = kPatchBytes / 2 / sizeof(unsigned);
        const auto* words = reinterpret_cast<const unsigned*>(
            codes[h] + (piece * Pieces::kChunks + i) * sizeof(StagedPatch));
        return uint4{words[2 * kHalf], words[3 * kHalf], words[0], words[kHalf]};
      };
      rows[i] = {fragment(0), fragment(1)};
    }
  }

  int positions[2];
  int last_keys[2];
  float scales[2];
  const uint8_t* codes[2];
};

template <int kSize>
using Numerators = float[HeadPieces<kSize>::kLength / 8][4];

// Folds a tile's weighted values into the span's.
template <int kStrips>
ISOBIT_DEVICE void add_values(const SplitRows (&weights)[kTileKeys / 32],
                              const StagedPatch (&values)[kStrips][kTileKeys / 32],
                              const QueryState (&queries)[2], float (&num)[kStrips][4]) {
  // Exponents are whole numbers, so most tiles raise none.
#pragma unroll
  for (int h = 0; h < 2; ++h) {
    if (!kPortable && in_all_lanes(queries[h].factors.running == 1.0f)) continue;
#pragma unroll
    for (int i = 0; i < 2 * kStrips; ++i) num[i / 2][2 * h + i % 2] *= queries[h].factors.running;
  }
  multiply_patches(weights, values, [&](int strip, const uint4& products) {
    const float4 dots = to_floats(products);
#pragma unroll
    for (int i = 0; i < 4; ++i)
      num[strip][i] =
          fold_numerator(num[strip][i], part(dots, i), {1.0f, queries[i / 2].factors.added});
  });
}

// Once it is the task's turn. The spans folded so far wait in the output. Other blocks wrote them,
// so reads pass the L1 cache.
template <int kSize, class Task>
ISOBIT_DEVICE void fold_span(const AttendArgs& args, const Task& task, int size,
                             const QueryState (&queries)[2], const Numerators<kSize>& num) {
  using Pieces = HeadPieces<kSize>;
  constexpr int kStrips = Pieces::kLength / 8;
  const int first = task.piece * Pieces::kLength + lane_index() % 4 * 2;
  const auto is_inside = [&](int strip) { return size == kSize || first + strip * 8 < size; };
  float2* partials[2];
  float2* out[2];
  Partial all[2];
  float2 before[2][kStrips];
#pragma unroll
  for (int h = 0; h < 2; ++h) {
    const int query = min(task.own_query(h), task.last_query);
    const size_t index = task.index_of(args, query);
    partials[h] = static_cast<float2*>(args.spans.partials) + index * Pieces::kCount + task.piece;
    out[h] = reinterpret_cast<float2*>(args.out.floats + index * size + first);
    all[h] = starting_partial(args.sinks, task.head_of(query));
    if (task.turn > 0) {
      const float2 stored = __ldcg(partials[h]);
      all[h] = {stored.x, stored.y, 1.0f};
    }
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {
      const bool stored = task.turn > 0 && is_inside(strip);
      before[h][strip] = stored ? __ldcg(out[h] + strip * 4) : float2{};
    }
  }
  __syncwarp();
#pragma unroll
  for (int h = 0; h < 2; ++h) {
    if (task.own_query(h) > task.last_query) continue;
    const FoldFactors factors = fold(all[h], queries[h].span);
    // Until the last span this changes only the sign of a zero, which that hides anyway.
    const float inverse_den = task.is_last ? 1.0f / all[h].den : 1.0f;
    if (!task.is_last && lane_index() % 4 == 0) *partials[h] = {all[h].exponent, all[h].den};
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {
      if (!is_inside(strip)) continue;
      const float a = fold_numerator(before[h][strip].x, num[strip][2 * h], factors);
      const float b = fold_numerator(before[h][strip].y, num[strip][2 * h + 1], factors);
      out[h][strip * 4] = {attention_output(a, inverse_den), attention_output(b, inverse_den)};
    }
  }
}

}  // namespace isobit::gpu
