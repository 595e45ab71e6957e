// decode_long_row.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "prelude.glsl"

#include "long_block.glsl"

ARGUMENTS(EmbedLongArgs);

ivec4 bytes_at(int step, int line, int element) {
  ReadWords words = ReadWords(step_of(args.table.codes, args.table.lines, step));
  return signed_bytes(words.at[word_in_step(weight_line(line), element)]);
}

void main() {
  const int token = int(gl_WorkGroupID.x);
  if (token >= row_count(args.rows)) return;
  const RowInfo info = row_info(args.rows, token);
  const int row = args.by_position != 0  ? info.position
                  : args.by_segment != 0 ? info.segment
                                         : info.token;
  const int block = own_block(int(gl_WorkGroupID.y));
  const int step = min(block, args.table.steps - 1);
  [[unroll]] for (int i = 0; i < kFours; ++i) {
    const int at = in_block(i);
    own[i] = to_float(kWide ? 256 * bytes_at(step, 2 * row, at) + bytes_at(step, 2 * row + 1, at)
                            : bytes_at(step, row, at));
  }
  if (!kWide) {
    apply_hadamard();
    apply_signs(SIGNS_OF(args.table));
  }
  const vec4 scale = vec4(ReadFloats(args.table.scales).at[row]);
  [[unroll]] for (int i = 0; i < kFours; ++i) {
    const int at = block * kLongBlock + in_block(i);
    if (at < args.width)
      store_four(row_at(args.to, token, args.width), at, args.width, times_normal(own[i], scale));
  }
}
