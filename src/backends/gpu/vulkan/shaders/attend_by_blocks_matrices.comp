#version 460
#extension GL_GOOGLE_include_directive : require
// attend_by_blocks.glsl with cooperative matrices. A subgroup multiplies every query by one strip
// of a piece's lines. No other needs those, so they wait in its registers while it does other work.
// They then pass through shared memory, since NVIDIA's driver would load a matrix from the cache
// byte by byte.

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

// A chunk of a line is its low bytes and its high bytes, and a vector spreads lines over the banks.
const int kStagedLineUnits = (2 * kChunkSlots + kVectorBytes) / kUnitBytes;
shared SharedUnit staged[kTileKeys * kStagedLineUnits];

const int kOwnSlabs = 2 * kMatrixColumns / kSubgroupSize;  // of a chunk's plane
uvec4 waiting[kTileChunks][2][kOwnSlabs];
Sums sums[kBands][3];  // as add_products has them
Sums numerators[kPieces][kBands];  // the bits of floats

int first_own_line() { return over(own_index(), kSubgroupSize) * kMatrixColumns; }
bool has_strip(int lines) {
  return kThreads / kSubgroupSize * kMatrixColumns <= lines || subgroupAny(first_own_line() < lines);
}

// Of a chunk's two slabs of the strip's lines, those of the invocation.
int own_line(int which) {
  const int index = which * kSubgroupSize + (own_index() & kSubgroupSize - 1);
  return first_own_line() + (index & kMatrixColumns - 1);
}
int own_slab(int which) {
  return over(which * kSubgroupSize + (own_index() & kSubgroupSize - 1), kMatrixColumns);
}

// `chunks` chunks of the subgroup's lines from `start`, whose planes have `lines`.
void read_strip(Address start, int lines, int planes, int chunks) {
  [[unroll]] for (int which = 0; which < kOwnSlabs; ++which) {
    ReadWord4s own = ReadWord4s(
        start + uint((own_slab(which) * planes * lines + own_line(which)) * kVectorBytes));
    [[unroll]] for (int i = 0; i < chunks * planes; ++i) {
      waiting[i / planes][i % planes][which] =
          own.at[(i / planes * 2 * planes + i % planes) * lines];
    }
  }
}

void read_keys(Address tile, int piece) {
  read_strip(tile + uint(key_slab_at(2 * piece * kPieceChunks, 0)), kTileKeys, kKeyPlanes,
             kPieceChunks);
}

void read_values(Address tile, int piece) {
  read_strip(tile + uint(kValuesAt + piece * kPieceSize * kVectorBytes), kSize, kValuePlanes,
             kTileChunks);
}

void meet_in_subgroup() {
  controlBarrier(gl_ScopeSubgroup, gl_ScopeSubgroup, gl_StorageSemanticsShared,
                 gl_SemanticsAcquireRelease);
}

void stage_chunk(int chunk, int planes) {
  [[unroll]] for (int i = 0; i < planes * kOwnSlabs; ++i) {
    const int which = i / planes;
    const int at =
        own_line(which) * kStagedLineUnits + (2 * (i % planes) + own_slab(which)) * kVectorUnits;
    staged[at] = waiting[chunk][i % planes][which].xy;
    staged[at + 1] = waiting[chunk][i % planes][which].zw;
  }
}

// Rows of codes in the room, counted in vectors.
struct CodeRows {
  int at;
  int stride;
  int high_at;
};

// From `slot` on, of the staged chunk.
void multiply_step(int chunk, int slot, int planes, CodeRows rows) {
  ColumnBytes lines[2];
  [[unroll]] for (int plane = 0; plane < planes; ++plane) {
    const int in_line = (plane * kChunkSlots + slot) / kUnitBytes;
    LOAD_COLUMNS(lines[plane], staged, first_own_line() * kStagedLineUnits + in_line,
                 kStagedLineUnits);
  }
  [[unroll]] for (int band = 0; band < kBands; ++band) {
    const int at = (rows.at + band * kMatrixRows * rows.stride) * kVectorUnits +
                   (chunk * kChunkSlots + slot) / kUnitBytes;
    RowBytes lows;
    RowBytes highs;
    LOAD_ROWS(lows, room, at, rows.stride * kVectorUnits);
    LOAD_ROWS(highs, room, at + rows.high_at * kVectorUnits, rows.stride * kVectorUnits);
    sums[band][1] = coopMatMulAdd(highs, lines[0], sums[band][1]);
    sums[band][0] = coopMatMulAdd(lows, lines[0], sums[band][0]);
    if (planes == 1) continue;
    sums[band][2] = coopMatMulAdd(highs, lines[1], sums[band][2]);
    sums[band][1] = coopMatMulAdd(lows, lines[1], sums[band][1]);
  }
}

