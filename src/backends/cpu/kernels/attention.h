#pragma once

#include "backends/cpu/kernels.h"
#include "backends/cpu/kernels/reduce_lanes.h"

namespace isobit::cpu::ISOBIT_ISA {

static_assert(kStripColumns == kPanelRows);

inline constexpr int kBlockColumns = kBlockPanels * kStripColumns;

// Queries are taken through a tile this many at a time.
inline constexpr int kBlockQueries = 6;

struct AttendScratch {
  alignas(
      64) float span[AttendTask::kMaxQueries * (kMaxHeadSize + sizeof(Partial) / sizeof(float))];
  alignas(64) float all_num[AttendTask::kMaxQueries * kMaxHeadSize];
  alignas(64) int16_t query_codes[AttendTask::kMaxQueries * kMaxHeadSize];
  alignas(64) float scores[kBlockQueries][kTileKeys];
  alignas(64) int16_t weight_codes[kBlockQueries][kTileKeys];
  QueryState states[AttendTask::kMaxQueries];
  Partial all[AttendTask::kMaxQueries];  // the spans folded so far
};
static_assert(sizeof(AttendScratch) <= AttendTask::kScratchBytes);

// A key is a column of its matrix.
template <class Code>
ISOBIT_INLINE void put_key(const int16_t* codes, int size, int slot, uint8_t* keys) {
  Code* to = reinterpret_cast<Code*>(keys) + KvTile::index(slot, 0, size);
  for (int i = 0; i < size; i += 2, to += 2 * kStripColumns) {
    const Code pair[] = {static_cast<Code>(codes[i]), static_cast<Code>(codes[i + 1])};
    __builtin_memcpy(to, pair, sizeof pair);
  }
}

// A value is an element of each column.
template <class Code>
ISOBIT_INLINE void put_value(const int16_t* codes, int size, int slot, uint8_t* values) {
  for (int first = 0; first < size; first += kStripColumns) {
    Code* to = reinterpret_cast<Code*>(values) + KvTile::index(first, slot, kTileKeys);
    for (int i = 0; i < smaller(kStripColumns, size - first); ++i)
      to[2 * i] = static_cast<Code>(codes[first + i]);
  }
}

inline void store_kv(const KvHistory& history, int position, const float* key, const float* value) {
  const int size = history.head_size;
  int16_t key_codes[kMaxHeadSize];
  int16_t value_codes[kMaxHeadSize];
  const KvScales scales =
      stored_scales(quantize_key(key, size, history.narrow.keys, key_codes),
                    quantize_value(value, size, history.narrow.values, value_codes));
  const KvTile tile = history.tile_of(position);
  const int slot = position % kTileKeys;
  tile.key_scales[slot] = scales.key;
  tile.value_scales[slot] = scales.value;
  history.narrow.keys ? put_key<int8_t>(key_codes, size, slot, tile.keys)
                      : put_key<int16_t>(key_codes, size, slot, tile.keys);
  history.narrow.values ? put_value<int8_t>(value_codes, size, slot, tile.values)
                        : put_value<int16_t>(value_codes, size, slot, tile.values);
}

// Rows of int16 times the first `pairs` of kStrips strips, from column `first` of a matrix whose
// columns are `depth` long. Calls take(row, column, dots) for each vector of the result.
template <int kRows, int kStrips, class Take>
ISOBIT_INLINE void multiply_strips(const int16_t* rows, const uint8_t* codes, bool narrow,
                                   int depth, int first, int pairs, const Take& take) {
  constexpr int kTiles = kStrips * kPanelTiles;
  const int code_bytes = narrow ? 1 : 2;
  const int strip_bytes = kStripColumns * depth * code_bytes;
  const uint8_t* strip = codes + first * depth * code_bytes;
  Words sums[kRows][kTiles];
  ISOBIT_UNROLL
  for (int i = 0; i < kTiles * kRows; ++i) sums[i / kTiles][i % kTiles] = Words{};
  // One stream in address order, however many strips are read, and only as far as the L2 cache.
  const uint8_t* ahead = strip + (kStrips - 1) * strip_bytes + 4096;
  const int pair_bytes = 2 * kStripColumns * code_bytes;
  for (int pair = 0; pair < pairs; ++pair, strip += pair_bytes) {
    ISOBIT_UNROLL
    for (int i = 0; i < kStrips; ++i, ahead += pair_bytes) __builtin_prefetch(ahead, 0, 1);
    Words columns[kTiles];
    ISOBIT_UNROLL
    for (int tile = 0; tile < kTiles; ++tile) {
      const uint8_t* from =
          strip + tile / kPanelTiles * strip_bytes + tile % kPanelTiles * 2 * kLanes * code_bytes;
      columns[tile] = narrow ? load_signed_byte_pairs(from) : load<Words>(from);
    }
    ISOBIT_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Words word = broadcast_word(rows + row * depth + 2 * pair);
      ISOBIT_UNROLL
      for (int tile = 0; tile < kTiles; ++tile) {
        sums[row][tile] = add_dot_pairs(sums[row][tile], columns[tile], word);
        pin(sums[row][tile]);
      }
    }
  }
  ISOBIT_UNROLL
  for (int i = 0; i < kTiles * kRows; ++i) {
    take(i / kTiles, first + i % kTiles * kLanes, to_floats(sums[i / kTiles][i % kTiles]));
  }
}

