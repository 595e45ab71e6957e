// Attention, and the chains of a norm, a rotation and a reader that one kernel does for each head.

#include "backends/gpu/plan/planner.h"

namespace isobit::gpu {
namespace {

// Whether attention's kernel can store these keys itself. Its output may reuse their floats' room.
bool can_store(const AttendArgs& args, const HeadJob& keys) {
  return keys.rows.info == args.rows.info && keys.kv.in_first_page == args.kv.in_first_page &&
         keys.x != args.out.floats && keys.values != args.out.floats;
}

}  // namespace

// 0 for a node that does not work on heads.
int Planner::head_size_of(int index) const {
  const Op& op = node(index).op;
  if (const auto* rope = std::get_if<op::Rope>(&op)) return rope->head_size;
  if (const auto* store = std::get_if<op::StoreKv>(&op))
    return graph_.caches[store->cache].head_size;
  if (const auto* attend = std::get_if<op::Attend>(&op))
    return graph_.caches[attend->cache].head_size;
  return normalizes_heads(index) ? static_cast<int>(node(index).gain.size()) : 0;
}

bool Planner::is_left_to_its_reader(int index) const {
  const int next = index + 1;
  const bool is_norm = normalizes_heads(index);
  if (!is_norm && !std::holds_alternative<op::Rope>(node(index).op)) return false;
  const bool continues = reader<op::StoreKv>(next, index) != nullptr ||
                         reader<op::Attend>(next, index) != nullptr ||
                         (is_norm && reader<op::Rope>(next, index) != nullptr);
  return continues && head_size_of(next) == head_size_of(index);
}

// The job that reads the heads of node `source`, first computing those of its chain that wait.
HeadJob Planner::read_heads(int source, int head_size) {
  HeadJob job = {.rows = rows(source), .heads = node(source).width / head_size};
  // Returns where the node's rows go, if any but the chain read them.
  const auto take = [&] {
    planned_[source] = true;
    float* out = readers_[source] > 1 || !is_left_to_its_reader(source) ? floats(source) : nullptr;
    source = node(source).inputs[0];
    return out;
  };
  if (const auto* rope = std::get_if<op::Rope>(&node(source).op);
      rope != nullptr && !planned_[source]) {
    const RopeTable& table = graph_.rope_tables[rope->table];
    job.rotations = buffers_.rotations[rope->table];
    job.pairs = table.pairs();
    job.pairing = table.pairing;
    job.rotated = take();
  }
  if (normalizes_heads(source) && !planned_[source]) {
    job.gain = buffers_.gains[source];
    job.epsilon = std::get<op::RmsNorm>(node(source).op).epsilon;
    job.normalized = take();
  }
  job.x = floats(source);
  return job;
}

void Planner::add_heads(int index) {
  const int size = head_size_of(index);
  calls_.emplace_back(call::PrepareHeads{size, read_heads(index, size)});
}

HeadJob Planner::query_job(int attend) {
  HeadJob job = read_heads(node(attend).inputs[0], head_size_of(attend));
  job.queries = buffers_.queries;
  job.softmax_scale = std::get<op::Attend>(node(attend).op).scale;
  queries_node_ = attend;
  return job;
}

void Planner::add(const op::StoreKv& op, int index) {
  const int size = head_size_of(index);
  if (const int values = node(index).inputs[1]; !planned_[values]) add_heads(values);
  // The usual next nodes prepare the queries and attend, and one kernel can do both chains.
  int attend = index + 1;
  while (attend < node_count() && is_left_to_its_reader(attend)) ++attend;
  const bool with_queries =
      attend < node_count() && std::holds_alternative<op::Attend>(node(attend).op) &&
      head_size_of(attend) == size && rows(attend).count > 0 && planned_[node(index + 1).inputs[0]];
  HeadJob keys = read_heads(node(index).inputs[0], size);
  keys.values = input(index, 1);
  keys.kv = buffers_.caches[op.cache];
  calls_.emplace_back(call::PrepareHeads{size, keys, with_queries ? query_job(attend) : HeadJob{}});
}

void Planner::add(const op::Attend& op, int index) {
  const int size = head_size_of(index);
  if (queries_node_ != index) calls_.emplace_back(call::PrepareHeads{size, {}, query_job(index)});
  AttendArgs args = {.rows = rows(index),
                     .kv = buffers_.caches[op.cache],
                     .queries = buffers_.queries,
                     .heads = node(index).width / size,
                     .window = graph_.caches[op.cache].window,
                     .sinks = buffers_.biases[index],
                     .tile_sums = buffers_.tile_sums,
                     .spans = buffers_.spans,
                     .out = {floats(index)}};
  auto& heads = std::get<call::PrepareHeads>(calls_.back());
  call::AttendByTiles tiles = {args, heads.second, {}};
  const auto& set = bucket_.sets[static_cast<int>(bucket_.stored_as(node(index).rows))];
  tiles.whole_rows = set.shallow;
  if (args.rows.blocks > 0) {
    calls_.emplace_back(call::AttendByBlocks{args, set.spans, buffers_.most_items});
    if (args.rows.items > 0) calls_.emplace_back(tiles);
    return;
  }
  heads.second = {};
  if (bucket_.lone_rows && can_store(args, heads.first)) std::swap(tiles.keys, heads.first);
  if (heads.first.heads == 0) calls_.pop_back();
  if (size % kGroupSize == 0) tiles.out.quantized = output(index).quantized;
  calls_.emplace_back(tiles);
}

}  // namespace isobit::gpu
