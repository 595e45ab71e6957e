#pragma once

// How the matmul for many columns shares out its work.

#include "backends/gpu/plan/arguments.h"
#include "backends/gpu/vulkan/device.h"

namespace isobit::gpu::vulkan {

// A workgroup's block, and the part of it that one team takes.
struct BlockShape {
  int rows;
  int columns;
  int team_rows;
  int team_columns;
};

struct Tiling {
  BlockShape shape;
  bool by_matrices;
  MatrixSize patch;
  int subgroup_size;
  int invocations;
  int row_blocks;
  int column_blocks;
  int slices;   // that workgroups take apart; 1 if each takes all
  double time;  // an estimate, in multiply-adds of one compute unit
};

// The fastest that fits the device.
Tiling choose_tiling(const Device& device, const MatMulArgs& call);

}  // namespace isobit::gpu::vulkan