// No lane is NaN.
ISOBIT_INLINE float largest_lane(Floats x) {
  return float_from_bits(reduce_lanes(Words(x.lanes), [](Words a, Words b) ISOBIT_INLINE_LAMBDA {
    return Words(at_least(FloatLanes(a), FloatLanes(b)).lanes);
  }));
}

// Adds up a float for each key, in the order that the numerics fix whatever the width of a vector.
class KeySums {
 public:
  // The keys of one tile of the next strip.
  ISOBIT_INLINE void add(int tile, Floats x) {
    for (int part = 0; part < kLanes / kPartLanes; ++part) {
      parts_[tile % kParts] +=
          load<Part>(reinterpret_cast<const float*>(&x.lanes) + part * kPartLanes);
    }
  }

  ISOBIT_INLINE float total() const {
    float lanes[kKeyLanes];
    __builtin_memcpy(lanes, parts_, sizeof lanes);
    return sum_key_lanes(lanes);
  }

 private:
  static constexpr int kPartLanes = kLanes < kKeyLanes ? kLanes : kKeyLanes;
  static constexpr int kParts = kKeyLanes / kPartLanes;
  using Part = float __attribute__((vector_size(4 * kPartLanes)));

  Part parts_[kParts] = {};
};

// Turns `keys` scores, of which [begin, end) are visible, into weight codes.
template <bool kMasked>
ISOBIT_INLINE Partial weigh(float* scores, const float* value_scales, int keys, int begin, int end,
                            float query_scale, int16_t* codes) {
  const auto visible = [&](int key, Floats x, float otherwise) ISOBIT_INLINE_LAMBDA {
    if constexpr (!kMasked) return x;
    const Ints index = lane_numbers() + key;
    return select((index >= begin) & (index < end), x, Floats(otherwise));
  };
  Floats top(-infinity());
  for (int key = 0; key < keys; key += kLanes) {
    top = at_least(visible(key, load_floats(scores + key), -infinity()), top);
  }
  const float exponent = tile_exponent(largest_lane(top), query_scale);

  KeySums den;
  KeySums weight_sum;
  Floats heaviest(0.0f);
  for (int strip = 0; strip < keys; strip += kStripColumns) {
    ISOBIT_UNROLL
    for (int tile = 0; tile < kPanelTiles; ++tile) {
      const int key = strip + tile * kLanes;
      const Floats e =
          power_of_two(fused(load_floats(scores + key), Floats(query_scale), Floats(-exponent)));
      const Floats weight = visible(key, e * load_floats(value_scales + key), 0);
      den.add(tile, visible(key, e, 0));
      weight_sum.add(tile, weight);
      heaviest = at_least(weight, heaviest);
      store(scores + key, weight);
    }
  }
  const TileResult tile =
      tile_result(exponent, den.total(), largest_lane(heaviest), weight_sum.total());

  const auto rounded = [&](int key) ISOBIT_INLINE_LAMBDA {
    return Words(
        weight_code_with_rounder(load_floats(scores + key), Floats(tile.inverse_unit)).lanes);
  };
  static_assert(kBlockColumns % (2 * kLanes) == 0);
  for (int key = 0; key < keys; key += 2 * kLanes) {
    const Words pairs = low_halves(rounded(key), rounded(key + kLanes));
    __builtin_memcpy(codes + key, &pairs, sizeof pairs);
  }
  return tile.partial;
}

