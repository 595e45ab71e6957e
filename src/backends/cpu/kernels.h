#pragma once

// The inner loops, compiled once for each instruction set. They know nothing of threads or graphs.

#include "backends/cpu/activations.h"
#include "backends/cpu/kv_layout.h"
#include "backends/cpu/long_layout.h"
#include "numerics/rope.h"
#include "ops/recurrence/ops.h"
#include "ops/rows/ops.h"

namespace isobit::cpu {

// Some adjacent rows of one sequence, for some query heads that share a key head.
struct AttendTask {
  static constexpr int kMaxQueries = 48;
  static constexpr size_t kScratchBytes = size_t{320} << 10;

  ISOBIT_INLINE int query_count() const { return rows * heads; }
  ISOBIT_INLINE int padded_size() const { return round_up(history.head_size, kStripColumns); }

  // The keys that a row sees.
  ISOBIT_INLINE int first_key(int row) const {
    return first_visible_key(first_position + row, window);
  }
  ISOBIT_INLINE int end_key(int row) const {
    return fixed_end > 0 ? fixed_end : first_position + row + 1;
  }
  ISOBIT_INLINE int first_span() const { return first_key(0) / kSpanKeys; }
  ISOBIT_INLINE int end_span() const { return divide_up(end_key(rows - 1), kSpanKeys); }

  // What one span comes to: each query's numerators, and then each one's Partial.
  ISOBIT_INLINE size_t span_floats() const {
    return query_count() * (padded_size() + sizeof(Partial) / sizeof(float));
  }

  KvHistory history;
  const float* queries;
  float* out;
  int row_width;
  int rows;
  int heads;
  int first_position;
  int window;
  int fixed_end;  // of the keys that every row sees; 0: each sees up to itself
  float scale;
  const float* sinks;  // from the first head on; may be null
};

// Some adjacent rows of one sequence, for some channels. Pointers are to the first of each.
struct ConvolveTask {
  const float* x;
  const float* weights;
  float* state;
  float* out;
  int width;
  int channels;
  int rows;
  int taps;
};

// Some adjacent rows of one sequence, for one value head. Pointers are to its part of the first
// row.
struct DeltaNetTask {
  op::DeltaNet op;
  const float* queries;
  const float* keys;
  const float* values;
  const float* alpha;
  const float* beta;
  float rate;
  float alpha_bias;
  float* state;
  float* out;
  int input_width;
  int heads;
  int rows;
};

struct Kernels {
  ByteDot byte_dot;
  bool has_amx;
  void (*quantize)(const MatMulInput& input, float bound, int token);
  void (*matmul)(const PackedMatrix& matrix, int first_panel, int last_panel,
                 const MatMulInput& input, float* out, uint8_t* scratch);
  LongKernels long_sums;
  void (*store_kv)(const KvHistory& history, int position, const float* key, const float* value);
  void (*attend_span)(const AttendTask& task, int span, float* result, uint8_t* scratch);
  // `spans` is null, or holds attend_span's results for all of the task's spans.
  void (*attend)(const AttendTask& task, const float* spans, uint8_t* scratch);
  void (*rms_norm)(const float* x, const float* gain, int count, float epsilon, float* out);
  void (*rotate_head)(const float* x, int size, const Rotation* rotations, int pairs,
                      RopePairing pairing, float* out);
  void (*activate)(const op::Activate& op, const float* x, bool single_x, const float* up,
                   int count, float* out);
  void (*add)(const float* a, const float* b, int count, float* out);
  void (*scale)(const float* x, const float* gain, bool single_gain, int count, float* out);
  void (*layer_norm)(const float* x, const float* gain, const float* bias, int count, float epsilon,
                     float* out);
  void (*mix_experts)(const float* x, const float* route, int chosen, int width, float* out);
  uint64_t (*sum_masses)(const float* logits, int count, float top_logit);
  void (*convolve)(const ConvolveTask& task);
  void (*delta_net)(const DeltaNetTask& task);
};

// Each may be called only on a CPU that has its instructions.
// clang-format off
namespace portable { Kernels kernels(); }
namespace avx2 { Kernels kernels(); }
namespace avxvnni { Kernels kernels(); }
namespace avx512 { Kernels kernels(); }
namespace amx { Kernels kernels(); }
namespace neon { Kernels kernels(); }
// clang-format on

}  // namespace isobit::cpu
