// Attention for runs of rows. A workgroup takes kQueries queries of one key head through all their
// tiles, or through one span if fold_attention.comp is to fold those.
//
// The includer defines the products, which keep the span's numerators in registers.
#ifndef ATTEND_BY_BLOCKS_GLSL
#define ATTEND_BY_BLOCKS_GLSL

#include "kv_tiles.glsl"

layout(constant_id = 3) const int kQueries = 32;
const int kQueryLanes = kKeyLanes;

// After the softmax's rows come the queries' codes, and then each query's two fold factors.
const int kQueryPlaneVectors = kSize / kVectorBytes;
const int kQueryVectors = 2 * kQueryPlaneVectors + 1;
const int kMoreVectors = kQueries * kQueryVectors + 2 * kQueries / 4;
#include "tile_softmax.glsl"

const int kQueriesAt = kMoreVectorsAt;
const int kRunningFactorsAt = kQueriesAt + kQueries * kQueryVectors;
const int kAddedFactorsAt = kRunningFactorsAt + kQueries / 4;

// These two may start the loads that the next product needs.
void expect_keys(Address tile);
void expect_values(Address tile);
// Into the softmax's rows.
void multiply_keys(Address tile);
// Of the first `keys` at least. Unless it is to be `careful`, the fold meets no subnormal.
void multiply_values(Address tile, int keys, bool careful);
void clear_numerators();
// Into the softmax's rows.
void store_numerators(int piece);

// Matrices need every shared variable to be whole vectors.
shared int marks[4];
#define first_key marks[0]
#define careful_tile marks[1]

// The invocation's own query.
bool is_real;
int own_row;
int own_head;
Partial span;
Partial all;
int grain;  // its span's numerators are multiples of 2 to this power

void start_span() {
  span = empty_partial();
  grain = 0;
  clear_numerators();
}

// Whether a numerator, or a step towards one, may be subnormal after this fold.
bool follow_grain(FoldFactors factors) {
  const uint running = bits_of(factors.running);
  const uint added = bits_of(factors.added);
  grain = running == 0u ? 0 : grain + int(running >> 23) - 127;
  if (added != 0u) grain = min(grain, int(added >> 23) - 127 - 23);
  return grain < -126;
}

// Between spans, the output holds the numerators so far.
void finish_span(int index, bool is_first, bool is_last) {
  const FoldFactors factors = fold(all, span);
  const float inverse_den = is_last ? divided(1.0, is_real ? all.den : 1.0) : 0.0;
  const Address sum = sum_address(own_row * args.row_spans + index, own_head);
  const Address result = row_at(args.result.floats, own_row * args.heads + own_head, args.size);
  if (args.row_spans > 0 && is_real && own_query_lane() == 0) store_partial(sum, span);
  [[dont_unroll]] for (int piece = 0; piece < kPieces; ++piece) {
    store_numerators(piece);
    barrier();
    [[dont_unroll]] for (int four = own_query_lane(); four < kPieceSize / 4; four += kKeyLanes) {
      const int at = piece * kPieceSize + 4 * four;
      if (!is_real || at >= args.size) break;
      const vec4 added = float_from_bits(room_vector(own_query() * kRowVectors + four));
      if (args.row_spans > 0) {
        Float4s(sum).at[1 + at / 4] = added;
        continue;
      }
      vec4 num = vec4(0);
      if (!is_first) {
        [[unroll]] for (int i = 0; i < 4; ++i) {
          if (at + i < args.size) num[i] = Floats(result).at[at + i];
        }
      }
      num = fold_numerators(num, added, factors);
      store_four(result, at, args.size, is_last ? attention_output(num, inverse_den) : num);
    }
    barrier();
  }
}

