#pragma once

// Checks exact.glsl on a device against the CPU.

#include <array>

#include "backends/gpu/vulkan/calls.h"

namespace isobit::gpu::vulkan {

#include "backends/gpu/vulkan/shaders/arithmetic_bits.h"

using ArithmeticCase = std::array<float, 3>;

// Pairs of edge values, and then seeded cases that are hard to round. `count` is a multiple of 128.
std::vector<ArithmeticCase> arithmetic_cases(int count);

struct ArithmeticFaults {
  uint32_t blamed = 0;  // the bits that promised too much
  std::string text;     // the first wrong result of each function; empty if there is none
};

// With shaders that take `bits` for granted. Unless `thorough`, functions that only combine others
// are left out.
ArithmeticFaults check_arithmetic(const RunOnce& run, uint32_t bits,
                                  std::span<const ArithmeticCase> cases, bool thorough);

}  // namespace isobit::gpu::vulkan
