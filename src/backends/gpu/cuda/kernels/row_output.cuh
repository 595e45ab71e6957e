#pragma once

// Row kernels give each thread four adjacent elements, so eight lanes hold a group.

#include "backends/gpu/cuda/kernels/common.cuh"

namespace isobit::gpu {

// Elements past `width` read as zero.
ISOBIT_DEVICE float4 load_four(const float* row, int at, int width) {
  if (width % 4 == 0) return *reinterpret_cast<const float4*>(row + at);
  const auto element = [&](int i) { return at + i < width ? row[at + i] : 0.0f; };
  return {element(0), element(1), element(2), element(3)};
}

ISOBIT_DEVICE void store_four(float* row, int at, int width, float4 x) {
  if (width % 4 == 0) {
    *reinterpret_cast<float4*>(row + at) = x;
    return;
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if (at + i < width) row[at + i] = part(x, i);
  }
}

template <class Function>
ISOBIT_DEVICE float4 map_four(float4 a, float4 b, Function function) {
  return {function(a.x, b.x), function(a.y, b.y), function(a.z, b.z), function(a.w, b.w)};
}

// Of MixExperts.
ISOBIT_DEVICE float4 mix_four(const float* products, const float* routes, int chosen, int width,
                              size_t row, int at) {
  float4 sum{};
#pragma unroll 8
  for (int slot = 0; slot < chosen; ++slot) {
    const float weight = routes[(2 * row + 1) * chosen + slot];
    sum = map_four(load_four(products + (row * chosen + slot) * width, at, width), sum,
                   [&](float x, float before) { return fused(weight, x, before); });
  }
  return sum;
}

// Four of a group's codes, with its scale and its scaled sum.
struct QuantizedFour {
  unsigned low_bytes;
  unsigned high_bytes;
  float scale;
  float scaled_sum;
};

// quantize_by_largest. All eight lanes of the group call it.
ISOBIT_DEVICE QuantizedFour quantize_four(float4 x, bool wide) {
  const unsigned lanes = 0xffu << (lane_index() & 24);
  const unsigned largest = max(max(magnitude_bits(x.x), magnitude_bits(x.y)),
                               max(magnitude_bits(x.z), magnitude_bits(x.w)));
  const uint32_t group_largest = across_lanes<1, 4>(largest, Larger{}, lanes);
  const Quantizer quantizer =
      wide ? quantizer_for(group_largest, kInt16Bound) : quantizer_for(group_largest, kInt8Bound);
  int sum = 0;
  unsigned low_bytes = 0;
  unsigned high_bytes = 0;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const int code = code_by(quantizer, part(x, i));
    sum += code;
    low_bytes |= (code & 0xff) << 8 * i;
    high_bytes |= ((code + 128) >> 8 & 0xff) << 8 * i;  // the low byte counts as signed
  }
  sum = across_lanes<1, 4>(sum, Plus{}, lanes);
  return {low_bytes, high_bytes, quantizer.scale, quantizer.scale * static_cast<float>(sum)};
}

ISOBIT_DEVICE void store_quantized(const QuantizedRows& out, unsigned row, unsigned at,
                                   const QuantizedFour& four) {
  const unsigned column = out.wide ? 2 * row : row;
  ActivationStep& step = out.data[column / kTileColumns * out.steps + at / kStepWeights];
  const unsigned group = at / kGroupSize % kStepGroups;
  const unsigned quarter = at % kGroupSize / 4;
  uint4* fragment = &step.codes[group / 2][column % kTileColumns * 4 + quarter % 4];
  const unsigned word = group % 2 * 2 + quarter / 4;
  reinterpret_cast<unsigned*>(fragment)[word] = out.wide ? four.high_bytes : four.low_bytes;
  if (out.wide) reinterpret_cast<unsigned*>(fragment + 4)[word] = four.low_bytes;
  if (quarter == 0) {
    const unsigned pair = column % kTileColumns / 2;
    const unsigned slot = group % 2 * 2 + column % 2;
    reinterpret_cast<float*>(&step.scales[group / 2][pair])[slot] = four.scale;
    reinterpret_cast<float*>(&step.scaled_sums[group / 2][pair])[slot] = four.scaled_sum;
  }
}

ISOBIT_DEVICE void store_output(const RowOutput& out, int row, int at, int width, float4 x) {
  if (out.floats != nullptr)
    store_four(out.floats + static_cast<size_t>(row) * width, at, width, x);
  if (out.quantized.data != nullptr)
    store_quantized(out.quantized, row, at, quantize_four(x, out.quantized.wide));
}

}  // namespace isobit::gpu
