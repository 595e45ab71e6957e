// Decodes a row of a packed table for each row of the step. An invocation takes four weights.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "prelude.glsl"

#include "step_args.h"

#include "embed_args.h"
ARGUMENTS(EmbedArgs);

layout(local_size_x = kEmbedInvocations) in;
layout(constant_id = 16) const int kFloatBytes = 0;  // 0 for a quantized table
layout(constant_id = 17) const bool kIsBf16 = false;

#include "quantized_rows.glsl"
#include "step.glsl"
#include "weights.glsl"

vec4 float_weights(uint row, uint column) {
  const uint byte = column * kFloatBytes;
  const uint step = row / 32 * args.steps + byte / 16;
  const Address vector = args.data + Address(step) * 512 + row % 32 * 16;
  if (kFloatBytes == 4) return uintBitsToFloat(ReadWord4s(vector).at[0]);
  const uvec2 halves = ReadWord2s(vector).at[byte / 8 % 2];
  if (kIsBf16) return uintBitsToFloat(halves.xxyy >> uvec4(0, 16, 0, 16) << 16);
  return vec4(halves_to_f32(halves.x), halves_to_f32(halves.y));
}

vec4 quantized_weights(uint row, uint column) {
  const uint step = row / 16 * args.steps + column / 128;
  const Address at = step_address(args.data, step);
  const uint pair = column / 64 % 2;
  const int which = int(column / 32 % 2);
  const uint t = column / 4 % 4;
  const uint lower = row / 8 % 2;
  const uint word = column / 16 % 2 * 2 + lower;
  const PairFields fields =
      load_fields(at, block_scales_address(args.block_scales, step), pair, row % 8);
  const PairCodes codes = load_codes(at, pair, row % 8, t);
  const GroupFactors factors = unpack_factors(fields, which);
  float scale = factors.scale[lower];
  float offset = factors.offset[lower];
  if (kHasHalfScales) scale = times_normal(scale, to_float(factors.half_scales[word]));
  if (kHasHalfOffsets) offset = times_normal(offset, to_float(factors.half_offsets[word]));
  const uvec4 bytes = unpack_codes(fields, codes, pair, which, t, args.tables);
  const vec4 own = to_float(signed_bytes(bytes[word]));
  const vec4 weights = kScaleIsExponent ? times(vec4(scale), own) : times_normal(vec4(scale), own);
  return kHasOffset ? plus_normal(weights, vec4(offset)) : weights;
}

void main() {
  const int row = int(gl_WorkGroupID.x);
  const int column = 4 * (int(gl_WorkGroupID.y) * kEmbedInvocations + own_index());
  if (column >= args.columns || row >= row_count(args.rows)) return;
  const RowInfo info = row_info(args.rows, row);
  const int index = args.by_position != 0  ? info.position
                    : args.by_segment != 0 ? info.segment
                                           : info.token;
  store_four(row_at(args.to, row, args.columns), column, args.columns,
             kFloatBytes != 0 ? float_weights(index, column) : quantized_weights(index, column));
}
