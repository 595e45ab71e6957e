#pragma once

// The inner loops, compiled once for each instruction set. They know nothing of threads or graphs.

#include "backends/cpu/activations.h"
#include "backends/cpu/kv_layout.h"
#include "numerics/rope.h"

namespace isobit::cpu {

struct MatMulInput {
  InputForm form;
  int columns;
  int tokens;
  const float* floats;
  void* groups;  // NarrowGroup or WideGroup
};

inline constexpr size_t kUnpackedGroupBytes = 1152;

// Room for one thread: a panel's totals, and a slice of unpacked weights.
ISOBIT_INLINE size_t matmul_scratch_bytes(int columns, int tokens) {
  return slice_length(columns) / kGroupSize * kUnpackedGroupBytes +
         static_cast<size_t>(tokens) * kPanelRows * sizeof(float);
}

// Some adjacent rows of one sequence, for some query heads that share a key head.
struct AttendTask {
  static constexpr int kMaxQueries = 48;
  static constexpr size_t kScratchBytes = size_t{320} << 10;

  KvHistory history;
  const float* queries;
  float* out;
  int row_width;
  int rows;
  int heads;
  int first_position;
  int window;
  float scale;
};

struct Kernels {
  void (*quantize)(const MatMulInput& input, float bound, int token);
  void (*matmul)(const PackedMatrix& matrix, int first_panel, int last_panel,
                 const MatMulInput& input, float* out, uint8_t* scratch);
  void (*store_kv)(const KvHistory& history, int position, const float* key, const float* value);
  void (*attend)(const AttendTask& task, uint8_t* scratch);
  void (*rms_norm)(const float* x, const float* gain, int count, float epsilon, float* out);
  void (*rotate_head)(const float* x, int size, const Rotation* rotations, int pairs,
                      RopePairing pairing, float* out);
  void (*swiglu)(const float* gate, const float* up, int count, float* out);
  void (*add)(const float* a, const float* b, int count, float* out);
};

extern const Kernels kPortableKernels;
extern const Kernels kAvx2Kernels;

}  // namespace isobit::cpu