float read_query() {
  const int index = own_row * args.heads + own_head;
  ReadWord4s codes = ReadWord4s(row_at(args.query_codes, index, kSize / 2));
  if (own_query() < kQueries) {
    [[unroll]] for (int first = 0; first < 2 * kQueryPlaneVectors; first += kKeyLanes) {
      const int at = first + own_query_lane();
      if (at < 2 * kQueryPlaneVectors)
        set_room_vector(kQueriesAt + own_query() * kQueryVectors + at, codes.at[at]);
    }
  }
  return ReadFloats(args.query_scales).at[index];
}

void main() {
  // Later rows see more keys, so they start first.
  const int block_index = header_of(args.rows).blocks - 1 - int(gl_WorkGroupID.y);
  if (block_index < 0) return;
  const RowBlock block = row_block(args.rows, block_index);
  const int sharing = args.sharing;
  const int key_head = int(gl_WorkGroupID.x) % args.cache.heads;
  const int first_query = (args.parts - 1 - int(gl_WorkGroupID.x) / args.cache.heads) * kQueries;
  const int last_query = min(first_query + kQueries, block.count * sharing) - 1;
  if (last_query < first_query) return;
  const int query = min(first_query + own_query(), last_query);
  is_real = first_query + own_query() <= last_query;
  own_row = block.first + query / sharing;
  own_head = key_head * sharing + query % sharing;
  const RowInfo info = row_info(args.rows, own_row);
  const int begin = first_visible_key(info);
  const int end = info.last_key + 1;
  const int last_key = row_info(args.rows, block.first + last_query / sharing).last_key;
  const int first_span = int(gl_WorkGroupID.z);
  if (first_span * kSpanKeys > last_key) return;

  if (own_index() == 0) {
    first_key = begin;
    careful_tile = -1;
  }
  const float scale = read_query();
  barrier();
  if (args.window > 0 && own_query_lane() == 0) atomicMin(first_key, begin);
  barrier();
  const int first_tile = max(subgroupBroadcastFirst(first_key), first_span * kSpanKeys) / kTileKeys;
  const int last_tile =
      (args.row_spans > 0 ? min(last_key, (first_span + 1) * kSpanKeys - 1) : last_key) / kTileKeys;
  if (first_tile > last_tile) return;

  const int kSpanTiles = kSpanKeys / kTileKeys;
  const int pages_at = page_table_at(row_info(args.rows, block.first));
  Address tile = tile_address(word_at(args.rows, pages_at + first_tile), key_head);
  expect_keys(tile);
  all = starting_partial(own_head);
  start_span();
  [[dont_unroll]] for (int index = first_tile; index <= last_tile; ++index) {
    const int start = index * kTileKeys;
    const int next_page = word_at(args.rows, pages_at + min(index + 1, last_tile));
    const float tile_scale = ReadFloats(tile).at[own_index()];
    multiply_keys(tile);
    expect_values(tile);
    set_own_tile_scale(tile_scale);
    barrier();

    const bool all_have_rows = kQueries * kQueryLanes == kThreads;
    const bool has_row = all_have_rows || own_query() < kQueries;
    if (all_have_rows || joins_lanes(has_row, kQueryLanes)) {
      const FoldFactors factors = fold(span, weigh_keys(has_row, begin - start, end - start, scale));
      if (has_row && own_query_lane() == 0) {
        set_room_word(kRunningFactorsAt, own_query(), bits_of(factors.running));
        set_room_word(kAddedFactorsAt, own_query(), bits_of(factors.added));
        if (follow_grain(factors)) careful_tile = index;
      }
    }
    barrier();

    const bool keeps_subnormals = kFmaKeepsSubnormals && kSumsKeepSubnormals;
    multiply_values(tile, last_key + 1 - start,
                    !kFmaIsFused || keeps_subnormals || subgroupAny(careful_tile == index));
    tile = tile_address(next_page, key_head);
    expect_keys(tile);
    barrier();
    if (index == last_tile || (index + 1) % kSpanTiles == 0) {
      finish_span(index / kSpanTiles, index / kSpanTiles == first_tile / kSpanTiles,
                  index == last_tile);
      start_span();
    }
  }
}

#endif