ISOBIT_INLINE void fold_numerators(float* running, Floats added, FoldFactors factors) {
  store(running,
        fused(added, Floats(factors.added), load_floats(running) * Floats(factors.running)));
}

// Folds the tile that starts at `first_key` into the spans of queries [first, first + kQueries).
template <int kQueries>
[[gnu::noinline]] void fold_tile(const KvHistory& history, int first_key, int first,
                                 AttendScratch& scratch) {
  const int size = history.head_size;
  const int padded = round_up(size, kStripColumns);
  const KvTile tile = history.tile_of(first_key);
  QueryState* states = scratch.states + first;
  const int keys =
      round_up(smaller(kTileKeys, states[kQueries - 1].end - first_key), kBlockColumns);

  for (int key = 0; key < keys; key += kBlockColumns) {
    multiply_strips<kQueries, kBlockPanels>(
        scratch.query_codes + first * size, tile.keys, history.narrow.keys, size, key, size / 2,
        [&](int query, int at, Floats dots) ISOBIT_INLINE_LAMBDA {
          store(scratch.scores[query] + at, dots * load_floats(tile.key_scales + at));
        });
  }
#pragma GCC unroll 1
  for (int query = 0; query < kQueries; ++query) {
    QueryState& state = states[query];
    const int begin = state.begin - first_key;
    const int end = state.end - first_key;
    float* scores = scratch.scores[query];
    int16_t* codes = scratch.weight_codes[query];
    Partial partial = empty_partial();
    if (begin <= 0 && end >= keys) {
      partial = weigh<false>(scores, tile.value_scales, keys, begin, end, state.scale, codes);
    } else if (begin < keys && end > 0) {
      partial = weigh<true>(scores, tile.value_scales, keys, begin, end, state.scale, codes);
    } else {
      __builtin_memset(codes, 0, sizeof scratch.weight_codes[query]);
    }
    state.factors = fold(state.span, partial);
  }
  for (int element = 0; element < size; element += kBlockColumns) {
    const int strips = smaller(kBlockPanels, (padded - element) / kStripColumns);
    with_constant<kBlockPanels>(strips, [&](auto block) ISOBIT_INLINE_LAMBDA {
      multiply_strips<kQueries, block.value>(
          scratch.weight_codes[0], tile.values, history.narrow.values, kTileKeys, element, keys / 2,
          [&](int query, int at, Floats dots) ISOBIT_INLINE_LAMBDA {
            fold_numerators(scratch.span + (first + query) * padded + at, dots,
                            states[query].factors);
          });
    });
  }
}

// Of a query, within the task's input and its output.
ISOBIT_INLINE size_t query_offset(const AttendTask& task, int query) {
  return static_cast<size_t>(query / task.heads) * task.row_width +
         query % task.heads * task.history.head_size;
}

inline void quantize_queries(const AttendTask& task, AttendScratch& scratch) {
  const int size = task.history.head_size;
  for (int query = 0; query < task.query_count(); ++query) {
    const float scale = quantize_by_norm(task.queries + query_offset(task, query), size,
                                         scratch.query_codes + query * size);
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
  for (int key = begin; key < end; key += kTileKeys) {
    for (int first = 0; first < queries; first += kBlockQueries) {
      const int count = smaller(kBlockQueries, queries - first);
      if (scratch.states[first + count - 1].end <= key) continue;
      with_constant<kBlockQueries>(
          count, [&](auto block) { fold_tile<block.value>(task.history, key, first, scratch); });
    }
  }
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
