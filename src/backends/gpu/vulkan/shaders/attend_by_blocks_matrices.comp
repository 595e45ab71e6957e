#version 460
#extension GL_GOOGLE_include_directive : require
// attend_by_blocks.glsl with cooperative matrices. A subgroup multiplies every query by one strip
// of a piece's lines. No other needs those, so they go from the cache straight into registers.

#define FIRST_MATRIX_CONSTANT 4
#include "matrices.glsl"

// A matrix may be only 8 bytes deep.
#define SHARED_UNIT_WORDS 2
#define SharedUnit uvec2
#include "attend_by_blocks.glsl"

const int kUnitBytes = 4 * kUnitWords;
const int kVectorUnits = 4 / kUnitWords;
const int kRowUnits = kRowVectors * kVectorUnits;
const int kBands = kQueries / kMatrixRows;

ColumnBytes strip[kTileKeys / kMatrixDepth][2];
Sums numerators[kPieces][kBands];  // the bits of floats

int first_own_line() { return own_index() / kSubgroupSize * kMatrixColumns; }
bool has_strip(int lines) {
  return kThreads / kSubgroupSize * kMatrixColumns <= lines || first_own_line() < lines;
}

// Only a CPU has matrices so shallow, and it would take minutes to compile every step.
#define FOR_EACH_STEP(slots, statement)                                                \
  if (kMatrixDepth < 16) {                                                             \
    [[dont_unroll]] for (int step = 0; step < slots / kMatrixDepth; ++step) statement; \
  } else {                                                                             \
    [[unroll]] for (int step = 0; step < slots / kMatrixDepth; ++step) statement;      \
  }

void read_step(ReadWord2s own, int step, int lines, int planes) {
  const int slot = step * kMatrixDepth;
  [[unroll]] for (int plane = 0; plane < planes; ++plane) {
    const int at = (slot / kChunkSlots * planes + plane) * lines * kChunkSlots + slot % kChunkSlots;
    LOAD_COLUMNS(strip[step][plane], own.at, at / kUnitBytes, kChunkSlots / kUnitBytes);
  }
}

// `slots` slots of the subgroup's lines from `start`, whose planes have `lines`.
void read_strip(Address start, int lines, int planes, int slots) {
  ReadWord2s own = ReadWord2s(start + uint(first_own_line() * kChunkSlots));
  FOR_EACH_STEP(slots, read_step(own, step, lines, planes))
}

void read_keys(Address tile, int piece) {
  read_strip(tile + uint(key_chunk_at(piece * kPieceChunks, 0)), kTileKeys, kKeyPlanes, kPieceSize);
}

void read_values(Address tile, int piece) {
  read_strip(tile + uint(kValuesAt + piece * kPieceSize * kChunkSlots), kSize, kValuePlanes,
             kTileKeys);
}

void multiply_step(inout Sums low, inout Sums middle, inout Sums high, int step, int planes,
                   int rows_at, int row_vectors, int high_at) {
  const int at = rows_at * kVectorUnits + step * kMatrixDepth / kUnitBytes;
  RowBytes lows;
  RowBytes highs;
  LOAD_ROWS(lows, room, at, row_vectors * kVectorUnits);
  LOAD_ROWS(highs, room, at + high_at * kVectorUnits, row_vectors * kVectorUnits);
  middle = coopMatMulAdd(highs, strip[step][0], middle);
  low = coopMatMulAdd(lows, strip[step][0], low);
  if (planes == 1) return;
  high = coopMatMulAdd(highs, strip[step][1], high);
  middle = coopMatMulAdd(lows, strip[step][1], middle);
}

// Of the strip and the rows in the room that start at vector `rows_at`, added to `low`.
Sums multiply(Sums low, int planes, int slots, int rows_at, int row_vectors, int high_at) {
  Sums middle = Sums(0);
  Sums high = Sums(0);
  FOR_EACH_STEP(slots, multiply_step(low, middle, high, step, planes, rows_at, row_vectors, high_at))
  [[unroll]] for (int i = 0; i < low.length(); ++i)
    low[i] = total_of(ivec3(low[i], middle[i], high[i]));
  return low;
}

void store_band(int band, Sums words) {
  coopMatStore(words, room, band * kMatrixRows * kRowUnits + first_own_line() / kUnitWords,
               kRowUnits, gl_CooperativeMatrixLayoutRowMajor);
}

void expect_keys(Address tile) {
  if (has_strip(kTileKeys)) read_keys(tile, 0);
}

void expect_values(Address tile) {
  if (has_strip(kPieceSize)) read_values(tile, 0);
}

void multiply_keys(Address tile) {
  if (!has_strip(kTileKeys)) return;
  Sums dots[kBands];
  [[unroll]] for (int piece = 0; piece < kPieces; ++piece) {
    if (piece > 0) read_keys(tile, piece);
    [[unroll]] for (int band = 0; band < kBands; ++band) {
      const int at = band * kMatrixRows * kQueryVectors + piece * kPieceSize / kVectorBytes;
      if (piece == 0) dots[band] = Sums(0);
      dots[band] = multiply(dots[band], kKeyPlanes, kPieceSize, kQueriesAt + at, kQueryVectors,
                            kQueryPlaneVectors);
      if (piece == kPieces - 1) store_band(band, dots[band]);
    }
  }
}

Sums folded(Sums numerators, Sums products, int band, bool careful) {
  Sums running;
  Sums added;
  LOAD_ROW_WORDS(running, room, kRunningFactorsAt * kVectorUnits + band * kMatrixRows / kUnitWords);
  LOAD_ROW_WORDS(added, room, kAddedFactorsAt * kVectorUnits + band * kMatrixRows / kUnitWords);
#define FOLD_EACH(fma, product)                                                             \
  [[unroll]] for (int i = 0; i < products.length(); ++i) {                                  \
    const float kept = product(intBitsToFloat(numerators[i]), intBitsToFloat(running[i]));  \
    numerators[i] = floatBitsToInt(fma(to_float(products[i]), intBitsToFloat(added[i]), kept)); \
  }
  if (careful) {
    FOLD_EACH(fused, times)
  } else {
    FOLD_EACH(fused_normal, times_normal)
  }
  return numerators;
}

void multiply_values(Address tile, int keys, bool careful) {
  if (!has_strip(kPieceSize)) return;
  [[unroll]] for (int piece = 0; piece < kPieces; ++piece) {
    if (piece > 0) read_values(tile, piece);
    [[unroll]] for (int band = 0; band < kBands; ++band) {
      const Sums products = multiply(Sums(0), kValuePlanes, kTileKeys,
                                     band * kMatrixRows * kRowVectors, kRowVectors,
                                     kWeightPlaneVectors);
      numerators[piece][band] = folded(numerators[piece][band], products, band, careful);
    }
  }
}

void clear_numerators() {
  [[unroll]] for (int i = 0; i < kPieces * kBands; ++i) numerators[i / kBands][i % kBands] = Sums(0);
}

void store_numerators(int piece) {
  if (!has_strip(kPieceSize)) return;
  [[unroll]] for (int i = 0; i < kPieces * kBands; ++i) {
    if (i / kBands == piece) store_band(i % kBands, numerators[i / kBands][i % kBands]);
  }
}
