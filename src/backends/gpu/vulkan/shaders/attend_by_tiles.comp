#version 460
#extension GL_GOOGLE_include_directive : require
// Attention for decoding. A workgroup prepares some queries of one key head, and any new key and
// value. It takes a shallow row whole. Otherwise it sums tiles, which fold_attention.comp folds.
//
// Two neighbouring invocations share a line, and have half of each chunk.

#include "head_codes.glsl"

const int kQueries = kMostQueries;
const int kQueryLanes = kSubgroupSize < 8 ? 8 : kSubgroupSize > 32 ? 32 : kSubgroupSize;
const int kMoreVectors = 0;
#include "tile_softmax.glsl"

// Of a row that is taken whole.
shared vec4 numerators[kQueries][kSize / 4];
shared Partial spans[kQueries];
shared FoldFactors tile_factors[kQueries];

int key_head;
int first_head;
int queries;  // any new key and value follow them in head_codes

uvec4 keys[kPieceChunks][2];
uvec4 values[kTileChunks][2];

int own_line() { return own_index() >> 1; }
int own_half() { return own_index() & 1; }
bool takes_whole_rows() { return args.item_groups == 0; }
bool stores() { return args.jobs[kValueJob].heads > 0; }

// Chunks of keys from `end` on are not read.
void read_keys(Address tile, int piece, int end) {
  ReadWord4s own = ReadWord4s(tile + uint(key_slab_at(2 * piece * kPieceChunks + own_half(), 0) +
                                          own_line() * kVectorBytes));
  const bool needed = (own_line() & -kChunkSlots) < end;
  [[unroll]] for (int chunk = 0; chunk < kPieceChunks; ++chunk) {
    [[unroll]] for (int plane = 0; plane < kKeyPlanes; ++plane) {
      const int at = (key_slab_at(2 * chunk, plane) - kKeysAt) / kVectorBytes;
      keys[chunk][plane] = needed ? own.at[at] : uvec4(0);
    }
  }
}

void read_values(Address tile, int piece, int end) {
  const int line = min(piece * kPieceSize + own_line(), kSize - 1);
  ReadWord4s own = ReadWord4s(tile + uint(value_slab_at(own_half(), 0) + line * kVectorBytes));
  [[unroll]] for (int chunk = 0; chunk < kTileChunks; ++chunk) {
    [[unroll]] for (int plane = 0; plane < kValuePlanes; ++plane) {
      const int at = (value_slab_at(2 * chunk, plane) - kValuesAt) / kVectorBytes;
      values[chunk][plane] = chunk * kChunkSlots < end ? own.at[at] : uvec4(0);
    }
  }
}

void prepare_heads(int row, int source) {
  const int count = queries + (stores() ? 2 : 0);
  [[dont_unroll]] for (int first = 0; first < count; first += kHeadsAtOnce) {
    const int place = first + own_head();
    const bool real = place < count;
    const int job = real && place >= queries ? place - queries : kQueryJob;
    if (joins_lanes(real, kHeadLanes)) {
      read_head(job, row, job == kQueryJob ? first_head + min(place, queries - 1) : key_head, source,
                real);
      quantize_head(job, place, real);
    }
  }
  barrier();
}

// The sum of the line's halves.
int line_total(ivec3 even, ivec3 odd) {
  const int own = total_of(even + odd);
  return own + subgroupShuffleXor(own, 1);
}

// The cache does not yet have the key at `new_slot`, if that is not negative.
void multiply_keys(Address tile, int end, int new_slot) {
  [[dont_unroll]] for (int piece = 0; piece < kPieces; ++piece) {
    if (piece > 0) read_keys(tile, piece, end);
    const int first = 2 * piece * kPieceChunks + own_half();
    if (own_line() == new_slot) {
      [[unroll]] for (int chunk = 0; chunk < kPieceChunks; ++chunk) {
        [[unroll]] for (int plane = 0; plane < kKeyPlanes; ++plane)
          keys[chunk][plane] = head_codes[queries][plane * kPlaneVectors + first + 2 * chunk];
      }
    }
    if (subgroupAll((own_line() & -kChunkSlots) >= end)) continue;
    [[dont_unroll]] for (int query = 0; query < queries; ++query) {
      ivec3 sums[2] = {ivec3(0), ivec3(0)};
      [[unroll]] for (int chunk = 0; chunk < kPieceChunks; ++chunk) {
        const int at = first + 2 * chunk;
        add_products(sums[chunk & 1], head_codes[query][at], head_codes[query][kPlaneVectors + at],
                     keys[chunk][0], keys[chunk][1], kKeyPlanes);
      }
      const uint total = uint(line_total(sums[0], sums[1]));
      const int at = query * kRowVectors + (own_line() >> 2);
      if (own_half() == 0)
        room[at][own_line() & 3] = piece > 0 ? room[at][own_line() & 3] + total : total;
    }
  }
}

void insert_new_value(int element, int slot) {
  const int word = over(element, 4 * kHeadLanes) * kHeadLanes + (element & kHeadLanes - 1);
  const int shift = 8 * (over(element, kHeadLanes) & 3);
  const uint in_word = (slot >> 4 & 1) == own_half() ? 0xffu << 8 * (slot & 3) : 0u;
  const uvec4 mask = uvec4(equal(ivec4(slot >> 2 & 3), ivec4(0, 1, 2, 3))) * in_word;
  [[unroll]] for (int plane = 0; plane < kValuePlanes; ++plane) {
    const uint bytes = (code_word(queries + 1, plane, word) >> shift & 0xffu) * 0x01010101u;
    [[unroll]] for (int chunk = 0; chunk < kTileChunks; ++chunk) {
      if (over(slot, kChunkSlots) == chunk)
        values[chunk][plane] = values[chunk][plane] & ~mask | bytes & mask;
    }
  }
}

