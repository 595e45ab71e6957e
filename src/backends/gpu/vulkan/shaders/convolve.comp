// An invocation takes one channel through a few of a sequence's rows. The state is [tap][channel].
#version 460
#extension GL_GOOGLE_include_directive : require
#include "prelude.glsl"

layout(local_size_x = 128) in;

#include "numerics.glsl"
#include "step.glsl"

#include "recurrence_args.h"
ARGUMENTS(ConvolveShaderArgs);

int channel;
RowBlock run;
Address state;  // null at a sequence's start

// Rows before the run count back from -1.
float input_at(int at) {
  if (at >= 0) return ReadFloats(row_at(args.x, run.first + at, args.width)).at[channel];
  const int tap = args.taps - 1 + at;
  return state == 0 || tap < 0 ? 0.0 : Floats(state).at[tap * args.width + channel];
}

void main() {
  const int row = int(gl_WorkGroupID.x);
  channel = int(gl_WorkGroupID.y * kChannelThreads + gl_LocalInvocationIndex);
  if (row >= row_count(args.rows) || channel >= args.width) return;
  const RowInfo info = row_info(args.rows, row);
  run = run_of(args.rows, info.run);
  const int first = row - run.first;
  if (first % kConvolvedRows != 0) return;
  const Address slot = args.state.in_first_slot + info.sequence * args.state.slot_bytes;
  state = info.position == 0 ? 0ul : slot;

  // The newest tap is last, and any that are missing come first.
  const int missing = kMaxTaps - args.taps;
  vec4 weights;
  vec4 window;
  [[unroll]] for (int i = 0; i < kMaxTaps; ++i) {
    weights[i] = ReadFloats(args.weights).at[max(i - missing, 0) * args.width + channel];
    window[i] = input_at(first + i + 1 - kMaxTaps);
  }
  const int end = min(run.count, first + kConvolvedRows);
  for (int at = first; at < end; ++at) {
    const float next = input_at(min(at + 1, end - 1));
    float sum = 0;
    [[unroll]] for (int i = 0; i < kMaxTaps; ++i) {
      if (i >= missing) sum = fused(weights[i], window[i], sum);
    }
    Floats(row_at(args.to, run.first + at, args.width)).at[channel] = activate(kSilu, sum, 1.0, 0.0);
    window = vec4(window.yzw, next);
  }
  for (int tap = 0; first == 0 && tap < args.taps - 1; ++tap)
    Floats(slot).at[tap * args.width + channel] = input_at(run.count - (args.taps - 1) + tap);
}
