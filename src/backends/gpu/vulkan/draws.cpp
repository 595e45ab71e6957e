// Draws, row hashes and logprobs.

#include <algorithm>
#include <bit>

#include "backends/gpu/vulkan/row_args.h"

namespace isobit::gpu::vulkan {
namespace {

#include "backends/gpu/vulkan/shaders/draw_args.h"
#include "backends/gpu/vulkan/shaders/logprobs_args.h"

// As the shaders have them.
static_assert(kPartLogits == DrawArgs::kPartLogits);
static_assert(sizeof(DrawInfo) == 32 && sizeof(Adjustment) == 16 && sizeof(DrawOutcome) == 16);
static_assert(sizeof(ChosenToken) == 8 && sizeof(TokenLogprob) == 8);

// At most, in multiply-adds of a matmul.
constexpr double kLogitWork = 2000;

// That work on one row.
int row_threads(const Recorder& recorder) {
  return static_cast<int>(std::bit_floor(std::min(recorder.device().most_invocations, 1024) + 0u));
}

}  // namespace

void record(Recorder& recorder, const call::Draw& call) {
  const int parts = divide_up(call.vocabulary, kPartLogits);
  const DrawShaderArgs args = {step_args(call.rows), call.draws,      call.logits, call.parts,
                               call.outcomes,        call.vocabulary, parts};
  recorder.dispatch({.shader = "scan_logits",
                     .groups = {call.rows.count, divide_up(parts * kScanLanes, kScanThreads)}},
                    args);
  recorder.dispatch({.shader = "draw",
                     .constants = {row_threads(recorder)},
                     .groups = {call.rows.count},
                     .work = kLogitWork * call.rows.count * call.vocabulary},
                    args);
}

void record(Recorder& recorder, const LogprobArgs& call) {
  recorder.dispatch(
      {.shader = "logprobs",
       .constants = {row_threads(recorder)},
       .groups = {call.count},
       .work = kLogitWork * call.count * call.vocabulary},
      LogprobShaderArgs{call.logits, call.rows, call.out, call.vocabulary, call.top_count});
}

}  // namespace isobit::gpu::vulkan
