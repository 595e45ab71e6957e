// How attention's codes lie in memory. Every attention shader starts with this.
//
// A code is 256 * high + low, in signed bytes, or only the low byte if it is narrow. Codes are
// multiplied along lines: a key's line has a slot for each element, and an element of the values
// has a line with a slot for each key. Lines lie in slabs of 16 slots, as
// [slab][low, high][line][slot].
//
// A tile is the keys' scales, the values' scales, the keys' lines and the values' lines. Wherever
// it has keys in a row, they are in the order of slot_of_key.
#ifndef KV_TILES_GLSL
#define KV_TILES_GLSL

layout(local_size_x = 256) in;
const int kThreads = 256;

#include "quantized_rows.glsl"

#include "attention_args.h"
ARGUMENTS(AttentionArgs);

layout(constant_id = 0) const int kSize = 128;  // padded_head_size
layout(constant_id = 1) const int kKeyPlanes = 2;
layout(constant_id = 2) const int kValuePlanes = 2;

// Larger heads are taken in pieces, which fit registers.
const int kPieceSize = kSize < 128 ? kSize : 128;
const int kPieces = kSize / kPieceSize;

const int kChunkSlots = 32;
const int kPieceChunks = kPieceSize / kChunkSlots;
const int kTileChunks = kTileKeys / kChunkSlots;
const int kVectorBytes = 16;

const int kKeysAt = 2 * 4 * kTileKeys;
const int kValuesAt = kKeysAt + kKeyPlanes * kTileKeys * kSize;
const int kTileBytes = kValuesAt + kValuePlanes * kTileKeys * kSize;

// Four keys of one lane of the softmax's sums are neighbours, so their codes make one word.
int slot_of_key(int key) { return key & -kChunkSlots | (key & 7) << 2 | key >> 3 & 3; }

// For an x that is not negative, which compilers cannot tell.
int over(int x, int divisor) { return int(uint(x) / uint(divisor)); }

// Offsets in a tile, in bytes.
int key_slab_at(int slab, int plane) {
  return kKeysAt + (slab * kKeyPlanes + plane) * kTileKeys * kVectorBytes;
}
int value_slab_at(int slab, int plane) {
  return kValuesAt + (slab * kValuePlanes + plane) * kSize * kVectorBytes;
}

// Whether to call what `lanes` neighbours do together. A subgroup that goes one way shuffles faster,
// and beyond a subgroup, lanes meet at barriers, which need the idle ones too.
bool joins_lanes(bool real, int lanes) { return kSubgroupSize < lanes || subgroupAny(real); }

int page_table_at(RowInfo info) { return args.cache.pool == 0 ? info.pages_at.x : info.pages_at.y; }

Address tile_address(int page, int head) {
  return args.cache.in_first_page + Address(uint(page)) * args.cache.page_bytes +
         Address(uint(head * kTileBytes));
}

int first_visible_key(RowInfo info) {
  return args.window > 0 && info.position >= args.window ? info.position + 1 - args.window : 0;
}

// Added to a code of 16 bits, this makes the second byte its high byte.
const int kLowByteBias = 128;

// The low bytes and the high bytes of four biased codes, each in the low half of its word.
uvec2 split_codes(uvec4 biased) {
  const uint even = bitfieldInsert(biased.x, biased.z, 16, 16);
  const uint odd = bitfieldInsert(biased.y, biased.w, 16, 16);
  return uvec2((even & 0x00ff00ffu | odd << 8 & 0xff00ff00u) ^ 0x80808080u,
               even >> 8 & 0x00ff00ffu | odd & 0xff00ff00u);
}

int dot_vectors(uvec4 a, uvec4 b, int sum) {
  return dot_bytes(a.w, b.w, dot_bytes(a.z, b.z, dot_bytes(a.y, b.y, dot_bytes(a.x, b.x, sum))));
}

// A sum of products of codes has three parts, which count 1, 256 and 65536 times.
void add_products(inout ivec3 sum, uvec4 low, uvec4 high, uvec4 line_low, uvec4 line_high,
                  int line_planes) {
  sum.x = dot_vectors(low, line_low, sum.x);
  sum.y = dot_vectors(high, line_low, sum.y);
  if (line_planes == 1) return;
  sum.z = dot_vectors(high, line_high, sum.z);
  sum.y = dot_vectors(low, line_high, sum.y);
}

// Steps may wrap; the total fits.
int total_of(ivec3 sum) { return (sum.z * 256 + sum.y) * 256 + sum.x; }

#endif
