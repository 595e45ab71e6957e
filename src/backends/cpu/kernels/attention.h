#pragma once

#include "backends/cpu/kernels.h"
#include "backends/cpu/kernels/store_kv.h"
#include "backends/cpu/kernels/weigh.h"

namespace isobit::cpu::ISOBIT_ISA {

static_assert(kStripColumns == kPanelRows);

// Queries are taken through a tile as many at a time as the registers hold. Those left over go in
// smaller blocks, each size of which is a kernel to compile.
inline constexpr int kLeftOverQueries = 6;
inline constexpr int kBlockQueries = kLeftOverQueries * kBlockPanels;

// Of queries' codes and weights' codes. It is a constant, so that one register addresses a block's
// rows, and an odd number of cache lines, so that they fall in different sets.
inline constexpr int kRowStride = kMaxHeadSize + 32;

struct AttendScratch {
  alignas(
      64) float span[AttendTask::kMaxQueries * (kMaxHeadSize + sizeof(Partial) / sizeof(float))];
  alignas(64) float all_num[AttendTask::kMaxQueries * kMaxHeadSize];
  alignas(64) int16_t query_codes[AttendTask::kMaxQueries][kRowStride];
  alignas(64) float scores[kBlockQueries][kTileKeys];
  alignas(64) int16_t weight_codes[kBlockQueries][kRowStride];
  QueryState states[AttendTask::kMaxQueries];
  Partial all[AttendTask::kMaxQueries];  // the spans folded so far
};
static_assert(sizeof(AttendScratch) <= AttendTask::kScratchBytes);

// Rows of int16 times the first `pairs` of kStrips strips, from column `first` of a matrix whose
// columns are `depth` long. Calls take(row, column, dots) for each vector of the result.
template <int kRows, int kStrips, bool kNarrow, class Take>
ISOBIT_INLINE void multiply_strips(const int16_t* rows, const uint8_t* codes, int depth, int first,
                                   int pairs, bool prefetches, const Take& take) {
  constexpr int kTiles = kStrips * kPanelTiles;
  constexpr int kCodeBytes = kNarrow ? 1 : 2;
  constexpr int kPairBytes = 2 * kStripColumns * kCodeBytes;
  const int strip_bytes = kStripColumns * depth * kCodeBytes;
  const uint8_t* strip = codes + first * depth * kCodeBytes;
  Words sums[kRows][kTiles];
  ISOBIT_UNROLL
  for (int i = 0; i < kTiles * kRows; ++i) sums[i / kTiles][i % kTiles] = Words{};
  // One stream in address order, however many strips are read, and only as far as the L2 cache.
  const uint8_t* ahead = strip + (kStrips - 1) * strip_bytes + 4096;
#pragma GCC unroll 1
  for (int pair = 0; pair < pairs; ++pair, strip += kPairBytes) {
    if (prefetches) {
      ISOBIT_UNROLL
      for (int i = 0; i < kStrips; ++i, ahead += kPairBytes) __builtin_prefetch(ahead, 0, 1);
    }
    Words columns[kTiles];
    ISOBIT_UNROLL
    for (int tile = 0; tile < kTiles; ++tile) {
      const uint8_t* from =
          strip + tile / kPanelTiles * strip_bytes + tile % kPanelTiles * 2 * kLanes * kCodeBytes;
      columns[tile] = kNarrow ? load_signed_byte_pairs(from) : load<Words>(from);
    }
    ISOBIT_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Words word = broadcast_word(rows + row * kRowStride + 2 * pair);
      ISOBIT_UNROLL
      for (int tile = 0; tile < kTiles; ++tile)
        sums[row][tile] = add_dot_pairs(sums[row][tile], columns[tile], word);
    }
  }
  ISOBIT_UNROLL
  for (int i = 0; i < kTiles * kRows; ++i) {
    // Or GCC would carry a signed copy of each sum through the loop.
    Words sum = sums[i / kTiles][i % kTiles];
    pin(sum);
    take(i / kTiles, first + i % kTiles * kLanes, to_floats(sum));
  }
}

ISOBIT_INLINE void fold_numerators(float* running, Floats added, FoldFactors factors) {
  store(running,
        fused(added, Floats(factors.added), load_floats(running) * Floats(factors.running)));
}

