#include "backends/reference/reference_backend.h"

#include <algorithm>
#include <array>
#include <map>

#include "backends/reference/attention.h"
#include "backends/reference/matmul.h"
#include "base/float_mode.h"
#include "graph/host_values.h"
#include "graph/paged_sequences.h"

namespace isobit::reference {
namespace {

class ReferenceProgram final : public Program {
 public:
  ReferenceProgram(Graph graph, const FunctionOptions& function, const Limits& limits)
      : graph_(std::move(graph)),
        function_(function),
        values_(graph_, limits),
        sequences_(limits, [this](int from, int to) { pages_[to] = pages_[from]; }) {}

  SequenceStore& sequences() override { return sequences_; }

  void run(const Batch& batch) override {
    const StandardFloatMode float_mode;
    sequences_.extend(batch);
    for (int index = 0; index < std::ssize(graph_.nodes); ++index) {
      const Node& node = graph_.nodes[index];
      for (int row = 0; row < batch.count(node.rows); ++row) {
        Operands operands{batch, batch.row(node.rows, row), row, node, {}, values_.row(index, row)};
        for (size_t i = 0; i < node.inputs.size(); ++i) {
          const bool selects = graph_.nodes[node.inputs[i]].rows != node.rows;
          operands.in[i] = values_.row(node.inputs[i], selects ? batch.wanted[row] : row);
        }
        std::visit([&](const auto& op) { this->compute(op, operands); }, node.op);
      }
    }
  }

  std::span<const float> output(int index, int wanted_row) override {
    return values_.row(graph_.outputs[index], wanted_row);
  }

 private:
  // One row of one node.
  struct Operands {
    const Batch& batch;
    const Row& row;
    int index;
    const Node& node;
    std::span<const float> in[2];
    std::span<float> out;
  };

  static void compute(const op::Input& op, const Operands& x) {
    std::copy_n(&x.batch.inputs[op.index][x.index * x.out.size()], x.out.size(), x.out.begin());
  }

  void compute(const op::Embed& op, const Operands& x) const {
    const Weight& table = graph_.weights[op.weight];
    decode_row(table.type, table.row(x.row.token), x.out);
  }

  // All rows at once, so that the weights are unpacked once.
  void compute(const op::MatMul& op, const Operands& x) const {
    if (x.index != 0) return;
    matmul(graph_.weights[op.weight], function_.activations, x.in[0].data(),
           x.batch.count(x.node.rows), x.out.data());
  }

  static void compute(const op::RmsNorm& op, const Operands& x) {
    rms_norm(x.in[0].data(), op.gain.data(), x.node.width, op.epsilon, x.out.data());
  }

  void compute(const op::Rope& op, const Operands& x) const {
    const RopeTable& table = graph_.rope_tables[op.table];
    std::vector<Rotation> rotations(table.pairs());
    table.rotations(x.row.position, x.row.long_rope, rotations.data());
    for (int at = 0; at < x.node.width; at += op.head_size) {
      rotate_head(&x.in[0][at], op.head_size, rotations.data(), table.pairs(), table.pairing,
                  &x.out[at]);
    }
  }

  void compute(const op::StoreKv& op, const Operands& x) {
    const auto [heads, size] = graph_.caches[op.cache];
    for (int head = 0; head < heads; ++head) {
      tile(op.cache, head, x.row.sequence, x.row.position)[x.row.position % kTileKeys] =
          quantize_kv(x.in[0].subspan(head * size, size), x.in[1].subspan(head * size, size));
    }
  }

  void compute(const op::Attend& op, const Operands& x) {
    const auto [kv_heads, size] = graph_.caches[op.cache];
    const int heads = x.node.width / size;
    const int begin = first_visible_key(x.row.position, op.window);
    for (int head = 0; head < heads; ++head) {
      std::vector<const Tile*> tiles;
      for (int key = 0; key <= x.row.position; key += kTileKeys) {
        tiles.push_back(&tile(op.cache, head / (heads / kv_heads), x.row.sequence, key));
      }
      const auto entry_at = [&](int key) -> const KvEntry& {
        return (*tiles[key / kTileKeys])[key % kTileKeys];
      };
      attend(x.in[0].subspan(head * size, size), op.scale, begin, x.row.position + 1, entry_at,
             x.out.subspan(head * size, size));
    }
  }

  static void compute(const op::SwiGlu& /*op*/, const Operands& x) {
    for (size_t i = 0; i < x.out.size(); ++i) x.out[i] = swiglu(x.in[0][i], x.in[1][i]);
  }

  static void compute(const op::Add& /*op*/, const Operands& x) {
    for (size_t i = 0; i < x.out.size(); ++i) x.out[i] = x.in[0][i] + x.in[1][i];
  }

  static void compute(const op::SelectWanted& /*op*/, const Operands& x) {
    std::copy(x.in[0].begin(), x.in[0].end(), x.out.begin());
  }

  using Tile = std::array<KvEntry, kTileKeys>;
  using Page = std::map<std::pair<int, int>, Tile>;  // by cache and head

  Tile& tile(int cache, int head, SequenceId sequence, int position) {
    return pages_[sequences_.pages(sequence)[position / kTileKeys]][{cache, head}];
  }

  Graph graph_;
  FunctionOptions function_;
  HostValues values_;
  std::map<int, Page> pages_;
  PagedSequences sequences_;
};

class ReferenceBackend final : public Backend {
 public:
  std::string name() const override { return "reference"; }
  std::string device() const override { return "scalar, 1 thread"; }
  bool exact() const override { return true; }

  std::unique_ptr<Program> load(Graph graph, const FunctionOptions& function,
                                const Limits& limits) const override {
    return std::make_unique<ReferenceProgram>(std::move(graph), function, limits);
  }
};

}  // namespace
}  // namespace isobit::reference

std::unique_ptr<isobit::Backend> isobit::make_reference_backend() {
  return std::make_unique<reference::ReferenceBackend>();
}
