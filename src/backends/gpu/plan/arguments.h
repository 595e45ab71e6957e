#pragma once

// What kernels take. Pointers are addresses on the device.

#include "backends/gpu/plan/layouts.h"
#include "backends/gpu/plan/long_layout.h"
#include "backends/gpu/plan/step_data.h"
#include "graph/ops.h"
#include "numerics/rope.h"

namespace isobit::gpu {

// A run of places whose pairs all chose one expert.
struct alignas(kVectorBytes) ExpertBlock {
  int expert;
  int first;
  int count;     // 0 if the block is unused
  int finished;  // 0, until a matmul counts the warps that have done with the block
};

// A pair is a row and one of its chosen experts, numbered row * chosen + slot. Grouping gives each
// pair a place, in the order of the experts, and cuts each expert's places into blocks.
struct ExpertGroups {
  int* places;          // for each pair
  int* pairs;           // for each place; -1 if it is padding
  ExpertBlock* blocks;  // those in use come first
  int* block_count;     // of those in use
  int block_places;     // the most in a block
  bool padded;          // whether block i starts at place i * block_places
};

struct ExpertRouting {
  const float* routes;  // null for a matmul without experts
  int experts;
  int chosen;
  int pairs_per_input;
  ExpertGroups groups;  // null unless the input is grouped
};

// Of `rows` rows that are grouped.
inline int most_expert_blocks(int rows, const ExpertRouting& routing) {
  const int pairs = rows * routing.chosen;
  const int blocks = routing.experts + pairs / routing.groups.block_places;
  return blocks < pairs ? blocks : pairs;
}

struct Stretch {
  const uint8_t* start;
  int bytes;
};

inline constexpr Activation kGatedBy = Activation::silu;

// Up to three matrices of one format and row length, times one input. With experts, a matrix's rows
// and tiles are those of one expert.
struct MatMulArgs {
  static constexpr int kMaxParts = 3;
  struct Part {
    DeviceMatrix matrix;
    const float* bias;  // may be null
    float* out;
  };
  Part parts[kMaxParts];
  int part_count;
  Rows rows;
  QuantizedRows input;
  float* slice_sums;
  ExpertRouting routing;
  bool follows_sibling;   // whether the work queued just before is a matmul of the same input
  bool precedes_sibling;  // the same, of the work just after
  // If it has data, it gets activate<kGatedBy> of the two parts' products, which nothing else
  // reads. They have no biases, and as many rows as whole groups.
  QuantizedRows gated;
  Stretch upcoming;  // weights that the next such call reads; may be empty
};

// Where a row op's result goes. Either may be null.
struct RowOutput {
  float* floats;
  QuantizedRows quantized;
};

struct RouteArgs {
  // The most experts that a matmul can choose from for itself.
  static constexpr int kMostInMatMul = 256;
  const float* logits;
  int experts;
  int chosen;
  const float* gains;
  float* out;
};

// The activation of the experts' gates and ups. Its results have a row for each pair.
struct ExpertGating {
  // Gates and ups are two parts, or else share one.
  enum class Layout { none, apart, halves, interleaved };
  Layout layout;
  op::Activate op;  // silu, gelu_tanh or clamped_silu
  float* gates;     // this and the next may be null
  float* ups;
  RowOutput out;
};

// With `chosen`, rows are quantized for experts: each pair gets `length` of its row, or all of it.
struct MapOutput {
  RowOutput rows;
  int chosen;
  int length;
  const int* places;  // null: each pair's own number
};

struct MapArgs {
  Rows rows;
  const float* a;
  int a_width;
  const float* b;
  int width;
  MapOutput out;
};

// With `b`, an RMS norm takes a + b and writes that to `sum` too.
struct NormArgs {
  Rows rows;
  const float* a;
  const float* b;
  float* sum;
  const float* gain;
  const float* bias;
  int width;
  RowOutput out;
};

struct Queries {
  void* codes;    // patches, whose columns are [row][head]
  float* scales;  // [row][head]
};

// Normalizes heads if there is a gain, rotates them if `pairs` is not 0, and writes to whichever
// destinations are not null.
struct HeadJob {
  Rows rows;
  const float* x;
  int heads;
  const float* gain;
  float epsilon;
  float* normalized;

  const Rotation* rotations;
  int pairs;
  RopePairing pairing;
  float* rotated;

  Queries queries;
  float softmax_scale;

  const float* values;
  KvView kv;
};

// How AttendByBlocks shares out spans and folds them in order. The counts start and end as zero.
struct SpanTurns {
  unsigned* tickets;
  int* folded;     // [row block][head][piece]: how many spans are
  void* partials;  // [row][head][piece]: their exponent and den, as floats
};

struct AttendArgs {
  Rows rows;
  KvView kv;
  Queries queries;
  int heads;
  int window;
  const float* sinks;  // may be null
  float* tile_sums;    // [item][head]
  SpanTurns spans;
  RowOutput out;  // only AttendByTiles quantizes, and only heads of whole groups
};

struct ConvolveArgs {
  Rows rows;
  StateView state;
  const float* x;
  const float* weights;
  int taps;
  int width;
  float* out;
};

struct DeltaNetArgs {
  Rows rows;
  StateView state;
  op::DeltaNet op;
  int heads;
  const float* qkv;
  const float* alpha;
  const float* beta;
  const float* rates;
  const float* alpha_bias;
  float* out;
};

struct DrawArgs {
  static constexpr int kPartLogits = 128;
  static constexpr int kSpareParts = 17;  // after each row's, for blocks that share its draw
  Rows rows;
  const DrawInfo* draws;
  const float* logits;
  int vocabulary;
  void* parts;  // [row][part]: its best rank key and its hash, of 64 bits each
  DrawOutcome* outcomes;
};

}  // namespace isobit::gpu
