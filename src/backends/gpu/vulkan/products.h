#pragma once

// What the matmuls of floats, r8 and q16 share: the host's side of shaders/product_block.glsl.

#include "backends/gpu/vulkan/row_args.h"

namespace isobit::gpu::vulkan {

#include "backends/gpu/vulkan/shaders/product_args.h"

// Without the input.
ProductArgs product_args(const MatMulArgs& call);

// The most tokens that take the same weights.
int longest_token_run(const MatMulArgs& call);

// Its groups and its work, if a workgroup takes `tiles` of a part and `tokens`.
Dispatch product_dispatch(const MatMulArgs& call, int tiles, int tokens);

}  // namespace isobit::gpu::vulkan
