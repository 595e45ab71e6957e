#include "backends/gpu/launcher.h"

#include <algorithm>

#include "base/fail.h"

namespace isobit::gpu {
namespace {

class Launcher {
 public:
  Launcher(const Queue& queue, const Graph& graph, const Buffers& buffers, const Bucket& bucket)
      : queue_(queue),
        graph_(graph),
        buffers_(buffers),
        bucket_(bucket),
        readers_(graph.nodes.size()),
        done_(graph.nodes.size()) {
    for (int index = 0; index < node_count(); ++index) {
      for (const int input : node(index).inputs) ++readers_[input];
    }
    for (const int output : graph.outputs) ++readers_[output];
  }

  void launch_all() {
    for (size_t index = 0; index < graph_.rope_tables.size(); ++index) {
      const RopeTable& table = graph_.rope_tables[index];
      compute_rotations(queue_, bucket_.rows(RowSet::all, buffers_.step_words),
                        buffers_.turns[index], table.pairs(), table.magnitude,
                        buffers_.rotations[index]);
    }
    for (int index = 0; index < node_count(); ++index) {
      if (done_[index] || rows(index).count == 0) continue;
      std::visit([&](const auto& op) { this->launch(op, index); }, node(index).op);
    }
  }

 private:
  int node_count() const { return static_cast<int>(graph_.nodes.size()); }
  const Node& node(int index) const { return graph_.nodes[index]; }
  Rows rows(int index) const { return bucket_.rows(node(index).rows, buffers_.step_words); }
  float* floats(int index) const { return buffers_.rows[index]; }
  const float* input(int index, int which) const { return floats(node(index).inputs[which]); }

  // The node at `index`, if there is one and it is an Op whose first input is `source`.
  template <class Op>
  const Op* reader(int index, int source) const {
    const Op* op = index < node_count() ? std::get_if<Op>(&node(index).op) : nullptr;
    return op != nullptr && node(index).inputs[0] == source ? op : nullptr;
  }

  bool multiplies_quantized(int index, int source) const {
    const auto* matmul = reader<op::MatMul>(index, source);
    return matmul != nullptr && type_info(graph_.weights[matmul->weight].type).quantized;
  }

  // A node's kernel quantizes for the matmuls right after it, and writes floats only for others.
  RowOutput output(int index) {
    int matmuls = 0;
    while (multiplies_quantized(index + 1 + matmuls, index)) ++matmuls;
    return {readers_[index] > matmuls ? floats(index) : nullptr,
            matmuls > 0 ? claim_quantized(index) : QuantizedRows{}};
  }

  QuantizedRows claim_quantized(int index) {
    quantized_node_[node(index).width] = index;
    return buffers_.quantized.at(node(index).width);
  }

  void map(RowOp op, int index) {
    const float* second = node(index).inputs.size() > 1 ? input(index, 1) : nullptr;
    map_rows(queue_, rows(index), op, input(index, 0), second, node(index).width, output(index));
  }

  static void launch(const op::Input& /*op*/, int /*index*/) {}
  void launch(const op::SwiGlu& /*op*/, int index) { map(RowOp::swiglu, index); }
  void launch(const op::SelectWanted& /*op*/, int index) { map(RowOp::select, index); }

  void launch(const op::Embed& op, int index) {
    embed(queue_, rows(index), buffers_.matrices[op.weight], floats(index));
  }

  void launch(const op::RmsNorm& op, int index) {
    normalize(queue_, {rows(index), input(index, 0), nullptr, nullptr, buffers_.gains[index],
                       op.epsilon, node(index).width, output(index)});
  }

  void launch(const op::Add& /*op*/, int index) {
    const auto* norm = reader<op::RmsNorm>(index + 1, index);
    if (norm == nullptr) return map(RowOp::add, index);
    normalize(queue_,
              {rows(index), input(index, 0), input(index, 1), floats(index),
               buffers_.gains[index + 1], norm->epsilon, node(index).width, output(index + 1)});
    done_[index + 1] = true;
  }

  void launch(const op::MatMul& op, int index) {
    const int source = node(index).inputs[0];
    const DeviceMatrix& matrix = buffers_.matrices[op.weight];
    if (!multiplies_quantized(index, source)) {
      return multiply_floats(queue_, rows(index), matrix, floats(source), floats(index));
    }
    const auto held = quantized_node_.find(matrix.columns);
    if (held == quantized_node_.end() || held->second != source) {
      map_rows(queue_, rows(index), RowOp::copy, floats(source), nullptr, matrix.columns,
               {nullptr, claim_quantized(source)});
    }
    MatMulArgs args = {
        {}, 0, rows(index), buffers_.quantized.at(matrix.columns), buffers_.slice_sums};
    for (int next = index; next < index + MatMulArgs::kMaxParts; ++next) {
      const auto* other = reader<op::MatMul>(next, source);
      if (other == nullptr) break;
      if (done_[next] || buffers_.matrices[other->weight].type != matrix.type) continue;
      args.parts[args.part_count++] = {buffers_.matrices[other->weight], floats(next)};
      done_[next] = true;
    }
    multiply_quantized(queue_, args);
  }

