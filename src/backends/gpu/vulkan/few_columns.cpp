// The quantized matmuls for few columns, and the choice between them and those for many.

#include <algorithm>

#include "backends/gpu/vulkan/calls.h"
#include "backends/gpu/vulkan/many_columns.h"
#include "backends/gpu/vulkan/matrices.h"
#include "backends/gpu/vulkan/row_args.h"
#include "backends/gpu/vulkan/weights.h"

namespace isobit::gpu::vulkan {
namespace {

#include "backends/gpu/vulkan/shaders/few_columns_args.h"

static_assert(kMostRouted == RouteArgs::kMostInMatMul);

constexpr int kMostColumns = call::MultiplyExperts::kMostColumns;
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
  int teams = kMaxSlices;
  int units = 0;
  std::optional<MatrixSize> matrices;
  int shares = 4;  // this and the next are for dots
  bool doubles = false;
};

bool is_software(const Device& device) { return device.kind == Device::Kind::software; }

// As shaders/few_columns_matrices.comp has it, at most.
int shared_bytes(const Job& job) {
  constexpr int kOtherWords = 800;
  const int stage_words = 16 * (20 + 12) + job.tokens * (28 + 6);
  return 4 * (job.teams * stage_words + job.units * job.tokens * kTileRows + kOtherWords);
}

// Returns whether the device has the matrices and the room for so many tokens.
bool use_matrices(const Device& device, int tokens, Job& job) {
  Job own = job;
  own.tokens = tokens;
  own.matrices = matrix_size(device, {kTileRows, tokens, kGroupSize});
  if (job.strips > 1) own.units = own.teams = job.strips;
  if (!own.matrices || shared_bytes(own) > device.shared_bytes ||
      own.teams * device.subgroup_size > device.most_invocations)
    return false;
  job = own;
  return true;
}

Job job_by_dots(const Device& device, const call::MultiplyExperts& call) {
  const ExpertRouting& routing = call.routing;
  Job job = {.source = kPlainTokens, .ending = kOnlyStores, .tokens = 1, .strips = 1};
  if (routing.routes != nullptr)
    job.source = routing.groups.pairs == nullptr ? kLonePairs : kGroupedPairs;
  if (job.source == kGroupedPairs || (job.source == kPlainTokens && call.rows.count > 1))
    job.tokens = kTileColumns;
  if (call.gating.layout != ExpertGating::Layout::none) job.ending = kGates;
  if (call.mixed != nullptr) job.ending = kMixes;
  // Many tokens are better served by several strips, where that still fills the device.
  const int tiles = call.parts[0].matrix.tiles * std::max(routing.experts, 1);
  if (job.ending != kOnlyStores || (job.tokens > 1 && tiles >= kMaxSlices * device.compute_units)) {
    job.strips = job.ending == kMixes ? routing.chosen : kGatedStrips;
    job.teams = kMostUnits;
    job.shares = 1;
  }
  job.units = std::min(job.strips * kMaxSlices, kMostUnits);
  // Software is slow to compile, so it doubles no more than its tests need.
  const bool long_slices = slice_length(call.parts[0].matrix.columns) > 2 * kStepWeights;
  job.doubles =
      job.tokens == 1 ? long_slices && job.shares > 1 : long_slices || !is_software(device);
  return job;
}

Job job_for(const Device& device, const call::MultiplyExperts& call) {
  Job job = job_by_dots(device, call);
  if (job.tokens == 1 || call.input.wide || (device.subgroup_size < kWarp && !is_software(device)))
    return job;
  const int most = job.source == kPlainTokens ? call.rows.count : call.routing.groups.block_places;
  const bool few = most <= kTileColumns;
  if (!use_matrices(device, few ? kTileColumns : kMostColumns, job))
    use_matrices(device, few ? kMostColumns : kTileColumns, job);
  return job;
}

FewColumnsArgs arguments_of(Recorder& recorder, const call::MultiplyExperts& call, const Job& job) {
  const DeviceMatrix& first = call.parts[0].matrix;
  const ExpertRouting& routing = call.routing;
  const int slices = divide_up(first.columns, slice_length(first.columns));
  FewColumnsArgs args = {.x = quantized_args(call.input),
                         .slices = slices,
                         .slice_steps = slice_length(first.columns) / kStepWeights,
                         .run_slices = divide_up(slices, job.teams / job.strips),
                         .row_count = call.rows.header,
                         .tables = weight_tables(recorder, first.type),
                         .routes = routing.routes,
                         .mixed = call.mixed,
                         .gated = output_args(call.gating.out),
                         .chosen = routing.chosen,
                         .pairs_per_input = routing.pairs_per_input,
                         .interleaved = call.gating.layout == ExpertGating::Layout::interleaved,
                         .limit = call.gating.op.limit,
                         .gates = call.gating.gates,
                         .ups = call.gating.ups,
                         .logits = call.route.logits,
                         .gains = call.route.gains,
                         .experts = routing.experts,
                         .block_runs = divide_up(routing.groups.block_places, job.tokens),
                         .pairs = routing.groups.pairs,
                         .blocks = routing.groups.blocks};
  static_assert(offsetof(RowSetHeader, count) == 0);
  for (int i = 0; i < call.part_count; ++i) {
    args.parts[i] = part_args(call.parts[i]);
    args.tiles += args.parts[i].tiles;
  }
  return args;
}

// A matmul without experts is such a call too.
void record_few_columns(Recorder& recorder, const call::MultiplyExperts& call) {
  const Job job = job_for(recorder.device(), call);
  // One row's workgroups route for themselves, which spares a dispatch.
  const bool routes = call.route.logits != nullptr && call.rows.count == 1;
  if (call.route.logits != nullptr && !routes) record(recorder, call::Route{call.route, call.rows});

  const FewColumnsArgs args = arguments_of(recorder, call, job);
  const DeviceMatrix& matrix = call.parts[0].matrix;
  const int products = call.rows.count * std::max(call.routing.chosen, 1);
  const int runs = job.source == kGroupedPairs
                       ? most_expert_blocks(call.rows.count, call.routing) * args.block_runs
                   : job.ending == kMixes ? call.rows.count
                                          : divide_up(products, job.tokens);
  const int team_size = job.matrices ? recorder.device().subgroup_size : 8 * job.shares;
  std::vector<Constant> constants = weight_constants(
      matrix.type, {job.teams * team_size, call.input.wide, job.tokens, job.strips, job.units,
                    routes ? kOwnRoute : job.source, job.ending, call.gating.op.kind});
  if (job.matrices) {
    constants.insert(constants.end(), {job.matrices->m, job.matrices->n, job.matrices->k});
  } else {
    constants.insert(constants.end(), {job.shares, job.doubles});
  }
  const int blocks = job.ending == kMixes ? args.tiles : divide_up(args.tiles, job.strips);
  recorder.dispatch({.shader = job.matrices ? "few_columns_matrices" : "few_columns_dots",
                     .constants = std::move(constants),
                     .groups = {runs, blocks + (routes ? 1 : 0)},
                     .work = 1.0 * products * args.tiles * kTileRows * matrix.columns,
                     .independent = call.follows_sibling},
                    args);
}

}  // namespace

void record(Recorder& recorder, const call::MultiplyExperts& call) {
  record_few_columns(recorder, call);
}

void record(Recorder& recorder, const call::MultiplyQuantized& call) {
  const int columns = call.rows.count * columns_per_token(call.input.wide);
  if (call.routing.groups.padded || (call.routing.routes == nullptr && columns > kMostColumns))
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
