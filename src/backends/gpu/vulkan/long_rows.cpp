// Makes the rows of r8 and q16, and reads them back.

#include "backends/gpu/vulkan/long_rows.h"

#include <algorithm>
#include <bit>

#include "backends/gpu/vulkan/row_args.h"

namespace isobit::gpu::vulkan {
namespace {

#include "backends/gpu/vulkan/shaders/long_rows_args.h"

constexpr int kInvocations = kSquareLanes;
// Of an element, in multiply-adds.
constexpr double kElementWork = 100;
static_assert(kHeldElements <= kInvocations / 2 * kLongBlock, "a norm takes one turn");

LongLines long_lines(const LongRows& rows) {
  return {rows.codes,
          rows.scales,
          rows.lines,
          rows.steps,
          {rotation_signs(0), rotation_signs(1), rotation_signs(2), rotation_signs(3)}};
}

// The most that let the invocations take a row in one turn.
int block_lanes(const Device& device, int invocations, int steps, int least) {
  const int lanes = static_cast<int>(std::bit_floor(static_cast<unsigned>(invocations / steps)));
  return std::clamp(lanes, least, std::min(device.subgroup_size, 16));
}

void quantize(Recorder& recorder, const LongOutput& out, QuantizeLongArgs args, int source,
              Activation activation = Activation::silu) {
  const Device& device = recorder.device();
  const int steps = out.rows.steps;
  const bool normalizes = source >= kNormalizedRow;
  int invocations = kInvocations;
  if (!normalizes && steps <= 8) invocations = std::max(128, device.subgroup_size);
  if (!normalizes && steps > 32 && device.most_invocations >= 1024) invocations = 1024;
  const int lanes = block_lanes(device, invocations, steps, normalizes ? 2 : 4);
  args.to = long_lines(out.rows);
  args.places = out.places;
  args.copies = out.places == nullptr ? 1 : out.copies;
  recorder.dispatch(
      {.shader = "quantize_long",
       .constants = {invocations, out.rows.wide, lanes, source, activation, args.width % 4 == 0},
       .groups = {args.pieces, args.rows.count},
       .work = kElementWork * args.rows.count * args.pieces * args.width},
      args);
}

QuantizeLongArgs arguments_of(const call::QuantizeLong& call) {
  return {.rows = step_args(call.rows), .a = call.a, .pieces = call.pieces, .width = call.length};
}

}  // namespace

void embed_long_rows(Recorder& recorder, const call::Embed& call) {
  const LongRows table = long_rows_of(call.table);
  const int lanes = block_lanes(recorder.device(), kInvocations, 1, 4);
  recorder.dispatch(
      {.shader = "embed_long",
       .constants = {kInvocations, table.wide, lanes},
       .groups = {call.rows.count, divide_up(table.steps * lanes, kInvocations)},
       .work = kElementWork * call.rows.count * call.table.columns},
      EmbedLongArgs{step_args(call.rows), long_lines(table), call.out, call.table.columns,
                    call.by == op::Embed::By::position, call.by == op::Embed::By::segment});
}

void record(Recorder& recorder, const call::QuantizeLong& call) {
  quantize(recorder, call.out, arguments_of(call), kCopiedRow);
}

void record(Recorder& recorder, const call::ActivateLong& call) {
  QuantizeLongArgs args = arguments_of(call);
  if (call.may_be_done != nullptr) {
    args.a = call.may_be_done;
    return quantize(recorder, call.out, args, kCopiedRow);
  }
  args.b = call.b;
  args.floats = call.floats;
  args.limit = call.op.limit;
  quantize(recorder, call.out, args, kActivatedRow, call.op.kind);
}

void record(Recorder& recorder, const call::NormalizeLong& call) {
  quantize(recorder, call.codes,
           {.rows = step_args(call.rows),
            .a = call.a,
            .b = call.b,
            .floats = call.out.floats,
            .sum = call.sum,
            .gain = call.gain,
            .routes = call.routes,
            .mixed = call.mixed,
            .pieces = 1,
            .width = call.width,
            .chosen = call.chosen,
            .epsilon = call.epsilon},
           call.routes != nullptr ? kMixedRow : kNormalizedRow);
}

}  // namespace isobit::gpu::vulkan