  // The job that reads the heads of node `source`, computing them first if it is a waiting Rope.
  HeadJob read_heads(int source, int head_size) {
    HeadJob job = {rows(source), floats(source), node(source).width / head_size};
    const auto* rope = std::get_if<op::Rope>(&node(source).op);
    if (rope == nullptr || done_[source]) return job;
    done_[source] = true;
    const RopeTable& table = graph_.rope_tables[rope->table];
    job.x = input(source, 0);
    job.rotations = buffers_.rotations[rope->table];
    job.pairs = table.pairs();
    job.pairing = table.pairing;
    job.rotated = readers_[source] > 1 || !is_left_to_its_reader(source) ? floats(source) : nullptr;
    return job;
  }

  bool is_left_to_its_reader(int rope) const {
    const auto* store = reader<op::StoreKv>(rope + 1, rope);
    const auto* attend = reader<op::Attend>(rope + 1, rope);
    if (store == nullptr && attend == nullptr) return false;
    if (store != nullptr && node(rope + 1).inputs[1] == rope) return false;
    const KvCache& cache = graph_.caches[store != nullptr ? store->cache : attend->cache];
    return cache.head_size == std::get<op::Rope>(node(rope).op).head_size;
  }

  void launch(const op::Rope& op, int index) {
    if (is_left_to_its_reader(index)) return;
    prepare_heads(queue_, op.head_size, read_heads(index, op.head_size), {});
  }

  HeadJob query_job(int attend) {
    const auto& op = std::get<op::Attend>(node(attend).op);
    HeadJob job = read_heads(node(attend).inputs[0], graph_.caches[op.cache].head_size);
    job.queries = buffers_.queries;
    job.softmax_scale = op.scale;
    queries_node_ = attend;
    return job;
  }

  void launch(const op::StoreKv& op, int index) {
    const int size = graph_.caches[op.cache].head_size;
    HeadJob keys = read_heads(node(index).inputs[0], size);
    keys.values = input(index, 1);
    keys.kv = buffers_.caches[op.cache];
    // The usual next nodes rotate the queries and attend, and one kernel can prepare both.
    const auto* attend = reader<op::Attend>(index + 2, index + 1);
    const bool with_queries = attend != nullptr && attend->cache == op.cache &&
                              std::holds_alternative<op::Rope>(node(index + 1).op) &&
                              is_left_to_its_reader(index + 1) &&
                              node(index + 1).inputs[0] != index - 1 && rows(index + 2).count > 0;
    prepare_heads(queue_, size, keys, with_queries ? query_job(index + 2) : HeadJob{});
  }

  void launch(const op::Attend& op, int index) {
    const int size = graph_.caches[op.cache].head_size;
    if (queries_node_ != index) prepare_heads(queue_, size, query_job(index), {});
    AttendArgs args = {
        rows(index), buffers_.caches[op.cache], buffers_.queries, node(index).width / size,
        op.window,   buffers_.tile_sums,        {floats(index)}};
    if (args.rows.blocks > 0) {
      attend_by_blocks(queue_, args);
    } else if (size % kGroupSize == 0) {
      args.out.quantized = output(index).quantized;
    }
    if (args.rows.items > 0) attend_by_tiles(queue_, args);
  }

  const Queue& queue_;
  const Graph& graph_;
  const Buffers& buffers_;
  const Bucket& bucket_;
  std::vector<int> readers_;
  std::vector<bool> done_;
  std::map<int, int> quantized_node_;  // whose rows the buffer of each length holds
  int queries_node_ = -1;              // the Attend whose queries are ready
};

}  // namespace

void require_supported(const Graph& graph) {
  const auto require = [](std::string_view op, int head_size) {
    if (head_size <= kMaxDeviceHeadSize) return;
    fail("the cuda backend cannot run ", op, " on heads of ", head_size, " (at most ",
         kMaxDeviceHeadSize, "); use --backend cpu");
  };
  for (const KvCache& cache : graph.caches) require(op::Attend::kName, cache.head_size);
  for (const Node& node : graph.nodes) {
    if (const auto* rope = std::get_if<op::Rope>(&node.op))
      require(op::Rope::kName, rope->head_size);
  }
}

void launch_step(const Queue& queue, const Graph& graph, const Buffers& buffers,
                 const Bucket& bucket, DrawOutcome* outcomes) {
  Launcher(queue, graph, buffers, bucket).launch_all();
  if (const DrawInfo* draws = bucket.draw_infos(buffers.step_words)) {
    const int logits = graph.outputs[0];
    draw_tokens(queue,
                {bucket.rows(RowSet::wanted, buffers.step_words), draws, buffers.rows[logits],
                 graph.nodes[logits].width, buffers.draw_parts, outcomes});
  }
}

}  // namespace isobit::gpu
