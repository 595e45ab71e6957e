// The lines of r8 and q16, as plan/long_layout.h lays them out.
#ifndef LONG_LAYOUT_GLSL
#define LONG_LAYOUT_GLSL

#include "memory.glsl"

const int kTileLines = 16;
const int kLineVectors = 8;

Address step_of(Address codes, int lines, int step) {
  return row_at(codes, step, lines * 4 * kLineVectors);
}

uint vector_in_step(int line, int vector) {
  return uint(line * kLineVectors + (vector ^ line & kLineVectors - 1));
}

uint word_in_step(int line, int element) {
  return 4u * vector_in_step(line, element >> 4 & kLineVectors - 1) + uint(element >> 2 & 3);
}

int weight_line(int line) { return line & -kTileLines | line >> 1 & 7 | (line & 1) << 3; }

#endif