// Some adjacent queries, and the keys of one tile that they may see.
struct QueryBlock {
  KvTile tile;
  int head_size;
  int first_key;
  int keys;
  int first;
  bool reads_first;  // the tile has yet to come from memory
};

template <int kQueries, bool kNarrow>
[[gnu::noinline]] void score_keys(const QueryBlock block, AttendScratch& scratch) {
  for (int key = 0; key < block.keys; key += kBlockColumns) {
    multiply_strips<kQueries, kBlockPanels, kNarrow>(
        scratch.query_codes[block.first], block.tile.keys, block.head_size, key,
        block.head_size / 2, block.reads_first,
        [&](int query, int at, Floats dots) ISOBIT_INLINE_LAMBDA {
          store(scratch.scores[query] + at, dots * load_floats(block.tile.key_scales + at));
        });
  }
}

[[gnu::noinline]] inline void weigh_keys(const QueryBlock& block, int queries,
                                         AttendScratch& scratch) {
  const int keys = block.keys;
  const float* value_scales = block.tile.value_scales;
  for (int query = 0; query < queries; ++query) {
    QueryState& state = scratch.states[block.first + query];
    const int begin = state.begin - block.first_key;
    const int end = state.end - block.first_key;
    float* scores = scratch.scores[query];
    int16_t* codes = scratch.weight_codes[query];
    Partial partial = empty_partial();
    if (begin <= 0 && end >= kTileKeys) {
      partial = weigh<false>(scores, value_scales, kTileKeys, begin, end, state.scale, codes);
    } else if (begin < keys && end > 0) {
      partial = weigh<true>(scores, value_scales, keys, begin, end, state.scale, codes);
    } else {
      __builtin_memset(codes, 0, kTileKeys * sizeof *codes);
    }
    state.factors = fold(state.span, partial);
  }
}

template <int kQueries, bool kNarrow>
[[gnu::noinline]] void add_values(const QueryBlock block, AttendScratch& scratch) {
  const int padded = round_up(block.head_size, kStripColumns);
  for (int element = 0; element < block.head_size; element += kBlockColumns) {
    const int strips = smaller(kBlockPanels, (padded - element) / kStripColumns);
    with_constant<kBlockPanels>(strips, [&](auto count) ISOBIT_INLINE_LAMBDA {
      multiply_strips<kQueries, count.value, kNarrow>(
          scratch.weight_codes[0], block.tile.values, kTileKeys, element, block.keys / 2,
          block.reads_first, [&](int query, int at, Floats dots) ISOBIT_INLINE_LAMBDA {
            fold_numerators(scratch.span + (block.first + query) * padded + at, dots,
                            scratch.states[block.first + query].factors);
          });
    });
  }
}

// Folds the tile into the spans of the block's queries.
template <int kQueries>
void fold_block(const QueryBlock& block, KvNarrow narrow, AttendScratch& scratch) {
  (narrow.keys ? score_keys<kQueries, true> : score_keys<kQueries, false>)(block, scratch);
  weigh_keys(block, kQueries, scratch);
  (narrow.values ? add_values<kQueries, true> : add_values<kQueries, false>)(block, scratch);
}

inline void fold_tile(const KvHistory& history, int first_key, int queries,
                      AttendScratch& scratch) {
  QueryBlock block = {history.tile_of(first_key), history.head_size, first_key, 0, 0, true};
  for (int count = 0; block.first < queries; block.first += count) {
    const int left = queries - block.first;
    count = left >= kBlockQueries ? kBlockQueries : smaller(left, kLeftOverQueries);
    const int seen = scratch.states[block.first + count - 1].end - first_key;
    if (seen <= 0) continue;
    block.keys = round_up(smaller(kTileKeys, seen), kBlockColumns);
    if (count == kBlockQueries) {
      fold_block<kBlockQueries>(block, history.narrow, scratch);
    } else {
      with_constant<kLeftOverQueries>(
          count, [&](auto some) { fold_block<some.value>(block, history.narrow, scratch); });
    }
    block.reads_first = false;
  }
}

// Of a query, within the task's input and its output.
ISOBIT_INLINE size_t query_offset(const AttendTask& task, int query) {
  return static_cast<size_t>(query / task.heads) * task.row_width +
         query % task.heads * task.history.head_size;
}

