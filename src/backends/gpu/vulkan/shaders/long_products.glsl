// How the sums of r8 and q16 become floats. A shader first declares kWide, kLines and kGates:
// whether it takes the same rows of two parts, and applies their SwiGLU.
#ifndef LONG_PRODUCTS_GLSL
#define LONG_PRODUCTS_GLSL

#include "long_layout.glsl"
#include "product_block.glsl"
#include "quantized_rows.glsl"

// For a row of weights, and for a token.
const int kLinesEach = kWide ? 2 : 1;

// The shader defines this: the sums of a column of the input with four lines of its weights.
ivec4 sums_at(int column, int four);

// The input has a row for each place only if pairs are grouped.
int first_input_row(TokenRun run) {
  return args.pairs != 0 ? run.first : run.first / args.pairs_per_input;
}

float input_scale(TokenRun run, int token) {
  return ReadFloats(args.x_scales).at[first_input_row(run) + min(token, run.count - 1)];
}

Address weights_step(ProductPart part, int step) {
  return step_of(part.data, part.tiles * kTileLines * args.experts, step);
}

// The shader's lines of a part. Those of the second follow.
const int kPartLines = kGates ? kLines / 2 : kLines;
const int kPartFours = kPartLines / kLinesEach / 4;

struct FourRows {
  vec4 scales;
  vec4 biases;
};

FourRows four_rows(ProductPart part, int expert, int row) {
  // Adding -0 changes no bit.
  vec4 biases = float_from_bits(uvec4(kSignBit));
  if (part.bias != 0)
    biases = load_four(row_at(part.bias, expert, part.rows), row, part.rows, false);
  return FourRows(load_four(row_at(part.scales, expert, part.rows), row, part.rows, false), biases);
}

// A q16 sum is made of four. Cut at 2^24, both its halves are exact floats, so it is rounded once.
vec4 rounded_sums(int token, int four) {
  if (!kWide) return to_float(sums_at(token, four));
  const ivec4 a = sums_at(2 * token, 2 * four);
  const ivec4 b = sums_at(2 * token, 2 * four + 1);
  const ivec4 c = sums_at(2 * token + 1, 2 * four);
  const ivec4 d = sums_at(2 * token + 1, 2 * four + 1);
  const ivec4 high_high = ivec4(a.xz, b.xz);
  const ivec4 low_high = ivec4(a.yw, b.yw);
  const ivec4 high_low = ivec4(c.xz, d.xz);
  const ivec4 low_low = ivec4(c.yw, d.yw);
  const ivec4 lower = ((high_high & 0xff) << 16) +
                      ((low_high & 0xffff) + (high_low & 0xffff) << 8) + (low_low & 0xffffff);
  const ivec4 upper =
      (high_high >> 8) + (low_high >> 16) + (high_low >> 16) + (low_low >> 24) + (lower >> 24);
  return plus_normal(times_normal(to_float(upper), vec4(TWO_TO(24))), to_float(lower & 0xffffff));
}

// A scale is zero, NaN or at least 2^-76, so only the second product can be subnormal.
vec4 products_of(int token, int four, FourRows rows, float token_scale) {
  const vec4 scaled = times_normal(rounded_sums(token, four), rows.scales);
  return plus(times(scaled, vec4(token_scale)), rows.biases);
}

// The four rows whose products an invocation stores.
struct Outlet {
  int four;
  int row;
  FourRows rows;
  FourRows up_rows;
};

Outlet own_outlet(ProductPart part, int expert, int first_tile) {
  const int four = own_index() % kPartFours;
  const int row = first_tile * kTileLines / kLinesEach + 4 * four;
  const FourRows rows = four_rows(part, expert, row);
  return Outlet(four, row, rows, kGates ? four_rows(args.parts[1], expert, row) : rows);
}

// `index` is the token's place among the sums.
void store_products(ProductPart part, Outlet own, int index, int token, float token_scale) {
  const Address offset = row_at(0, token, part.rows);
  const vec4 x = products_of(index, own.four, own.rows, token_scale);
  if (!kGates || args.parts_are_read != 0) store_four(part.to + offset, own.row, part.rows, x);
  if (!kGates) return;
  const vec4 ups = products_of(index, kPartFours + own.four, own.up_rows, token_scale);
  if (args.parts_are_read != 0) store_four(args.parts[1].to + offset, own.row, part.rows, ups);
  store_four(args.activated + offset, own.row, part.rows, activate(kSilu, x, ups, 0.0));
}

#endif
