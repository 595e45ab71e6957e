// r8 or q16 weights times few columns, where reading the weights takes the time. A workgroup takes
// one tile, or one of each part, and teams of 32 take a tile's steps in turn. Each invocation has
// one vector of four lines.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "prelude.glsl"

layout(local_size_x = 256) in;
layout(constant_id = 0) const bool kWide = false;
layout(constant_id = 1) const bool kGates = false;
layout(constant_id = 2) const int kColumns = 1;
layout(constant_id = 3) const int kBatch = 1;  // steps that a team reads at once

const int kTiles = kGates ? 2 : 1;
const int kLines = 16 * kTiles;

#include "long_products.glsl"

const int kTeamSize = 32;
const int kTeams = int(gl_WorkGroupSize.x) / kTeamSize / kTiles;  // for a tile
const int kOwnLines = kTileLines * kLineVectors / kTeamSize;

shared int totals[kColumns * kLines];

ivec4 sums_at(int column, int four) {
  const int at = column * kLines + 4 * four;
  return ivec4(totals[at], totals[at + 1], totals[at + 2], totals[at + 3]);
}

int own_line(int i) { return kOwnLines * i + own_index() % kTeamSize / kLineVectors; }

// Four invocations have sums of the same four lines. Each gets their total for one.
int total_of_one(ivec4 sums) {
  const bool is_odd = (own_index() & 1) != 0;
  const bool is_upper = (own_index() & 2) != 0;
  const ivec2 kept = is_odd ? sums.yw : sums.xz;
  const ivec2 given = is_odd ? sums.xz : sums.yw;
  const ivec2 two = kept + ivec2(shuffle_xor(given.x, 1), shuffle_xor(given.y, 1));
  return (is_upper ? two.y : two.x) + shuffle_xor(is_upper ? two.x : two.y, 2);
}

void main() {
  for (int i = own_index(); i < kColumns * kLines; i += int(gl_WorkGroupSize.x)) totals[i] = 0;
  barrier();
  const TokenRun run = own_run(kColumns / kLinesEach);
  if (run.count <= 0) return;
  int tile;
  const ProductPart part = own_part(1, tile);
  const int first_line = (run.expert * part.tiles + tile) * kTileLines;
  const int first_column = first_input_row(run) * kLinesEach;
  const int last_column = first_column + run.count * kLinesEach - 1;
  const int vector = own_index() % kLineVectors;
  const int team = own_index() / kTeamSize;
  const bool takes_ups = kGates && team >= kTeams;
  const Address to_own_part = takes_ups ? args.parts[1].data - part.data : 0;

  // What the invocation finishes.
  const int index = own_index() / kPartFours;
  Outlet outlet;
  float token_scale;
  if (index < run.count) {
    outlet = own_outlet(part, run.expert, tile);
    token_scale = input_scale(run, index);
  }

  ivec4 sums[kColumns];
  [[unroll]] for (int i = 0; i < kColumns; ++i) sums[i] = ivec4(0);
  [[dont_unroll]] for (int first = team % kTeams; first < args.steps; first += kBatch * kTeams) {
    uvec4 lines[kBatch][kOwnLines];
    [[unroll]] for (int turn = 0; turn < kBatch; ++turn) {
      const int step = min(first + turn * kTeams, args.steps - 1);
      ReadWord4s weights = ReadWord4s(weights_step(part, step) + to_own_part);
      [[unroll]] for (int i = 0; i < kOwnLines; ++i)
        lines[turn][i] = weights.at[vector_in_step(first_line + weight_line(own_line(i)), vector)];
    }
    [[unroll]] for (int turn = 0; turn < kBatch; ++turn) {
      const int step = first + turn * kTeams;
      ReadWord4s inputs = ReadWord4s(step_of(args.x, args.x_lines, min(step, args.steps - 1)));
      [[unroll]] for (int column = 0; column < kColumns; ++column) {
        uvec4 x = inputs.at[vector_in_step(min(first_column + column, last_column), vector)];
        if (turn > 0) x &= step < args.steps ? ~0u : 0u;
        [[unroll]] for (int i = 0; i < 4 * kOwnLines; ++i)
          sums[column][i % 4] = dot_bytes(lines[turn][i % 4][i / 4], x[i / 4], sums[column][i % 4]);
      }
    }
  }
  const int line = (takes_ups ? kTileLines : 0) + own_line(own_index() % 4);
  [[unroll]] for (int column = 0; column < kColumns; ++column)
    atomicAdd(totals[column * kLines + line], total_of_one(sums[column]));
  barrier();
  if (index < run.count && outlet.row < part.rows)
    store_products(part, outlet, index, token_of(run, index), token_scale);
}
