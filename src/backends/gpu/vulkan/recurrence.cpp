// Gated DeltaNet and its convolution.

#include "numerics/recurrence.h"

#include "backends/gpu/vulkan/row_args.h"

namespace isobit::gpu::vulkan {
namespace {

#include "backends/gpu/vulkan/shaders/recurrence_args.h"

static_assert(kMaxTaps == 4 && kConvolvedRows >= kMaxTaps - 1);

// For a channel, and for an element of the state, in multiply-adds of a matmul.
constexpr double kChannelWork = 200;
constexpr double kStateWork = 50;

StateArgs state_args(const StateView& state) {
  return {state.in_first_slot, state.slot_floats * sizeof(float)};
}

}  // namespace

void record(Recorder& recorder, const call::Convolve& call) {
  recorder.dispatch({.shader = "convolve",
                     .groups = {call.rows.count, divide_up(call.width, kChannelThreads)},
                     .work = kChannelWork * call.rows.count * call.width},
                    ConvolveShaderArgs{step_args(call.rows), state_args(call.state), call.x,
                                       call.weights, call.out, call.taps, call.width});
}

void record(Recorder& recorder, const call::DeltaNet& call) {
  const op::DeltaNet& op = call.op;
  const int width = call.heads * op.value_size;
  const int columns = op.value_size % kDeltaTeams == 0 ? kDeltaTeams : kDeltaTeams / 2;
  const float scale = 1.0f / square_root(static_cast<float>(op.key_size));
  recorder.dispatch(
      {.shader = "delta_net",
       .constants = {op.key_size},
       .groups = {width / columns, call.rows.runs},
       .work = kStateWork * call.rows.count * width * op.key_size},
      DeltaNetShaderArgs{step_args(call.rows), state_args(call.state), call.qkv, call.alpha,
                         call.beta, call.rates, call.alpha_bias, call.out, call.heads, op.key_heads,
                         op.value_size, columns, op.epsilon, scale});
}

}  // namespace isobit::gpu::vulkan
