#pragma once

// The kernels are compiled once for each instruction set, which ISOBIT_ISA names. It is their
// namespace too, so that no inline function is shared between two sets.

#include ISOBIT_SIMD_HEADER
