#version 460
#extension GL_GOOGLE_include_directive : require
// attend_by_blocks.glsl with packed dot products. An invocation multiplies a few queries by every
// 32nd line of a piece.

#include "attend_by_blocks.glsl"

const int kLineLanes = 32;
const int kOwnQueries = kQueries / (kThreads / kLineLanes);

vec4 numerators[kPieces][kOwnQueries];
ivec4 products[kOwnQueries];

int first_own_line() { return own_index() & kLineLanes - 1; }
int first_own_query() { return over(own_index(), kLineLanes) * kOwnQueries; }

// Sets `products`, for `slots` slots of `used` lines from `start`, whose planes have `lines`. The
// queries' rows in the room start at `rows_at`, and are `row_vectors` apart.
void multiply(Address start, int lines, int used, int planes, int slots, int rows_at,
              int row_vectors, int high_at) {
  const int kOwnLines = 4;
  ivec3 sums[kOwnQueries][kOwnLines];
  [[unroll]] for (int i = 0; i < kOwnQueries * kOwnLines; ++i)
    sums[i / kOwnLines][i % kOwnLines] = ivec3(0);
  [[dont_unroll]] for (int step = 0; step < slots / kVectorBytes; ++step) {
    const int first = step * planes * lines + first_own_line();
    ReadWord4s own = ReadWord4s(start + uint(first * kVectorBytes));
    uvec4 codes[kOwnLines][2];
    [[unroll]] for (int line = 0; line < used / kLineLanes; ++line) {
      [[unroll]] for (int plane = 0; plane < planes; ++plane)
        codes[line][plane] = own.at[plane * lines + kLineLanes * line];
    }
    [[unroll]] for (int query = 0; query < kOwnQueries; ++query) {
      const int at = rows_at + (first_own_query() + query) * row_vectors + step;
      const uvec4 low = room[at];
      const uvec4 high = room[at + high_at];
      [[unroll]] for (int line = 0; line < used / kLineLanes; ++line)
        add_products(sums[query][line], low, high, codes[line][0], codes[line][1], planes);
    }
  }
  [[unroll]] for (int i = 0; i < kOwnQueries * kOwnLines; ++i)
    products[i / kOwnLines][i % kOwnLines] = total_of(sums[i / kOwnLines][i % kOwnLines]);
}

void store_lines(int query, uvec4 words) {
  [[unroll]] for (int line = 0; line < 4; ++line) {
    set_room_word((first_own_query() + query) * kRowVectors + line * kLineLanes / 4,
                  first_own_line(), words[line]);
  }
}

void expect_keys(Address tile) {}
void expect_values(Address tile) {}

void multiply_keys(Address tile) {
  multiply(tile + kKeysAt, kTileKeys, kTileKeys, kKeyPlanes, kSize, kQueriesAt, kQueryVectors,
           kQueryPlaneVectors);
  [[unroll]] for (int query = 0; query < kOwnQueries; ++query)
    store_lines(query, uvec4(products[query]));
}

float own_factor(int factors_at, int query) {
  const int index = first_own_query() + query;
  return float_from_bits(room[factors_at + (index >> 2)][index & 3]);
}

void multiply_values(Address tile, int keys, bool careful) {
  const int slots = min(keys + kChunkSlots - 1 & -kChunkSlots, kTileKeys);
  [[unroll]] for (int piece = 0; piece < kPieces; ++piece) {
    multiply(tile + uint(kValuesAt + piece * kPieceSize * kVectorBytes), kSize, kPieceSize,
             kValuePlanes, slots, 0, kRowVectors, kWeightPlaneVectors);
    [[unroll]] for (int query = 0; query < kOwnQueries; ++query) {
      const FoldFactors factors =
          FoldFactors(own_factor(kRunningFactorsAt, query), own_factor(kAddedFactorsAt, query));
      const vec4 before = numerators[piece][query];
      const vec4 added = to_float(products[query]);
      numerators[piece][query] =
          careful ? fold_numerators(before, added, factors)
                  : fused_normal(added, vec4(factors.added),
                                 times_normal(before, vec4(factors.running)));
    }
  }
}

void clear_numerators() {
  [[unroll]] for (int i = 0; i < kPieces * kOwnQueries; ++i)
    numerators[i / kOwnQueries][i % kOwnQueries] = vec4(0);
}

void store_numerators(int piece) {
  [[unroll]] for (int i = 0; i < kPieces * kOwnQueries; ++i) {
    if (i / kOwnQueries == piece)
      store_lines(i % kOwnQueries, bits_of(numerators[i / kOwnQueries][i % kOwnQueries]));
  }
}
