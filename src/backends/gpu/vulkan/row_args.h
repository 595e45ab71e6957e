#pragma once

// The plan's rows, as shaders take them.

#include "backends/gpu/vulkan/calls.h"

namespace isobit::gpu::vulkan {

#include "backends/gpu/vulkan/shaders/step_args.h"

// As step.glsl and quantized_rows.glsl have them.
static_assert(sizeof(RowInfo) == 44 && sizeof(RowSetHeader) == 32 && kActivationStepBytes == 1280);

inline StepRows step_args(const Rows& rows) {
  return {rows.words, rows.header, rows.info, rows.count, rows.items, rows.blocks, rows.runs};
}

inline QuantizedArgs quantized_args(const QuantizedRows& rows) {
  return {rows.data, rows.steps, rows.wide ? 1 : 0};
}

inline OutputArgs output_args(const RowOutput& out) {
  return {out.floats, quantized_args(out.quantized)};
}

inline PartArgs part_args(const MatMulArgs::Part& part) {
  const auto& [matrix, bias, out] = part;
  return {matrix.data, matrix.block_scales, bias, out, matrix.rows, matrix.tiles};
}

}  // namespace isobit::gpu::vulkan
