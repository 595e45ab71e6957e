#pragma once

// Each function queues kernels on a stream, or throws a DeviceError.

#include <driver_types.h>

#include "backends/gpu/layouts.h"
#include "backends/gpu/step_data.h"
#include "numerics/rope.h"

namespace isobit::gpu {

struct Queue {
  cudaStream_t stream;
  int multiprocessors;
  bool overlaps;  // whether a kernel may start before the one before it has ended
};

// `source` holds `rows` rows as in the file, starting at a whole tile.
void pack_rows(const Queue& queue, const DeviceMatrix& matrix, const uint8_t* source, int first_row,
               int rows);
void embed(const Queue& queue, const Rows& rows, const DeviceMatrix& table, float* out);

// Up to three matrices of one format and row length, times one input.
struct MatMulArgs {
  static constexpr int kMaxParts = 3;
  struct Part {
    DeviceMatrix matrix;
    float* out;
  };
  Part parts[kMaxParts];
  int part_count;
  Rows rows;
  QuantizedRows input;
  float* slice_sums;
};
size_t slice_sums_floats(int multiprocessors);
void multiply_quantized(const Queue& queue, const MatMulArgs& args);
void multiply_floats(const Queue& queue, const Rows& rows, const DeviceMatrix& matrix,
                     const float* x, float* out);

// Where a row op's result goes. Either may be null.
struct RowOutput {
  float* floats;
  QuantizedRows quantized;
};

enum class RowOp { copy, select, add, swiglu };
void map_rows(const Queue& queue, const Rows& rows, RowOp op, const float* a, const float* b,
              int width, const RowOutput& out);

// With `b`, normalizes a + b and writes that to `sum` too.
struct NormArgs {
  Rows rows;
  const float* a;
  const float* b;
  float* sum;
  const float* gain;
  float epsilon;
  int width;
  RowOutput out;
};
void normalize(const Queue& queue, const NormArgs& args);

// `turns` has the short table, then the long one. `out` is [row][pair].
void compute_rotations(const Queue& queue, const Rows& rows, const double* turns, int pairs,
                       float magnitude, Rotation* out);

struct Queries {
  uint4* codes;   // [row][head][padded size / 8], split as in KvTile
  float* scales;  // [row][head]
};

// Rotates heads, if `pairs` is not 0, and then does whichever of the three has a destination.
struct HeadJob {
  Rows rows;
  const float* x;
  int heads;
  const Rotation* rotations;
  int pairs;
  RopePairing pairing;
  float* rotated;

  Queries queries;
  float softmax_scale;

  const float* values;
  KvView kv;
};
// A job with no heads does nothing.
void prepare_heads(const Queue& queue, int head_size, const HeadJob& first, const HeadJob& second);

struct AttendArgs {
  Rows rows;
  KvView kv;
  Queries queries;
  int heads;
  int window;
  float* tile_sums;  // [item][head]
  RowOutput out;     // only attend_by_tiles quantizes, and only heads of whole groups
};
void attend_by_tiles(const Queue& queue, const AttendArgs& args);
void attend_by_blocks(const Queue& queue, const AttendArgs& args);

struct DrawArgs {
  static constexpr int kPartLogits = 128;
  Rows rows;
  const DrawInfo* draws;
  const float* logits;
  int vocabulary;
  ulonglong2* parts;  // [row][part]: its best rank key, and its hash
  DrawOutcome* outcomes;
};
void draw_tokens(const Queue& queue, const DrawArgs& args);

}  // namespace isobit::gpu
