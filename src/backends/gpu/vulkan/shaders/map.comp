// The ops whose every element comes from a few others of its row.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "prelude.glsl"

layout(local_size_x = 256) in;

#include "quantized_rows.glsl"

#include "map_args.h"
ARGUMENTS(MapShaderArgs);

layout(constant_id = 0) const int kMap = kCopyMap;
layout(constant_id = 1) const bool kWhole = true;  // whether the width is a multiple of 4
layout(constant_id = 2) const int kActivation = kSilu;

vec4 four_of(Address rows, int row, int at) {
  return load_four(row_at(rows, row, args.width), at, args.width, kWhole);
}

vec4 columns(int row, int at) {
  const Address from = row_at(args.a, row, args.a_width) + 4 * args.first;
  int run = at / args.count;
  int within = at - run * args.count;
  vec4 x;
  [[unroll]] for (int i = 0; i < 4; ++i) {
    x[i] = at + i < args.width ? ReadFloats(from).at[run * args.period + within] : 0.0;
    if (++within < args.count) continue;
    within = 0;
    ++run;
  }
  return x;
}

vec4 mixed(int row, int at) {
  // So many loads are on their way at once.
  const int kBatch = kFmaIsFused ? 8 : 1;
  ReadFloats weights = ReadFloats(row_at(args.b, 2 * row + 1, args.chosen));
  vec4 sum = vec4(0);
  for (int first = 0; first < args.chosen; first += kBatch) {
    vec4 products[kBatch];
    float shares[kBatch];
    [[unroll]] for (int i = 0; i < kBatch; ++i) {
      const int slot = min(first + i, args.chosen - 1);
      products[i] = four_of(args.a, row * args.chosen + slot, at);
      shares[i] = weights.at[slot];
    }
    [[unroll]] for (int i = 0; i < kBatch; ++i) {
      if (first + i < args.chosen) sum = fused(vec4(shares[i]), products[i], sum);
    }
  }
  return sum;
}

vec4 mapped(int row, int at) {
  if (kMap == kColumnsMap) return columns(row, at);
  if (kMap == kMixMap) return mixed(row, at);
  if (kMap == kActivateMap) {
    const vec4 x =
        args.a_width < args.width ? vec4(ReadFloats(args.a).at[row]) : four_of(args.a, row, at);
    return activate(kActivation, x, args.b == 0 ? vec4(1) : four_of(args.b, row, at), args.limit);
  }
  const vec4 x = four_of(args.a, kMap == kSelectMap ? row_info(args.rows, row).source : row, at);
  if (kMap == kAddMap) return plus(x, four_of(args.b, row, at));
  if (kMap == kScaleMap)
    return times(x, args.b_width == 1 ? vec4(ReadFloats(args.b).at[0]) : four_of(args.b, 0, at));
  return x;
}

void main() {
  const int row = int(gl_WorkGroupID.x);
  const int at = 4 * (int(gl_WorkGroupID.y) * kMapThreads + own_index());
  // A bucket has at least one row, which then need not wait for the count.
  if (row > 0 && row >= row_count(args.rows)) return;
  const bool inside = at < args.width && row < row_count(args.rows);
  const vec4 x = mapped(row, at < args.width ? at : 0);
  if (args.to.floats != 0 && inside)
    store_four(row_at(args.to.floats, row, args.width), at, args.width, x, kWhole);
  // Quantized rows are of whole groups.
  if (!kWhole || args.to.quantized.data == 0) return;
  const QuantizedFour codes = quantize_four(x, args.to.quantized.wide != 0);
  if (!inside) return;
  const bool is_shared = args.pair_length == args.width;
  const int piece = is_shared ? 0 : at / args.pair_length;
  const int first = row * args.pairs_per_row + piece;
  for (int pair = first; pair < first + (is_shared ? args.pairs_per_row : 1); ++pair) {
    store_quantized(args.to.quantized, args.places == 0 ? pair : ReadInts(args.places).at[pair],
                    at - piece * args.pair_length, codes);
  }
}
