#ifndef OPTIONAL_ITEMS_GLSL
#define OPTIONAL_ITEMS_GLSL

#include "step.glsl"

// Of an array that may be null. Lavapipe makes a uniform load even in a short branch that nobody
// takes, so this reads the step's header instead.
int item_or(Address items, int index, int otherwise, StepRows rows) {
  const int item = ReadInts(items != 0 ? items + 4u * uint(index) : rows.header).at[0];
  return items != 0 ? item : otherwise;
}

#endif
