// r8 or q16 weights times many columns. A workgroup fetches a stage of its lines and columns while
// it multiplies the one before from shared memory, and at last passes the sums through that memory.
// To gate, half its lines are of each part.
#ifndef MULTIPLY_LONG_GLSL
#define MULTIPLY_LONG_GLSL

layout(local_size_x_id = 0) in;
layout(constant_id = 1) const bool kWide = false;
layout(constant_id = 2) const bool kGates = false;
layout(constant_id = 3) const int kLines = 128;
layout(constant_id = 4) const int kColumns = 128;
layout(constant_id = 5) const int kDepth = 8;  // vectors of a line in a stage: whole steps

#include "long_products.glsl"

const int kInvocations = int(gl_WorkGroupSize.x);
const int kLinesAtOnce = kInvocations / kDepth;
const int kLineFetches = kLines / kLinesAtOnce;
const int kFetches = (kLines + kColumns) / kLinesAtOnce;

// Odd strides keep neighbouring lines in different banks.
const int kStagedStride = kDepth + 1;
const int kSumsStride = kLines / 4 + 1;
const int kPassColumns = 32;

// Lines and then columns; later, the sums of kPassColumns columns.
const int kStagedVectors = (kLines + kColumns) * kStagedStride;
shared uvec4 staged[kStagedVectors];
// The bits of its scale, and its number.
shared uvec2 tokens[kColumns];

// The shader defines these.
void clear_sums();
void multiply_stage(int columns);
void share_sums(int first_column);

ivec4 sums_at(int column, int four) { return ivec4(staged[column * kSumsStride + four]); }

int fetched_line(int fetch) { return fetch * kLinesAtOnce + own_index() / kDepth; }

TokenRun run;
ProductPart part;
int first_tile;
uint fetched_from[kFetches];
uvec4 fetched[kFetches];

// Past the last line or column, that one repeats.
void aim_fetches() {
  const int vector = own_index() % kLineVectors;
  [[unroll]] for (int i = 0; i < kFetches; ++i) {
    int line = first_input_row(run) * kLinesEach +
               min(fetched_line(i - kLineFetches), run.count * kLinesEach - 1);
    if (i < kLineFetches) {
      const int in_expert = first_tile * kTileLines + fetched_line(i) % kPartLines;
      const int lines = part.tiles * kTileLines;
      line = run.expert * lines + weight_line(min(in_expert, lines - 1));
    }
    fetched_from[i] = vector_in_step(line, vector);
  }
}

int step_in(int stage) {
  return (stage * kDepth + (kDepth > kLineVectors ? own_index() % kDepth : 0)) >> 3;
}

void fetch_stage(int stage) {
  const int step = min(step_in(stage), args.steps - 1);
  [[unroll]] for (int i = 0; i < kFetches; ++i) {
    const Address from = i >= kLineFetches                ? step_of(args.x, args.x_lines, step)
                         : i * kLinesAtOnce >= kPartLines ? weights_step(args.parts[1], step)
                                                          : weights_step(part, step);
    fetched[i] = ReadWord4s(from).at[fetched_from[i]];
  }
}

void store_stage(int stage) {
  const bool is_past_the_end = kDepth > kLineVectors && step_in(stage) >= args.steps;
  [[unroll]] for (int i = 0; i < kFetches; ++i) {
    staged[fetched_line(i) * kStagedStride + own_index() % kDepth] =
        i >= kLineFetches && is_past_the_end ? uvec4(0) : fetched[i];
  }
}

void finish() {
  const Outlet outlet = own_outlet(part, run.expert, first_tile);
  const int pass_tokens = kPassColumns / kLinesEach;
  [[dont_unroll]] for (int first = 0; first < run.count; first += pass_tokens) {
    barrier();
    share_sums(first * kLinesEach);
    barrier();
    const int count = outlet.row < part.rows ? min(pass_tokens, run.count - first) : 0;
    [[dont_unroll]] for (int i = own_index() / kPartFours; i < count;
                         i += kInvocations / kPartFours) {
      const uvec2 token = tokens[first + i];
      store_products(part, outlet, i, int(token.y), float_from_bits(token.x));
    }
  }
}

void main() {
  run = own_run(kColumns / kLinesEach);
  if (run.count <= 0) return;
  part = own_part(kPartLines / kTileLines, first_tile);
  aim_fetches();
  fetch_stage(0);
  for (int i = own_index(); i < run.count; i += kInvocations)
    tokens[i] = uvec2(bits_of(input_scale(run, i)), token_of(run, i));
  clear_sums();
  const int stages = (args.steps * kLineVectors + kDepth - 1) / kDepth;
  [[dont_unroll]] for (int stage = 0; stage < stages; ++stage) {
    barrier();
    store_stage(stage);
    barrier();
    if (stage + 1 < stages) fetch_stage(stage + 1);
    multiply_stage(run.count * kLinesEach);
  }
  finish();
}

#endif