// Lavapipe takes a subgroup's barrier for the workgroup's, so those with no strip meet too.
void multiply_chunk(int chunk, int planes, CodeRows rows, bool works) {
  if (works) stage_chunk(chunk, planes);
  meet_in_subgroup();
  if (works) {
    [[dont_unroll]] for (int slot = 0; slot < kChunkSlots; slot += kMatrixDepth) {
      multiply_step(chunk, slot, planes, rows);
      if (kMatrixDepth == kChunkSlots) break;
    }
  }
  meet_in_subgroup();
}

// Adds the products of the waiting lines to `sums`.
void multiply(int chunks, int planes, CodeRows rows, bool works) {
  // Only a CPU has matrices so shallow, and it compiles them slowly.
  if (kMatrixDepth < 16) {
    [[dont_unroll]] for (int chunk = 0; chunk < chunks; ++chunk)
      multiply_chunk(chunk, planes, rows, works);
    return;
  }
  // NVIDIA's driver does not unroll a loop that has a barrier.
  multiply_chunk(0, planes, rows, works);
  multiply_chunk(1, planes, rows, works);
  if (chunks > 2) multiply_chunk(2, planes, rows, works);
  if (chunks > 3) multiply_chunk(3, planes, rows, works);
}

void clear_sums() {
  [[unroll]] for (int i = 0; i < 3 * kBands; ++i) sums[i / 3][i % 3] = Sums(0);
}

Sums total_of_band(int band) {
  Sums total = sums[band][0];
  [[unroll]] for (int i = 0; i < total.length(); ++i)
    total[i] = total_of(ivec3(total[i], sums[band][1][i], sums[band][2][i]));
  return total;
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
  const bool works = has_strip(kTileKeys);
  clear_sums();
  for (int piece = 0; piece < kPieces; ++piece) {
    if (piece > 0 && works) read_keys(tile, piece);
    const int at = kQueriesAt + piece * kPieceSize / kVectorBytes;
    multiply(kPieceChunks, kKeyPlanes, CodeRows(at, kQueryVectors, kQueryPlaneVectors), works);
    if (kPieces == 1) break;
  }
  if (!works) return;
  [[unroll]] for (int band = 0; band < kBands; ++band) store_band(band, total_of_band(band));
}

#define FOUR_OF(matrix, i) ivec4(matrix[i], matrix[i + 1], matrix[i + 2], matrix[i + 3])
#define FLOATS_OF(matrix, i) intBitsToFloat(FOUR_OF(matrix, i))

Sums folded(Sums numerators, Sums products, int band, bool careful) {
  Sums running;
  Sums added;
  LOAD_ROW_WORDS(running, room, kRunningFactorsAt * kVectorUnits + band * kMatrixRows / kUnitWords);
  LOAD_ROW_WORDS(added, room, kAddedFactorsAt * kVectorUnits + band * kMatrixRows / kUnitWords);
  // In fours, which share the long way round subnormals.
#define FOLD_EACH(fma, product)                                                       \
  [[unroll]] for (int i = 0; i < products.length(); i += 4) {                         \
    const vec4 kept = product(FLOATS_OF(numerators, i), FLOATS_OF(running, i));       \
    const vec4 sum = fma(to_float(FOUR_OF(products, i)), FLOATS_OF(added, i), kept);  \
    [[unroll]] for (int j = 0; j < 4; ++j) numerators[i + j] = floatBitsToInt(sum[j]); \
  }
  if (careful) {
    FOLD_EACH(fused, times)
  } else {
    FOLD_EACH(fused_normal, times_normal)
  }
  return numerators;
}

// Constant indices leave the numerators in registers. Rotating them would too, but on lavapipe that
// gives zeros.
void multiply_values(Address tile, int keys, bool careful) {
  const bool works = has_strip(kPieceSize);
  for (int piece = 0; piece < kPieces; ++piece) {
    if (piece > 0 && works) read_values(tile, piece);
    clear_sums();
    multiply(kTileChunks, kValuePlanes, CodeRows(0, kRowVectors, kWeightPlaneVectors), works);
    if (works) {
      [[unroll]] for (int band = 0; band < kBands; ++band) {
        Sums own = numerators[0][band];
        [[unroll]] for (int i = 1; i < kPieces; ++i) {
          if (i == piece) own = numerators[i][band];
        }
        own = folded(own, total_of_band(band), band, careful);
        [[unroll]] for (int i = 0; i < kPieces; ++i) {
          if (kPieces == 1 || i == piece) numerators[i][band] = own;
        }
      }
    }
    if (kPieces == 1) break;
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
