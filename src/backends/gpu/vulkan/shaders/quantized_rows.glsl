// Writing a row op's result. Each invocation has four adjacent elements, so eight hold a group.
//
// Quantized rows are [tile of 8 columns][step of 4 groups], and one such step is
//   uvec4 codes[pair of groups][column][t]      words t and t + 4 of one group, then of the other
//   float scales[pair of groups][pair of columns][group][column]
//   float scaled_sums, likewise
// A wide token is two columns, its high bytes and then its low ones. The first has its floats.
#ifndef QUANTIZED_ROWS_GLSL
#define QUANTIZED_ROWS_GLSL

#include "lanes.glsl"
#include "numerics.glsl"
#include "step.glsl"

const int kActivationStepBytes = 1280;
const int kActivationScalesAt = 1024;
const int kActivationSumsAt = 1152;

Address activation_step(QuantizedArgs rows, int column, int step) {
  return rows.data + Address(uint((column >> 3) * rows.steps + step)) * kActivationStepBytes;
}

// Elements past `width` read as zero. `whole` says that width is a multiple of 4.
vec4 load_four(Address row, int at, int width, bool whole) {
  if (whole) return ReadFloat4s(row).at[at >> 2];
  vec4 x;
  [[unroll]] for (int i = 0; i < 4; ++i) {
    x[i] = uintBitsToFloat(ReadWords(row).at[min(at + i, width - 1)] & (at + i < width ? ~0u : 0u));
  }
  return x;
}
vec4 load_four(Address row, int at, int width) {
  return load_four(row, at, width, (width & 3) == 0);
}

void store_four(Address row, int at, int width, vec4 x, bool whole) {
  if (whole) {
    Float4s(row).at[at >> 2] = x;
    return;
  }
  [[unroll]] for (int i = 0; i < 4; ++i) {
    if (at + i < width) Floats(row).at[at + i] = x[i];
  }
}
void store_four(Address row, int at, int width, vec4 x) {
  store_four(row, at, width, x, (width & 3) == 0);
}

// Four of a group's codes, with its scale and its scaled sum.
struct QuantizedFour {
  uint low_bytes;
  uint high_bytes;
  float scale;
  float scaled_sum;
};

uint low_bytes_of(ivec4 x) {
  return bitfieldInsert(bitfieldInsert(bitfieldInsert(x.x, x.y, 8, 8), x.z, 16, 8), x.w, 24, 8);
}

// quantize_by_largest. Every invocation of the workgroup calls it.
QuantizedFour quantize_four(vec4 x, bool wide) {
  const uvec4 sizes = magnitude_bits(x);
  const uint largest = largest_across(max(max(sizes.x, sizes.y), max(sizes.z, sizes.w)), 8);
  const Quantizer quantizer = quantizer_for(largest, wide ? kInt16Bound : kInt8Bound);
  const ivec4 codes = ivec4(code_by(quantizer, x.x), code_by(quantizer, x.y),
                            code_by(quantizer, x.z), code_by(quantizer, x.w));
  const int sum = sum_across(sum_of(codes), 8);
  // The low byte counts as signed.
  return QuantizedFour(low_bytes_of(codes), low_bytes_of((codes + 128) >> 8), quantizer.scale,
                       times_normal(quantizer.scale, to_float(sum)));
}

void store_quantized(QuantizedArgs rows, int row, int at, QuantizedFour four) {
  const bool wide = rows.wide != 0;
  const int column = wide ? 2 * row : row;
  const Address step = activation_step(rows, column, at >> 7);
  const int pair = at >> 6 & 1;
  const int group = at >> 5 & 1;
  const int quarter = at >> 2 & 7;
  const int word = ((pair * 8 + (column & 7)) * 4 + (quarter & 3)) * 4 + group * 2 + (quarter >> 2);
  Words(step).at[word] = wide ? four.high_bytes : four.low_bytes;
  if (wide) Words(step).at[word + 16] = four.low_bytes;
  if (quarter < 2) {
    const int slot = pair * 16 + (column & 6) * 2 + group * 2 + (column & 1);
    Floats(step).at[(quarter == 0 ? kActivationScalesAt : kActivationSumsAt) / 4 + slot] =
        quarter == 0 ? four.scale : four.scaled_sum;
  }
}

// Every invocation of the workgroup calls it, and those that are `inside` write.
void store_output(OutputArgs to, int row, int at, int width, vec4 x, bool inside, bool whole) {
  if (to.floats != 0 && inside) store_four(row_at(to.floats, row, width), at, width, x, whole);
  // Quantized rows are of whole groups.
  if (whole && to.quantized.data != 0) {
    const QuantizedFour four = quantize_four(x, to.quantized.wide != 0);
    if (inside) store_quantized(to.quantized, row, at, four);
  }
}
void store_output(OutputArgs to, int row, int at, int width, vec4 x, bool inside) {
  store_output(to, row, at, width, x, inside, (width & 3) == 0);
}

#endif
