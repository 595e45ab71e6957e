// The self-check must find a fault in any kernel that a model uses, with the CPU as the device.

#include "backends/placement/self_check.h"

#include <set>

#include "backends/placement/miniature.h"
#include "families/model.h"
#include "runtime/test_model.h"
#include "support/testing.h"

namespace isobit::test {
namespace {

// One bit is wrong in the nodes that `is_in` picks, in steps of these many rows.
struct Fault {
  std::function<bool(const Graph&, const Node&)> is_in = [](auto&, auto&) { return false; };
  int fewest_rows = 1;
  int most_rows = INT_MAX;
  bool in_draws = false;
  bool in_logprobs = false;
};

class FaultyProgram final : public Program {
 public:
  FaultyProgram(Fault fault, Graph graph, const FunctionOptions& function, const Limits& limits)
      : fault_(std::move(fault)),
        graph_(std::move(graph)),
        right_(make_backend({.backend = "cpu", .threads = 1})->load(graph_, function, limits)) {}

  SequenceStore& sequences() override { return right_->sequences(); }
  void run(const Batch& batch) override {
    rows_ = batch.count(RowSet::all);
    right_->run(batch);
  }
  std::span<const float> output(int index, int wanted_row) override {
    const std::span<const float> right = right_->output(index, wanted_row);
    row_.assign(right.begin(), right.end());
    if (rows_ >= fault_.fewest_rows && rows_ <= fault_.most_rows &&
        fault_.is_in(graph_, graph_.nodes[graph_.outputs[index]])) {
      row_.back() = float_from_bits(bits_of(row_.back()) ^ 1);
    }
    return row_;
  }
  std::optional<HashedDraw> drawn(int /*wanted_row*/) const override {
    return fault_.in_draws ? std::optional(HashedDraw{}) : std::nullopt;
  }
  std::vector<Logprobs> logprobs(std::span<const ChosenToken> rows, int top_count) override {
    std::vector<Logprobs> found = right_->logprobs(rows, top_count);
    float& last = found.back().top.back().logprob;
    if (fault_.in_logprobs) last = float_from_bits(bits_of(last) ^ 1);
    return found;
  }

 private:
  Fault fault_;
  Graph graph_;
  std::unique_ptr<Program> right_;
  int rows_ = 0;
  std::vector<float> row_;
};

class FaultyDevice final : public Backend {
 public:
  explicit FaultyDevice(Fault fault) : fault_(std::move(fault)) {}
  std::string name() const override { return "faulty"; }
  std::string device() const override { return "none"; }
  bool exact() const override { return true; }
  std::unique_ptr<Program> load(Graph graph, const FunctionOptions& function,
                                const Limits& limits) const override {
    return std::make_unique<FaultyProgram>(fault_, std::move(graph), function, limits);
  }

 private:
  Fault fault_;
};

struct RandomGraph {
  explicit RandomGraph(const std::string& family, TensorType type = TensorType::q8_0)
      : bytes(random_model({.family = family, .type = type, .width = 256, .ffn_width = 768})) {}

  void check(const Fault& fault, ActivationWidth width = ActivationWidth::int8) const {
    run_self_check(FaultyDevice(fault), model.graph, {width});
  }

  std::vector<uint8_t> bytes;
  gguf::File file{bytes, "test"};
  Model model = load_model(file);
};

auto multiplies(TensorType type, int columns) {
  return [=](const Graph& graph, const Node& node) {
    const int weight = node.multiplied_weight();
    return weight >= 0 && graph.weights[weight].type == type &&
           graph.weights[weight].columns == columns;
  };
}

TEST(SelfCheck, TriesTheModelsFormatAndRowLengthAtEachKindOfStep) {
  const RandomGraph q4_k("llama", TensorType::q4_k);
  const auto is_in = multiplies(TensorType::q4_k, 768);
  for (const auto& [fewest, most] : {std::pair{1, 1}, {2, 8}, {9, 16}, {17, 512}})
    EXPECT_FAILS(q4_k.check({is_in, fewest, most}), "Q4_K");
  for (const auto& [fewest, most] : {std::pair{2, 4}, {5, 8}})
    EXPECT_FAILS(q4_k.check({is_in, fewest, most}, ActivationWidth::int16), "Q4_K");
  EXPECT_NO_THROW(RandomGraph("llama").check({is_in}));
}

TEST(SelfCheck, TriesDraws) {
  EXPECT_FAILS(RandomGraph("llama").check({.in_draws = true}), "the draw of a token");
  EXPECT_FAILS(RandomGraph("llama").check({.in_logprobs = true}), "its logprobs");
}

TEST(SelfCheck, TriesBorrowedExperts) {
  const RandomGraph graph("qwen3moe", TensorType::q4_k);
  const auto check = [&](const Fault& fault) {
    check_borrowing(FaultyDevice(fault), *make_backend({.backend = "cpu"}), graph.model.graph, {});
  };
  EXPECT_NO_THROW(check({}));
  EXPECT_FAILS(check({[](const Graph& loaded, auto&) { return loaded.lent_experts != nullptr; }}),
               "Q4_K experts copied from the host");
}

TEST(SelfCheck, TriesEveryOpOfEveryFamily) {
  std::set<std::string_view> in_any;
  for (const char* family : kDecoderFamilies) {
    const RandomGraph graph(family);
    EXPECT_NO_THROW(graph.check({})) << family;
    std::set<std::string_view> tried;
    const Miniature miniature = make_miniature(graph.model.graph);
    for (const Node& node : miniature.graph.nodes) tried.insert(node.op_name());
    for (const Node& node : graph.model.graph.nodes) {
      EXPECT_TRUE(tried.contains(node.op_name())) << family << ": " << node.op_name();
      in_any.insert(node.op_name());
    }
  }
  EXPECT_TRUE(in_any.contains("delta_net") && in_any.contains("expert_matmul"));
  const Fault in_recurrence = {
      [](auto&, const Node& node) { return node.op_name() == "delta_net"; }};
  EXPECT_FAILS(RandomGraph("qwen35").check(in_recurrence), "delta_net");
  EXPECT_NO_THROW(RandomGraph("llama").check(in_recurrence));
}

}  // namespace
}  // namespace isobit::test
