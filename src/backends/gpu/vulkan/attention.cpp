// RoPE, the preparation of heads, and attention.

#include <algorithm>
#include <bit>

#include "backends/gpu/vulkan/matrices.h"
#include "backends/gpu/vulkan/row_args.h"
#include "base/fail.h"

namespace isobit::gpu::vulkan {
namespace {

#include "backends/gpu/vulkan/shaders/attention_args.h"
#include "backends/gpu/vulkan/shaders/rotations_args.h"

constexpr int kThreads = 256;
// A larger one keeps every query's scale normal, which the softmax relies on.
constexpr float kLeastSoftmaxScale = 0x1p-50f;

// As head_codes.glsl has it.
int heads_at_once(int head_size) {
  const int size = padded_head_size(head_size);
  return kThreads / (size == 96 ? 8 : size == 64 ? 16 : 32);
}

std::vector<Constant> layout_constants(int head_size, KvNarrow narrow) {
  return {padded_head_size(head_size), narrow.keys ? 1 : 2, narrow.values ? 1 : 2};
}

// For head_codes.glsl.
std::vector<Constant> head_constants(int size, KvNarrow narrow, const HeadJob& keys,
                                     const HeadJob& queries) {
  const RopePairing pairing = (queries.heads > 0 ? queries : keys).pairing;
  const auto is_whole = [&](const HeadJob& job) {
    return job.heads == 0 || (2 * job.pairs == padded_head_size(size) && job.pairing == pairing &&
                              job.normalized == nullptr && job.rotated == nullptr);
  };
  const int whole_kind = pairing == RopePairing::adjacent ? kWholeAdjacent : kWholeHalves;
  std::vector<Constant> constants = layout_constants(size, narrow);
  constants.emplace_back(is_whole(keys) && is_whole(queries) ? whole_kind : kAnyHeads);
  constants.emplace_back(keys.gain != nullptr || queries.gain != nullptr);
  return constants;
}

// A code of 16 bits takes four products of bytes, and the softmax as long as 32 more elements.
double work_of(const AttendArgs& call, double rows_times_keys) {
  return rows_times_keys * call.heads * 8 * (padded_head_size(call.kv.head_size) + 32);
}

HeadArgs head_args(const HeadJob& job) {
  return {step_args(job.rows),
          job.x,
          job.gain,
          job.normalized,
          job.rotations,
          job.rotated,
          job.heads,
          job.epsilon,
          job.pairs,
          job.pairing == RopePairing::adjacent ? 1 : 0};
}

void set_jobs(AttentionArgs& args, const HeadJob& keys, const HeadJob& queries) {
  if (queries.heads > 0 && !(queries.softmax_scale >= kLeastSoftmaxScale))
    fail("vulkan: expected an attention scale of at least 2^-50, found ", queries.softmax_scale);
  args.jobs[kKeyJob] = head_args(keys);
  args.jobs[kValueJob] = {.x = keys.values,
                          .rotations = keys.rotations,
                          .heads = keys.values != nullptr ? keys.heads : 0};
  args.jobs[kQueryJob] = head_args(queries);
  args.base_two_scale = query_scale(1, queries.softmax_scale);
}

AttentionArgs attention_args(const KvView& kv, const Queries& queries, int head_size) {
  return {.cache = {kv.in_first_page, kv.page_bytes, kv.pool, kv.heads},
          .query_codes = queries.codes,
          .query_scales = queries.scales,
          .size = head_size};
}

AttentionArgs attention_args(const AttendArgs& call) {
  AttentionArgs args = attention_args(call.kv, call.queries, call.kv.head_size);
  args.rows = step_args(call.rows);
  args.sinks = call.sinks;
  args.sums = call.tile_sums;
  args.result = output_args(call.out);
  args.heads = call.heads;
  args.window = call.window;
  args.sharing = call.heads / call.kv.heads;
  return args;
}

void fold(Recorder& recorder, const AttentionArgs& args, double entries) {
  constexpr int kGroupElements = 32;
  recorder.dispatch({.shader = "fold_attention",
                     .constants = {padded_head_size(args.size)},
                     .groups = {divide_up(args.size, kGroupElements), args.heads, args.rows.count},
                     .work = 64 * entries * args.heads * args.size},
                    args);
}

struct BlockShape {
  int queries;  // of a workgroup
  std::optional<MatrixSize> matrices;
};

BlockShape block_shape(const Device& device, int head_size) {
  const int size = padded_head_size(head_size);
  // Larger heads leave less room, in shared memory and in registers.
  const int most_queries = size > kHeadPiece ? 16 : 32;
  // A subgroup multiplies one matrix of lines, so there must be enough of them for a tile. With 8
  // rows or more, each invocation has its sums in fours.
  const std::optional<MatrixSize> matrices = matrix_size(device);
  if (matrices && kThreads / device.least_subgroup_size * matrices->n >= kTileKeys &&
      matrices->m >= 8) {
    // The staged lines, the scales and the lanes' words; then each query's two rows and factors.
    constexpr int kCommonBytes = 13 << 10;
    const int query_bytes = 4 * kTileKeys + 2 * size + 3 * kVectorBytes;
    for (const int queries : {most_queries, 16}) {
      if (kCommonBytes + queries * query_bytes <= device.shared_bytes) return {queries, matrices};
    }
  }
  return {most_queries, std::nullopt};
}

}  // namespace

void record(Recorder& recorder, const call::Rotations& call) {
  constexpr int kGroupPairs = 32;
  RotationsArgs args = {.rows = step_args(call.rows),
                        .turns = call.turns,
                        .rotations = call.out,
                        .quarter_turn = std::bit_cast<uint64_t>(kTwoPi / 4),
                        .pairs = call.pairs,
                        .base = call.magnitude.base,
                        .growth = call.magnitude.growth,
                        .period = call.magnitude.period};
  for (int n = 1; n <= std::ssize(args.reciprocals); ++n)
    args.reciprocals[n - 1] = std::bit_cast<uint64_t>(1.0 / (n * (n + 1)));
  recorder.dispatch({.shader = "rotations",
                     .groups = {call.rows.count, divide_up(call.pairs, kGroupPairs)},
                     .work = 2e4 * call.rows.count * call.pairs},
                    args);
}

void record(Recorder& recorder, const call::PrepareHeads& call) {
  const auto& [size, first, second] = call;
  AttentionArgs args = attention_args(first.kv, second.queries, size);
  set_jobs(args, first, second);
  const int first_rows = heads_at_once(size) / (first.values != nullptr ? 2 : 1);
  const int groups = std::max(divide_up(first.rows.count, first_rows),
                              divide_up(second.rows.count, heads_at_once(size)));
  const int heads = first.heads + second.heads;
  recorder.dispatch({.shader = "prepare_heads",
                     .constants = head_constants(size, first.kv.narrow, first, second),
                     .groups = {groups, heads},
                     .work = 256.0 * groups * heads * heads_at_once(size) * size},
                    args);
}

void record(Recorder& recorder, const call::AttendByTiles& call) {
  AttentionArgs args = attention_args(call);
  set_jobs(args, call.keys, call.unprepared);
  const int units = call.whole_rows ? call.rows.count : call.rows.items;
  const int at_once = 2 * recorder.device().compute_units;

  // Where workgroups are few, each takes fewer queries, and so less time.
  const int most_queries = padded_head_size(args.size) > kHeadPiece ? 4 : 8;
  const int wanted_parts = std::max(at_once / 2 / (units * call.kv.heads), 1);
  args.part_queries =
      divide_up(args.sharing, std::max(wanted_parts, divide_up(args.sharing, most_queries)));
  const int parts = divide_up(args.sharing, args.part_queries);
  if (!call.whole_rows) args.item_groups = std::clamp(at_once / (call.kv.heads * parts), 1, units);
  const double keys = 1.0 * units * (call.whole_rows ? kSpanKeys : kTileKeys);
  recorder.dispatch(
      {.shader = "attend_by_tiles",
       .constants = head_constants(args.size, call.kv.narrow, call.keys, call.unprepared),
       .groups = {call.kv.heads, parts, call.whole_rows ? units : args.item_groups},
       .work = work_of(call, keys)},
      args);
  if (!call.whole_rows) fold(recorder, args, units);
}

void record(Recorder& recorder, const call::AttendByBlocks& call) {
  const Device& device = recorder.device();
  AttentionArgs args = attention_args(call);
  const auto [queries, matrices] = block_shape(device, args.size);
  const int rows = call.rows.count;
  args.parts = divide_up(std::min(rows, RowBlock::kMaxRows) * args.sharing, queries);

  // Few rows would leave the device idle, unless each span has its own workgroups.
  const int sums = rows * call.most_spans;
  const bool are_few = rows * call.heads < 2 * device.compute_units * queries;
  if (are_few && call.most_spans > 1 && static_cast<size_t>(sums) <= call.most_items)
    args.row_spans = call.most_spans;

  const double depth = 1.0 * call.most_spans * kSpanKeys;
  const double keys = call.window > 0 ? std::min(depth, call.window + 2.0 * kTileKeys) : depth;
  Dispatch dispatch = {
      .shader = "attend_by_blocks",
      .constants = layout_constants(args.size, call.kv.narrow),
      .groups = {call.kv.heads * args.parts, call.rows.blocks, std::max(args.row_spans, 1)},
      .work = work_of(call, rows * keys)};
  dispatch.constants.emplace_back(queries);
  if (matrices) {
    dispatch.shader = "attend_by_blocks_matrices";
    // Counted as dot products, a deep dispatch would be cut into parts too small to fill a card.
    constexpr double kSpeedOverDots = 4;
    dispatch.work /= kSpeedOverDots;
    dispatch.constants.insert(dispatch.constants.end(), {matrices->m, matrices->n, matrices->k});
    dispatch.subgroup_size = std::min(device.subgroup_size, kThreads * matrices->n / kTileKeys);
  }
  recorder.dispatch(std::move(dispatch), args);
  if (args.row_spans > 0) fold(recorder, args, sums);
}

}  // namespace isobit::gpu::vulkan
