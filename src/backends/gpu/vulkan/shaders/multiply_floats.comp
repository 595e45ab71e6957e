// F32, F16 or BF16 weights times a run of tokens. An invocation takes one slice of one row of each
// of the workgroup's tiles.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "prelude.glsl"

const int kTileRows = 32;
const int kSlices = 8;
layout(local_size_x = kTileRows * kSlices) in;

#include "float_chains.glsl"
#include "product_block.glsl"

layout(constant_id = 0) const int kStepWeights = 4;  // in 16 bytes
layout(constant_id = 1) const bool kIsBf16 = false;
layout(constant_id = 2) const int kTiles = 1;
layout(constant_id = 3) const int kTokens = 1;  // at most kSlices
layout(constant_id = 4) const int kBatch = 1;   // steps that are read at once

// An F16 is a multiple of 2^-24, which is as good as being large.
const bool kNotesWeights = kStepWeights == 4 || kIsBf16;

shared float slice_sums[kSlices][kTokens][kTileRows];

int lane = int(gl_LocalInvocationIndex) % kTileRows;
int slice = int(gl_LocalInvocationIndex) / kTileRows;

vec2 widened(uint halves) {
  return kIsBf16 ? vec2(bf16_to_f32(halves), bf16_to_f32(halves >> 16)) : halves_to_f32(halves);
}

vec4 four_in(uvec4 step, int four) {
  if (kStepWeights == 4) return float_from_bits(step);
  return four == 0 ? vec4(widened(step.x), widened(step.y))
                   : vec4(widened(step.z), widened(step.w));
}

// In the invocation's row.
float weight_at(Address tile, int column) {
  const int in_step = column % kStepWeights * 4 / kStepWeights;
  const uint word = ReadWords(tile).at[(column / kStepWeights * kTileRows + lane) * 4 + in_step];
  return kStepWeights == 4 ? float_from_bits(word) : widened(word >> column % 2 * 16).x;
}

// Past the last, that one repeats.
Address tile_of(ProductPart part, int expert, int tile) {
  return row_at(part.data, expert * part.tiles + min(tile, part.tiles - 1),
                args.steps * 4 * kTileRows);
}

Address input_of(TokenRun run, int token) {
  return row_at(args.x, token_of(run, token) / args.pairs_per_input, args.columns);
}

float sums[kTiles][kTokens];

void sum_own_slice(Address tiles[kTiles], Address inputs[kTokens]) {
  [[unroll]] for (int i = 0; i < kTiles * kTokens; ++i) sums[i / kTokens][i % kTokens] = 0;
  int at = slice * slice_length(args.columns);
  const int end = min(at + slice_length(args.columns), args.columns);
  const int vectors_end = args.columns % 4 == 0 ? end : 0;
  [[dont_unroll]] for (; at + kBatch * kStepWeights <= vectors_end; at += kBatch * kStepWeights) {
    uvec4 steps[kBatch][kTiles];
    [[unroll]] for (int i = 0; i < kBatch * kTiles; ++i) {
      const uint step = uint(at) / kStepWeights + i / kTiles;
      steps[i / kTiles][i % kTiles] = ReadWord4s(tiles[i % kTiles]).at[step * kTileRows + lane];
    }
    [[unroll]] for (int four = 0; four < kBatch * kStepWeights / 4; ++four) {
      vec4 weights[kTiles];
      [[unroll]] for (int tile = 0; tile < kTiles; ++tile) {
        weights[tile] = four_in(steps[4 * four / kStepWeights][tile], four % (kStepWeights / 4));
        if (kNotesWeights) note_factors(weights[tile]);
      }
      [[unroll]] for (int token = 0; token < kTokens; ++token) {
        const vec4 x = ReadFloat4s(inputs[token]).at[(at >> 2) + four];
        [[unroll]] for (int i = 0; i < 4 * kTiles; ++i) {
          const int tile = i % kTiles;
          sums[tile][token] =
              native_fma(weights[tile][i / kTiles], x[i / kTiles], sums[tile][token]);
        }
      }
    }
  }
  [[dont_unroll]] for (; at < end; ++at) {
    [[unroll]] for (int tile = 0; tile < kTiles; ++tile) {
      const float weight = weight_at(tiles[tile], at);
      if (kNotesWeights) note_factor(weight);
      [[unroll]] for (int token = 0; token < kTokens; ++token)
        sums[tile][token] = native_fma(weight, ReadFloats(inputs[token]).at[at], sums[tile][token]);
    }
  }
  for (int i = int(gl_LocalInvocationIndex); kNotesFactors && i < args.columns;
       i += kTileRows * kSlices) {
    [[unroll]] for (int token = 0; token < kTokens; ++token)
      note_factor(ReadFloats(inputs[token]).at[i]);
  }
}

float guarded_slice_sum(Address tile, Address x, int first) {
  float sum = 0;
  const int end = min(first + slice_length(args.columns), args.columns);
  [[dont_unroll]] for (int at = first; at < end; ++at)
    sum = fused(weight_at(tile, at), ReadFloats(x).at[at], sum);
  return sum;
}

void main() {
  const TokenRun run = own_run(kTokens);
  if (run.count <= 0) return;
  int first_tile;
  const ProductPart part = own_part(kTiles, first_tile);
  Address tiles[kTiles];
  Address inputs[kTokens];
  [[unroll]] for (int i = 0; i < kTiles; ++i) tiles[i] = tile_of(part, run.expert, first_tile + i);
  [[unroll]] for (int i = 0; i < kTokens; ++i) inputs[i] = input_of(run, i);
  start_noting_factors();
  if (kFmaIsFused) sum_own_slice(tiles, inputs);
  const bool are_exact = native_chains_are_exact();

  for (int tile = 0; tile < kTiles && first_tile + tile < part.tiles; ++tile) {
    if (are_exact) {
      [[unroll]] for (int i = 0; i < kTiles * kTokens; ++i) {
        if (i / kTokens == tile)
          slice_sums[slice][i % kTokens][lane] = sums[i / kTokens][i % kTokens];
      }
    } else {
      [[dont_unroll]] for (int token = 0; token < run.count; ++token) {
        slice_sums[slice][token][lane] =
            guarded_slice_sum(tile_of(part, run.expert, first_tile + tile), input_of(run, token),
                              slice * slice_length(args.columns));
      }
    }
    barrier();
    const int row = (first_tile + tile) * kTileRows + lane;
    const int token = slice;
    if (token < run.count && row < part.rows) {
      float total = 0;
      for (int i = 0; i < kSlices; ++i) total = plus(total, slice_sums[i][token][lane]);
      if (part.bias != 0)
        total = plus(total, ReadFloats(part.bias).at[run.expert * part.rows + row]);
      Floats(row_at(part.to, token_of(run, token), part.rows)).at[row] = total;
    }
    if (kTiles > 1) barrier();
  }
}
