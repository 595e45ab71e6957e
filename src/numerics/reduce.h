#pragma once

// The float reductions whose order is pinned.

#include "numerics/scalar.h"

namespace isobit {

inline constexpr int kSquareLanes = 256;

// step(lane, x[i]) adds element i to lane i mod 256; then the upper half of the lanes is added to
// the lower half until one is left.
template <class Step>
ISOBIT_INLINE float sum_in_lanes(const float* x, int count, const Step& step) {
  // Lanes past `count` would hold +0, and adding that changes nothing.
  int width = 1;
  while (width < count && width < kSquareLanes) width *= 2;
  float lanes[kSquareLanes];
  for (int lane = 0; lane < width; ++lane) lanes[lane] = 0;
  for (int start = 0; start < count; start += width) {
    const int used = count - start < width ? count - start : width;
    for (int lane = 0; lane < used; ++lane) lanes[lane] = step(lanes[lane], x[start + lane]);
  }
  for (int half = width / 2; half > 0; half /= 2) {
    for (int lane = 0; lane < half; ++lane) lanes[lane] += lanes[half + lane];
  }
  return lanes[0];
}

// Functors, since a lambda might not be inlined into each instruction set's copy.
struct AddElement {
  ISOBIT_INLINE float operator()(float sum, float x) const { return sum + x; }
};

struct AddSquare {
  ISOBIT_INLINE float operator()(float sum, float x) const {
    return fused(x * factor, x * factor, sum);
  }
  float factor;
};

ISOBIT_INLINE float sum_of_squares(const float* x, int count, float factor = 1.0f) {
  return sum_in_lanes(x, count, AddSquare{factor});
}

// RMS norm gives x[i] * factor * gain[i].
ISOBIT_INLINE float rms_factor(float squares, int count, float epsilon) {
  return 1.0f / square_root(squares / static_cast<float>(count) + epsilon);
}

ISOBIT_INLINE void rms_norm(const float* x, const float* gain, int count, float epsilon,
                            float* out) {
  const float factor = rms_factor(sum_of_squares(x, count), count, epsilon);
  for (int i = 0; i < count; ++i) out[i] = x[i] * factor * gain[i];
}

ISOBIT_INLINE void layer_norm(const float* x, const float* gain, const float* bias, int count,
                              float epsilon, float* __restrict out) {
  const float mean = sum_in_lanes(x, count, AddElement{}) / static_cast<float>(count);
  for (int i = 0; i < count; ++i) out[i] = x[i] - mean;
  const float factor = rms_factor(sum_of_squares(out, count), count, epsilon);
  for (int i = 0; i < count; ++i) out[i] = fused(out[i] * factor, gain[i], bias[i]);
}

// A matmul sums each row in at most 8 slices of this many weights, then adds the slices in order.
ISOBIT_INLINE constexpr int slice_length(int columns) { return (columns + 2047) / 2048 * 256; }

}  // namespace isobit
