#pragma once

// The calls of r8 and q16.

#include "backends/gpu/plan/arguments.h"

namespace isobit::gpu::call {

struct MultiplyLong : MatMulArgs {
  // The most columns that take the same weights.
  int longest_run() const {
    const int places = routing.groups.pairs == nullptr ? 1 : routing.groups.block_places;
    const bool all = routing.routes == nullptr || rows.count < places;
    return (all ? rows.count : places) * columns_per_token(codes.wide);
  }

  LongRows codes;
  LongRows next_weights[kMaxParts];  // of the next such call, if they are known before it
  // A backend may write SiLU of the first part times the second here, and leave out the parts
  // unless others read them. It must then skip that work in the ActivateLong that `may_be_done`.
  float* activated;
  bool parts_are_read;
};

struct QuantizeLong {
  Rows rows;
  int pieces;  // of a row, each with its own scale
  int length;  // of a piece
  const float* a;
  LongOutput out;
};

struct ActivateLong : QuantizeLong {
  op::Activate op;
  float* floats;  // this and the next two may be null
  const float* b;
  const float* may_be_done;
};

// With `routes`, `b` is what experts gave, and is mixed first.
struct NormalizeLong : NormArgs {
  float epsilon;
  LongOutput codes;
  const float* routes;
  int chosen;
  float* mixed;  // may be null
};

}  // namespace isobit::gpu::call