// A task's rows are too far apart for the CPU to see them coming.
ISOBIT_INLINE void prefetch_rows(const AttendTask& task, const float* rows) {
  for (int row = 0; row < task.rows; ++row, rows += task.row_width) {
    for (int at = 0; at < task.heads * task.history.head_size; at += kLineWords)
      __builtin_prefetch(rows + at, 0, 2);
  }
}

inline void quantize_queries(const AttendTask& task, AttendScratch& scratch) {
  const int size = task.history.head_size;
  prefetch_rows(task, task.queries);
  for (int query = 0; query < task.query_count(); ++query) {
    const float scale = with_head_size(size, [&](int count) ISOBIT_INLINE_LAMBDA {
      return quantize_by_norm(task.queries + query_offset(task, query), count,
                              scratch.query_codes[query]);
    });
    const int row = query / task.heads;
    scratch.states[query] = {task.first_key(row), task.end_key(row),
                             query_scale(scale, task.scale)};
  }
}

// Leaves the result in `scratch.span`.
inline void fold_span(const AttendTask& task, int span, AttendScratch& scratch) {
  const int queries = task.query_count();
  const int numerators = queries * task.padded_size();
  __builtin_memset(scratch.span, 0, numerators * sizeof(float));
  for (int query = 0; query < queries; ++query) scratch.states[query].span = empty_partial();

  const int begin =
      span == task.first_span() ? task.first_key(0) / kTileKeys * kTileKeys : span * kSpanKeys;
  const int end = smaller(task.end_key(task.rows - 1), (span + 1) * kSpanKeys);
  for (int key = begin; key < end; key += kTileKeys) fold_tile(task.history, key, queries, scratch);
  auto* partials = reinterpret_cast<uint8_t*>(scratch.span + numerators);
  for (int query = 0; query < queries; ++query) {
    __builtin_memcpy(partials + query * sizeof(Partial), &scratch.states[query].span,
                     sizeof(Partial));
  }
}

inline void add_span(const AttendTask& task, const float* span, AttendScratch& scratch) {
  const int padded = task.padded_size();
  const auto* partials = reinterpret_cast<const uint8_t*>(span + task.query_count() * padded);
  for (int query = 0; query < task.query_count(); ++query) {
    const FoldFactors factors =
        fold(scratch.all[query], load<Partial>(partials + query * sizeof(Partial)));
    for (int at = query * padded; at < (query + 1) * padded; at += kLanes) {
      fold_numerators(scratch.all_num + at, load_floats(span + at), factors);
    }
  }
}

inline void attend_span(const AttendTask& task, int span, float* result, uint8_t* scratch_bytes) {
  auto& scratch = *reinterpret_cast<AttendScratch*>(scratch_bytes);
  quantize_queries(task, scratch);
  fold_span(task, span, scratch);
  __builtin_memcpy(result, scratch.span, task.span_floats() * sizeof(float));
}

inline void attend(const AttendTask& task, const float* spans, uint8_t* scratch_bytes) {
  auto& scratch = *reinterpret_cast<AttendScratch*>(scratch_bytes);
  const int queries = task.query_count();
  const int padded = task.padded_size();
  if (spans == nullptr) quantize_queries(task, scratch);
  prefetch_rows(task, task.out);
  for (int query = 0; query < queries; ++query) {
    scratch.all[query] = starting_partial(task.sinks, query % task.heads);
  }
  __builtin_memset(scratch.all_num, 0, queries * padded * sizeof(float));

  for (int span = task.first_span(); span < task.end_span(); ++span) {
    if (spans == nullptr) {
      fold_span(task, span, scratch);
      add_span(task, scratch.span, scratch);
    } else {
      add_span(task, spans + (span - task.first_span()) * task.span_floats(), scratch);
    }
  }

  for (int query = 0; query < queries; ++query) {
    const float inverse_den = 1.0f / scratch.all[query].den;
    const float* num = scratch.all_num + query * padded;
    float* out = task.out + query_offset(task, query);
    for (int i = 0; i < task.history.head_size; ++i) out[i] = attention_output(num[i], inverse_den);
  }
}

}  // namespace isobit::cpu::ISOBIT_ISA