void add_numerator(int query, int element, float num, int item, bool is_first) {
  if (!takes_whole_rows()) {
    Floats(sum_address(item, first_head + query)).at[4 + element] = num;
    return;
  }
  // Leaving out the first fma's +0 changes only the sign of a zero.
  const FoldFactors factors = tile_factors[query];
  numerators[query][element >> 2][element & 3] =
      is_first ? times(num, factors.added)
               : fused(num, factors.added,
                       times(numerators[query][element >> 2][element & 3], factors.running));
}

void multiply_values(Address tile, int end, int new_slot, int item, bool is_first) {
  [[dont_unroll]] for (int piece = 0; piece < kPieces; ++piece) {
    if (piece > 0) read_values(tile, piece, end);
    const bool has_line = 2 * kPieceSize == kThreads || own_line() < kPieceSize;
    if (2 * kPieceSize < kThreads && !subgroupAny(has_line)) break;
    const int element = piece * kPieceSize + (has_line ? own_line() : 0);
    if (new_slot >= 0) insert_new_value(element, new_slot);
    [[dont_unroll]] for (int query = 0; query < queries; ++query) {
      ivec3 sums[2] = {ivec3(0), ivec3(0)};
      [[unroll]] for (int chunk = 0; chunk < kTileChunks; ++chunk) {
        const int at = query * kRowVectors + 2 * chunk + own_half();
        add_products(sums[chunk & 1], room[at], room[kWeightPlaneVectors + at], values[chunk][0],
                     values[chunk][1], kValuePlanes);
      }
      const float num = to_float(line_total(sums[0], sums[1]));
      if (own_half() == 0 && has_line) add_numerator(query, element, num, item, is_first);
    }
  }
}

void weigh_tile(int begin, int end, int item, bool is_first) {
  const int query = own_query();
  const bool real = query < queries;
  if (!joins_lanes(real, kQueryLanes)) return;
  const Partial tile = weigh_keys(real, begin, end, head_scales[real ? query : 0]);
  if (!real || own_query_lane() != 0) return;
  if (takes_whole_rows()) {
    Partial span = is_first ? empty_partial() : spans[query];
    tile_factors[query] = fold(span, tile);
    spans[query] = span;
  } else {
    store_partial(sum_address(item, first_head + query), tile);
  }
}

void finish_row(int row) {
  [[dont_unroll]] for (int first = 0; first < queries * kSize / 4; first += kThreads) {
    const int index = first + own_index();
    const bool real = index < queries * kSize / 4;
    if (!joins_lanes(real, kKeyLanes)) break;
    const int query = real ? over(index, kSize / 4) : 0;
    const int four = int(uint(index) % uint(kSize / 4));
    Partial all = spans[query];
    vec4 num = numerators[query][four];
    if (args.sinks != 0) {
      all = starting_partial(first_head + query);
      num = times(num, vec4(fold(all, spans[query]).added));
    }
    write_attended(row, first_head + query, 4 * four, num, all.den, real);
  }
}

void main() {
  const int part = int(gl_WorkGroupID.y);
  key_head = int(gl_WorkGroupID.x);
  first_head = key_head * args.sharing + part * args.part_queries;
  queries = min(args.part_queries, args.sharing - part * args.part_queries);

  // A step of the loop is a tile of the workgroup's row, or else an item.
  const int own = int(gl_WorkGroupID.z);
  const RowSetHeader header = header_of(args.rows);
  int row = takes_whole_rows() ? own : 0;
  RowInfo info = row_info(args.rows, row);
  if (own >= (takes_whole_rows() ? header.count : header.items)) return;
  const int first = takes_whole_rows() ? over(first_visible_key(info), kTileKeys) : own;
  const int last = takes_whole_rows() ? over(info.last_key, kTileKeys) : header.items - 1;
  int prepared_row = -1;
  [[dont_unroll]] for (int step = first; step <= last; step += max(args.item_groups, 1)) {
    TileItem item = TileItem(own, step);
    if (!takes_whole_rows()) {
      // A deep row's items follow each other, so most need no reading.
      item = TileItem(row, step - info.first_item);
      if (info.first_item < 0 || uint(item.tile) > uint(over(info.last_key, kTileKeys))) {
        item = tile_item(args.rows, step);
        row = item.row;
        info = row_info(args.rows, row);
      }
    }
    const int begin = first_visible_key(info) - item.tile * kTileKeys;
    const int end = info.last_key + 1 - item.tile * kTileKeys;
    if (begin >= kTileKeys) continue;
    const Address tile =
        tile_address(word_at(args.rows, page_table_at(info) + item.tile), key_head);
    float scale = ReadFloats(tile).at[own_index()];
    read_keys(tile, 0, end);
    if (item.row != prepared_row) prepare_heads(item.row, info.source);
    prepared_row = item.row;
    read_values(tile, 0, end);

    const int new_slot = stores() && end <= kTileKeys ? slot_of_key(end - 1) : -1;
    if ((own_index() & kTileKeys - 1) == new_slot)
      scale = stored_scale(queries, over(own_index(), kTileKeys));
    set_own_tile_scale(scale);
    multiply_keys(tile, end, new_slot);
    barrier();
    weigh_tile(begin, end, step, step == first);
    // The last invocations have no softmax to do.
    if (new_slot >= 0 && part == 0)
      store_key_and_value(tile, end - 1, queries, kThreads - 1 - own_index(), kThreads);
    barrier();
    multiply_values(tile, end, new_slot, step, step == first);
    barrier();
  }
  if (takes_whole_rows()) finish_row(own);
}
