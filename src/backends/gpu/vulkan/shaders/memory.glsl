// Arrays at an Address: Floats(address).at[index]. The `Read` kinds are for what the dispatch does
// not write, and let a driver load early, or once for a subgroup.
#ifndef MEMORY_GLSL
#define MEMORY_GLSL

#include "prelude.glsl"

#define ARRAYS_OF(Item, bytes, Name, ReadName)                                                 \
  layout(buffer_reference, scalar, buffer_reference_align = bytes) buffer Name { Item at[]; }; \
  layout(buffer_reference, scalar, buffer_reference_align = bytes)                             \
  restrict readonly buffer ReadName { Item at[]; };

ARRAYS_OF(float, 4, Floats, ReadFloats)
ARRAYS_OF(vec2, 8, Float2s, ReadFloat2s)
ARRAYS_OF(vec4, 16, Float4s, ReadFloat4s)
ARRAYS_OF(int, 4, Ints, ReadInts)
ARRAYS_OF(ivec4, 16, Int4s, ReadInt4s)
ARRAYS_OF(uint, 4, Words, ReadWords)
ARRAYS_OF(uvec2, 8, Word2s, ReadWord2s)
ARRAYS_OF(uvec4, 16, Word4s, ReadWord4s)

// Of rows of `width` floats, which together may pass 4 GiB.
Address row_at(Address rows, int row, int width) {
  return rows + Address(uint(row)) * Address(4u * uint(width));
}

#endif
