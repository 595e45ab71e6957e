// The quantized matmuls for few columns, and the choice between them and those for many.

#include <algorithm>

#include "backends/gpu/vulkan/calls.h"
#include "backends/gpu/vulkan/many_columns.h"
#include "backends/gpu/vulkan/row_args.h"
#include "backends/gpu/vulkan/weights.h"

namespace isobit::gpu::vulkan {
namespace {

#include "backends/gpu/vulkan/shaders/few_columns_args.h"

constexpr int kRunTokens = 8;
// A group's gates, and its ups.
constexpr int kGatedStrips = 2 * kGroupSize / kTileRows;
// Gating has no more, and the plan mixes no more.
constexpr int kMostUnits = kGatedStrips * kMaxSlices;

// A workgroup's job, in the terms of shaders/few_columns.glsl.
struct Job {
  int source;
  int ending;
  int tokens;
  int strips;
  int invocations = 256;
  int shares = 4;
  int batch = 1;
};

Job job_for(const call::MultiplyExperts& call) {
  const ExpertRouting& routing = call.routing;
  Job job = {.source = routing.routes == nullptr         ? kPlainTokens
                       : routing.groups.pairs == nullptr ? kLonePairs
                                                         : kGroupedPairs,
             .ending = call.mixed != nullptr                              ? kMixes
                       : call.gating.layout != ExpertGating::Layout::none ? kGates
                                                                          : kOnlyStores};
  const bool lone = job.source == kPlainTokens ? call.rows.count == 1 : job.source == kLonePairs;
  job.tokens = lone ? 1 : kRunTokens;
  job.strips = job.ending == kMixes ? routing.chosen : job.ending == kGates ? kGatedStrips : 1;
  return job;
}

FewColumnsArgs arguments_of(Recorder& recorder, const call::MultiplyExperts& call, const Job& job) {
  const DeviceMatrix& first = call.parts[0].matrix;
  const ExpertRouting& routing = call.routing;
  FewColumnsArgs args = {.rows = step_args(call.rows),
                         .x = quantized_args(call.input),
                         .tables = weight_tables(recorder, first.type),
                         .routes = routing.routes,
                         .pairs = routing.groups.pairs,
                         .blocks = routing.groups.blocks,
                         .mixed = call.mixed,
                         .gates = call.gating.gates,
                         .ups = call.gating.ups,
                         .gated = output_args(call.gating.out),
                         .slices = divide_up(first.columns, slice_length(first.columns)),
                         .slice_steps = slice_length(first.columns) / kStepWeights,
                         .chosen = routing.chosen,
                         .pairs_per_input = routing.pairs_per_input,
                         .block_runs = divide_up(routing.groups.block_places, job.tokens),
                         .in_places = routing.groups.padded,
                         .interleaved = call.gating.layout == ExpertGating::Layout::interleaved,
                         .limit = call.gating.op.limit};
  for (int i = 0; i < call.part_count; ++i) {
    const auto& [matrix, bias, out] = call.parts[i];
    args.parts[i] = {matrix.data, matrix.block_scales, bias, out, matrix.rows, matrix.tiles};
    args.tiles += matrix.tiles;
  }
  return args;
}

// A matmul without experts is such a call too.
void record_few_columns(Recorder& recorder, const call::MultiplyExperts& call) {
  const Job job = job_for(call);
  const FewColumnsArgs args = arguments_of(recorder, call, job);
  const DeviceMatrix& matrix = call.parts[0].matrix;
  const int products = call.rows.count * std::max(call.routing.chosen, 1);
  const int runs = job.source == kGroupedPairs
                       ? most_expert_blocks(call.rows.count, call.routing) * args.block_runs
                   : job.ending == kMixes ? call.rows.count
                                          : divide_up(products, job.tokens);
  const int units = std::min(job.strips * kMaxSlices, kMostUnits);
  std::vector<Constant> constants = weight_constants(
      matrix.type, {job.invocations, call.input.wide, job.tokens, job.strips, units, job.source,
                    job.ending, call.gating.op.kind, job.shares, job.batch});
  recorder.dispatch(
      {.shader = "few_columns_dots",
       .constants = std::move(constants),
       .groups = {runs, job.ending == kMixes ? args.tiles : divide_up(args.tiles, job.strips)},
       .work = 1.0 * products * args.tiles * kTileRows * matrix.columns,
       .independent = call.follows_sibling},
      args);
}

}  // namespace

bool multiplies_few_pairs(const Device& /*device*/) { return true; }

void record(Recorder& recorder, const call::MultiplyExperts& call) {
  if (call.route.logits != nullptr) record(recorder, call::Route{call.route, call.rows});
  record_few_columns(recorder, call);
}

void record(Recorder& recorder, const call::MultiplyQuantized& call) {
  const int columns = call.rows.count * columns_per_token(call.input.wide);
  if (call.routing.groups.padded || (call.routing.routes == nullptr && columns > 2 * kTileColumns))
    return record_many_columns(recorder, call);
  call::MultiplyExperts few = {call};
  if (call.gated.data != nullptr) {
    few.gating = {
        .layout = ExpertGating::Layout::apart, .op = {kGatedBy}, .out = {nullptr, call.gated}};
    few.parts[0].out = few.parts[1].out = nullptr;
  }
  record_few_columns(recorder, few);
}

}  // namespace isobit::gpu::vulkan
