#pragma once

// For the x86 sets, which define ISOBIT_LANES first.

#include <immintrin.h>

#include "backends/cpu/kernels/vectors.h"

namespace isobit::cpu::ISOBIT_ISA {

// On Zen 3 and 4 these loads and blends are faster than the gather instruction.
template <class Index>
ISOBIT_INLINE __m256i gather_eight(const uint32_t* table, const uint8_t* indices) {
  const auto lane = [&](int i) ISOBIT_INLINE_LAMBDA {
    return _mm256_set1_epi32(static_cast<int>(table[load<Index>(indices + 4 * i)]));
  };
  const auto pair = [&](int i) ISOBIT_INLINE_LAMBDA {
    return _mm256_blend_epi32(lane(i), lane(i + 1), 0xaa);
  };
  const auto four = [&](int i) ISOBIT_INLINE_LAMBDA {
    return _mm256_blend_epi32(pair(i), pair(i + 2), 0xcc);
  };
  return _mm256_blend_epi32(four(0), four(4), 0xf0);
}

}  // namespace isobit::cpu::ISOBIT_ISA
