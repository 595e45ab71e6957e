#include "backends/placement/miniature.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/fail.h"
#include "formats/long_rows.h"
#include "formats/paired_mxfp4.h"
#include "formats/random_weights.h"
#include "graph/builder.h"

namespace isobit {
namespace {

// Two slices, so that their order counts, and whole blocks of every format.
constexpr int kWidth = 512;
// One tile of rows. The reference backend's time goes with this.
constexpr int kRows = 16;
constexpr int kExperts = 4;
constexpr int kExpertRows = 32;
constexpr int kWindow = 24;
constexpr float kEpsilon = 1e-5f;

template <class Op, class... Ops>
constexpr bool kIsOneOf = (std::is_same_v<Op, Ops> || ...);

class Copier {
 public:
  explicit Copier(const Graph& model) : model_(model) {}

  Miniature copy_all() {
    // A device fuses these, and quantizes in them for the matmul that follows.
    const Value sum = builder_.add(input(kWidth), builder_.scale(input(kWidth), floats(kWidth)));
    normed_ = builder_.rms_norm(sum, floats(kWidth), kEpsilon);
    multiply_if_long(normed_);
    for (const Node& node : model_.nodes) {
      std::visit([&](const auto& op) { this->copy(op, node); }, node.op);
    }
    miniature_.graph = builder_.finish({normed_});
    return std::move(miniature_);
  }

 private:
  // Whether nothing with these properties has been copied yet.
  template <class... Properties>
  bool is_new(const Node& node, Properties... properties) {
    return seen_.insert({static_cast<int>(node.op.index()), static_cast<int>(properties)...})
        .second;
  }

  std::vector<float> floats(int count) { return random_floats(random_, count); }

  std::vector<float> bias_like(const Node& node, int count) {
    return floats(node.bias.empty() ? 0 : count);
  }

  Weight weight(TensorType type, int rows, int columns) {
    auto& all = miniature_.weight_bytes;
    all.push_back(random_weights(random_, type, rows, columns));
    return {concat("test weight ", all.size()), type, rows, columns, all.back().data()};
  }

  // A device may make r8 and q16 itself, from the file's type.
  Weight weight_like(const Weight& real, int columns) {
    if (!has_long_rows(real.type) || real.stored_type() == kPairedMxfp4)
      return weight(real.type, kRows, columns);
    Weight small = weight(real.stored_type(), kRows, columns);
    small.type = real.type;
    small.file_type = real.file_type;
    return small;
  }

  // The ops around an r8 or q16 matmul have kernels of their own.
  Value multiply_if_long(Value x) {
    const auto found = std::ranges::find_if(model_.weights, has_long_rows, &Weight::type);
    if (found == model_.weights.end()) return x;
    return builder_.matmul(weight(found->type, kRows, builder_.width(x)), x);
  }

  // Values near 1.
  Value input(int width) {
    if (!inputs_.contains(width)) {
      const Value small = builder_.embed(weight(TensorType::f32, Miniature::kVocabulary, width));
      inputs_[width] = builder_.rms_norm(small, floats(width), kEpsilon);
    }
    return inputs_.at(width);
  }

  void copy(const op::Embed& op, const Node& node) {
    const TensorType type = model_.weights[op.weight].type;
    if (is_new(node, type)) builder_.embed(weight(type, Miniature::kVocabulary, kWidth));
  }

  // The length of a row decides how much shared memory a kernel asks for, so it is kept.
  void copy(const op::MatMul& op, const Node& node) {
    const Weight& real = model_.weights[op.weight];
    const auto multiply = [&](int columns) {
      if (!is_new(node, real.type, columns)) return;
      const Weight small = weight_like(real, columns);
      const Value x = input(columns);
      builder_.matmul(small, x, bias_like(node, kRows));
    };
    multiply(real.columns);
    // So few F32 rows get a router's kernel, unless their length is odd.
    if (real.type == TensorType::f32) multiply(kWidth + 1);
  }

