// A small F32 matrix times few tokens, such as a router, is all latency. So a workgroup takes a few
// rows, and computes any norm before the matmul for itself. Each slice is a relay of eight legs,
// whose invocations have all read their weights at once.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "prelude.glsl"

layout(local_size_x = 256) in;

#include "float_chains.glsl"
#include "numerics.glsl"
#include "optional_items.glsl"
#include "square_lanes.glsl"

#include "multiply_router_args.h"
ARGUMENTS(RouterArgs);

layout(constant_id = 0) const int kSliceLength = 256;

const int kTileRows = 32;
const int kSlices = 8;
const int kChains = kRouterRows * kSlices;
const int kLegs = kSquareLanes / kChains;
const int kLegFours = kSliceLength / 4 / kLegs;
const int kOwnInputs = kSlices * kSliceLength / kSquareLanes;

// Slices start in different banks.
shared float inputs[kSlices][kSliceLength + 1];
shared float chains[kChains];

// Past the row's end both sides are zero, which changes no sum.
vec4 weights_at(int row, int four) {
  const int steps = args.columns / 4;
  const int index = (row / kTileRows * steps + min(four, steps - 1)) * kTileRows + row % kTileRows;
  return float_from_bits(ReadWord4s(args.weights).at[index] & (four < steps ? ~0u : 0u));
}

void read_own(Address rows, int row, out float x[kOwnInputs]) {
  [[unroll]] for (int i = 0; i < kOwnInputs; ++i) {
    const int at = i * kSquareLanes + own_index();
    const uint bits = ReadWords(row_at(rows, row, args.columns)).at[min(at, args.columns - 1)];
    x[i] = float_from_bits(at < args.columns ? bits : 0u);
  }
}

void share_inputs(int token) {
  float x[kOwnInputs];
  float added[kOwnInputs];
  float gains[kOwnInputs];
  read_own(args.a, token, x);
  read_own(args.b != 0 ? args.b : args.a, token, added);
  read_own(args.gain != 0 ? args.gain : args.a, 0, gains);
  if (args.gain != 0) {
    float squares = 0;
    [[unroll]] for (int i = 0; i < kOwnInputs; ++i) {
      if (args.b != 0) x[i] = plus(x[i], added[i]);
      squares = fused(x[i], x[i], squares);
    }
    const float factor = rms_factor(sum_square_lanes(squares), args.columns, args.epsilon);
    [[unroll]] for (int i = 0; i < kOwnInputs; ++i) x[i] = times(times(x[i], factor), gains[i]);
  }
  [[unroll]] for (int i = 0; i < kOwnInputs; ++i) {
    const int at = i * kSquareLanes + own_index();
    note_factor(x[i]);
    inputs[at / kSliceLength][at % kSliceLength] = at < args.columns ? x[i] : 0.0;
  }
}

void main() {
  start_noting_factors();
  const int token = int(gl_WorkGroupID.y);
  const int chain = own_index() % kChains;
  const int leg = own_index() / kChains;
  const int slice = chain / kRouterRows;
  const int row = int(gl_WorkGroupID.x) * kRouterRows + chain % kRouterRows;
  const int first_four = (slice * kLegs + leg) * kLegFours;
  vec4 weights[kLegFours];
  [[unroll]] for (int i = 0; i < kLegFours; ++i) weights[i] = weights_at(row, first_four + i);
  const bool stores =
      own_index() < kRouterRows && row < args.matrix_rows && token < row_count(args.rows);
  const float bias =
      intBitsToFloat(item_or(args.bias, min(row, args.matrix_rows - 1), 0, args.rows));
  share_inputs(token);
  [[unroll]] for (int i = 0; i < kLegFours; ++i) note_factors(weights[i]);
  if (leg == 0) chains[chain] = 0;
  const bool are_exact = native_chains_are_exact();

  float x[4 * kLegFours];
  [[unroll]] for (int i = 0; i < 4 * kLegFours; ++i) x[i] = inputs[slice][4 * leg * kLegFours + i];
  for (int turn = 0; turn < kLegs; ++turn) {
    if (turn == leg) {
      float sum = chains[chain];
      if (are_exact) {
        [[unroll]] for (int i = 0; i < 4 * kLegFours; ++i)
          sum = native_fma(weights[i / 4][i % 4], x[i], sum);
      } else {
        [[dont_unroll]] for (int i = 0; i < 4 * kLegFours; ++i)
          sum = fused(weights_at(row, first_four + i / 4)[i % 4],
                      inputs[slice][4 * leg * kLegFours + i], sum);
      }
      chains[chain] = sum;
    }
    barrier();
  }
  if (!stores) return;
  float total = 0;
  [[unroll]] for (int i = 0; i < kSlices; ++i) total = plus(total, chains[i * kRouterRows + chain]);
  // No total is -0, so adding +0 changes nothing.
  Floats(row_at(args.to, token, args.matrix_rows)).at[row] = plus(total, bias);
}
