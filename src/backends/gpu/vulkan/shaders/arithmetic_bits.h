// What a device does natively and rightly, for C++ and GLSL. Shaders do the rest in software.
#ifndef ISOBIT_ARITHMETIC_BITS_H
#define ISOBIT_ARITHMETIC_BITS_H

const int kFusedFmaBit = 1;
const int kSubnormalFmaBit = 2;
const int kSubnormalSumsBit = 4;  // and products
const int kSubnormalComparisonsBit = 8;
const int kSubnormalHalvesBit = 16;
const int kByteDotsBit = 32;
const int kAddsZeroBit = 64;  // a constant +0 is added, and so turns -0 into +0
const int kAllArithmeticBits = 127;

#endif