  void copy(const op::ExpertMatMul& op, const Node& node) {
    const TensorType type = model_.weights[op.weight].type;
    if (!is_new(node, type)) return;
    const Value x = input(kWidth);
    const Value residual = input(kExpertRows);
    const Value route = builder_.route(input(kExperts), 2);
    const Weight all = weight(type, kExperts * kExpertRows, kWidth);
    const Value mixed = builder_.mix_experts(
        builder_.expert_matmul(all, x, route, bias_like(node, all.rows)), route);
    if (has_long_rows(type))
      multiply_if_long(
          builder_.rms_norm(builder_.add(residual, mixed), floats(kExpertRows), kEpsilon));
  }

  void copy(const op::Attend& op, const Node& node) {
    const KvCache& real = model_.caches[op.cache];
    const int size = real.head_size;
    if (!is_new(node, size, real.window > 0, node.bias.empty())) return;
    const RopePairing pairing =
        model_.rope_tables.empty() ? RopePairing::halves : model_.rope_tables[0].pairing;
    std::vector<double> turns = {0.159, 0.0503, 0.00159};
    turns.resize(std::min(3, size / 2));
    const int table = builder_.add_rope_table({pairing, turns});
    const auto rotated = [&](Value heads) {
      return builder_.rope(builder_.rms_norm(heads, floats(size), kEpsilon), table, size);
    };
    const Value keys = input(size);
    const Value queries = input(2 * size);
    const int cache = builder_.store_kv(rotated(keys), keys, size, real.window > 0 ? kWindow : 0);
    const Value heads = rotated(queries);
    const Value attended = builder_.attend(heads, cache, op.scale, bias_like(node, 2));
    // As before a later layer, all rows attend, so that a GPU stores a lone key in the same kernel.
    builder_.store_kv(attended, attended, size);
    // Keys are computed for all rows, so the wanted ones are selected for this.
    builder_.scale(keys, {0.5f});
  }

  void copy(const op::DeltaNet& op, const Node& node) {
    if (!is_new(node, op.key_size, op.value_size)) return;
    const Value qkv = input(2 * op.key_size + 2 * op.value_size);
    builder_.delta_net(qkv, input(2), input(2), {1, op.key_size, op.value_size, op.epsilon},
                       {-0.1f, -0.7f}, {0.3f, -0.2f});
  }

  void copy(const op::Convolve& op, const Node& node) {
    if (is_new(node, op.taps)) builder_.convolve(normed_, floats(op.taps * kWidth));
  }

  void copy(const op::Activate& op, const Node& node) {
    const bool gated = node.inputs.size() > 1;
    if (!is_new(node, op.kind, gated)) return;
    const std::optional<Value> other = gated ? std::optional(input(kWidth)) : std::nullopt;
    const Value gates = multiply_if_long(normed_);
    const bool has_matmuls = gates.node != normed_.node;
    const auto ups = gated && has_matmuls ? multiply_if_long(normed_) : other;
    multiply_if_long(builder_.activate(op.kind, gates, ups, op.limit));
  }

  void copy(const op::LayerNorm& op, const Node& node) {
    if (!is_new(node)) return;
    const std::vector<float> constants = floats(kWidth);
    builder_.layer_norm(normed_, constants, constants, op.epsilon);
  }

  void copy(const op::Add& /*op*/, const Node& node) {
    if (is_new(node)) builder_.add(normed_, input(kWidth));
  }

  void copy(const op::Columns& /*op*/, const Node& node) {
    if (is_new(node)) builder_.columns(normed_, 8, 40, 64);
  }

  template <class Op>
  void copy(const Op& /*op*/, const Node& node) {
    // These are part of those above, or only move rows.
    if (!kIsOneOf<Op, op::Input, op::RmsNorm, op::Scale, op::Rope, op::StoreKv, op::Route,
                  op::MixExperts, op::SelectWanted, op::Delegate>) {
      fail("the self-check has no miniature of the op ", node.op_name());
    }
  }

  const Graph& model_;
  Miniature miniature_;
  GraphBuilder builder_;
  Random random_{1};
  std::set<std::vector<int>> seen_;
  std::map<int, Value> inputs_;
  Value normed_{};
};

}  // namespace

Miniature make_miniature(const Graph& model) { return Copier(model).copy_all(); }

}  // namespace isobit
