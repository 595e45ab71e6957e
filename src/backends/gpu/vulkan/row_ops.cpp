// Maps, norms and routing.

#include "backends/gpu/vulkan/row_args.h"
#include "numerics/reduce.h"

namespace isobit::gpu::vulkan {
namespace {

#include "backends/gpu/vulkan/shaders/group_by_expert_args.h"
#include "backends/gpu/vulkan/shaders/map_args.h"
#include "backends/gpu/vulkan/shaders/norm_args.h"
#include "backends/gpu/vulkan/shaders/route_args.h"

// Moving and quantizing an element takes about as long as so many multiply-adds of a matmul.
constexpr double kElementWork = 200;

MapShaderArgs map_args(const MapArgs& call) {
  const MapOutput& out = call.out;
  return {.rows = step_args(call.rows),
          .a = call.a,
          .b = call.b,
          .to = output_args(out.rows),
          .places = out.places,
          .pairs_per_row = out.chosen == 0 ? 1 : out.chosen,
          .pair_length = out.chosen == 0 ? call.width : out.length,
          .a_width = call.a_width,
          .width = call.width};
}

void map(Recorder& recorder, int kind, const MapShaderArgs& args, Activation activation = {}) {
  recorder.dispatch({.shader = "map",
                     .constants = {kind, args.width % 4 == 0, activation},
                     .groups = {args.rows.count, divide_up(args.width, 4 * kMapThreads)},
                     .work = kElementWork * args.rows.count * args.width},
                    args);
}

void normalize(Recorder& recorder, const NormArgs& call, float epsilon, bool centers) {
  // Few rows are shared out, for the sake of latency. Many are each summed as seldom as can be.
  constexpr int kShare = 4 * kSquareLanes;
  constexpr int kFewRows = 32;
  const int fours = call.rows.count <= kFewRows || call.width <= kShare ? 1
                    : call.width <= 2 * kShare                          ? 2
                                                                        : 4;
  recorder.dispatch({.shader = "norm",
                     .constants = {centers, call.b != nullptr, call.width, fours},
                     .groups = {call.rows.count, divide_up(call.width, fours * kShare)},
                     .work = kElementWork * call.rows.count * call.width},
                    NormShaderArgs{step_args(call.rows), call.a, call.b, call.sum, call.gain,
                                   call.bias, output_args(call.out), epsilon});
}

}  // namespace

void record(Recorder& recorder, const call::Copy& call) { map(recorder, kCopyMap, map_args(call)); }

void record(Recorder& recorder, const call::Select& call) {
  map(recorder, kSelectMap, map_args(call));
}

void record(Recorder& recorder, const call::Add& call) { map(recorder, kAddMap, map_args(call)); }

void record(Recorder& recorder, const call::Scale& call) {
  MapShaderArgs args = map_args(call);
  args.b = call.gain;
  args.b_width = call.single_gain ? 1 : call.width;
  map(recorder, kScaleMap, args);
}

void record(Recorder& recorder, const call::Columns& call) {
  MapShaderArgs args = map_args(call);
  args.first = call.op.first;
  args.count = call.op.count;
  args.period = call.op.period;
  map(recorder, kColumnsMap, args);
}

void record(Recorder& recorder, const call::Activate& call) {
  MapShaderArgs args = map_args(call);
  args.limit = call.op.limit;
  map(recorder, kActivateMap, args, call.op.kind);
}

void record(Recorder& recorder, const call::MixExperts& call) {
  MapShaderArgs args = map_args(call);
  args.chosen = call.chosen;
  map(recorder, kMixMap, args);
}

void record(Recorder& recorder, const call::RmsNorm& call) {
  normalize(recorder, call, call.epsilon, false);
}

void record(Recorder& recorder, const call::LayerNorm& call) {
  normalize(recorder, call, call.epsilon, true);
}

void record(Recorder& recorder, const call::Route& call) {
  recorder.dispatch({.shader = "route",
                     .groups = {call.rows.count},
                     .work = kElementWork * call.rows.count * call.experts},
                    RouteShaderArgs{step_args(call.rows), call.logits, call.gains, call.out,
                                    call.experts, call.chosen});
}

void record(Recorder& recorder, const call::GroupByExpert& call) {
  const auto& [rows, routing] = call;
  const ExpertGroups& groups = routing.groups;
  const int workgroups = divide_up(rows.count * routing.chosen, kGroupThreads);
  recorder.dispatch(
      {.shader = "group_by_expert", .groups = {workgroups}},
      GroupShaderArgs{step_args(rows), routing.routes, groups.places, groups.pairs, groups.blocks,
                      groups.block_count, routing.experts, routing.chosen, groups.block_places,
                      groups.padded ? 1 : 0, most_expert_blocks(rows.count, routing), workgroups});
}

}  // namespace isobit::gpu::vulkan
