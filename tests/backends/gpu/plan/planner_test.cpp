// What a GPU is asked to do for a step. None of this needs one.

#include "backends/gpu/plan/planner.h"

#include <deque>
#include <numeric>

#include "backends/gpu/plan/borrowing.h"
#include "graph/builder.h"
#include "support/testing.h"

namespace isobit::gpu {
namespace {

constexpr int kWidth = 64;
constexpr Limits kLimits = {64, 4, 1, 128, 0, 64};

class HostMemory final : public Memory {
 public:
  void* device_bytes(size_t bytes) override { return blocks_.emplace_back(bytes).data(); }
  void* host_bytes(size_t bytes) override { return device_bytes(bytes); }

 private:
  std::deque<std::vector<char>> blocks_;
};

// A layer as Llama has it. Its one tap is the stream before the last norm.
Graph one_layer(TensorType values_type = TensorType::q8_0) {
  GraphBuilder g;
  const auto weight = [](const char* name, TensorType type = TensorType::q8_0) {
    return Weight{name, type, kWidth, kWidth, nullptr};
  };
  const auto norm = [&](Value x) { return g.rms_norm(x, std::vector<float>(kWidth, 1), 1e-5f); };
  const int table = g.add_rope_table({RopePairing::halves, {0.1}});
  const Value x = g.embed(weight("table"));
  const Value normed = norm(x);
  const Value keys = g.matmul(weight("k"), normed);
  const Value values = g.matmul(weight("v", values_type), normed);
  const int cache = g.store_kv(g.rope(keys, table, kWidth), values, kWidth);
  const Value queries = g.rope(g.matmul(weight("q"), normed), table, kWidth);
  const Value stream = g.add(g.matmul(weight("o"), g.attend(queries, cache, 1)), normed);
  return g.finish(g.matmul(weight("output"), norm(stream)), {stream});
}

class Plan {
 public:
  Plan(const Graph& graph, int rows, int with_logits, int taps_only = 0)
      : buffers(graph, {}, kLimits, 0, memory_) {
    PagedSequences sequences(graph, kLimits, nullptr, nullptr);
    const SequenceId sequence = sequences.open();
    Batch batch = {.wanted = std::vector<int>(with_logits + taps_only), .taps_only = taps_only};
    for (int row = 0; row < rows; ++row) batch.rows.push_back({0, row, sequence});
    std::iota(batch.wanted.begin(), batch.wanted.end(), 0);
    batch.draws.resize(with_logits);
    sequences.extend(batch);
    StepWriter writer(graph, ActivationWidth::int8, kLimits, buffers.written_words);
    calls = Planner::plan(graph, buffers, writer.write(batch, sequences));
  }

  template <class... Kinds>
  bool ends_with() const {
    const std::vector<size_t> expected = {Call(Kinds{}).index()...};
    return calls.size() >= expected.size() &&
           std::ranges::equal(std::span(calls).last(expected.size()), expected, {}, &Call::index);
  }

 private:
  HostMemory memory_;

 public:
  Buffers buffers;
  std::vector<Call> calls;
};

using namespace call;

TEST(Planner, FusesNormsRotationsAndQuantizingIntoTheirNeighbours) {
  const Plan plan(one_layer(), 1, 1);
  ASSERT_EQ(plan.calls.size(), 12);
  EXPECT_TRUE((plan.ends_with<Rotations, Embed, RmsNorm, MultiplyQuantized, PrepareHeads, Select,
                              MultiplyQuantized, AttendByTiles, MultiplyQuantized, RmsNorm,
                              MultiplyQuantized, call::Draw>()));
  const auto& keys_and_values = std::get<MultiplyQuantized>(plan.calls[3]);
  EXPECT_EQ(keys_and_values.part_count, 2);
  EXPECT_EQ(std::get<RmsNorm>(plan.calls[2]).out.quantized.data, keys_and_values.input.data);
  EXPECT_NE(std::get<RmsNorm>(plan.calls[9]).sum, nullptr);
}

TEST(Planner, LeavesOnlyALoneRowsKeyToAttention) {
  GraphBuilder g;
  const Value x = g.input(kWidth);
  const Value attended = g.attend(x, g.store_kv(x, x, kWidth), 1);
  g.store_kv(attended, attended, kWidth);
  const Graph graph = g.finish({x});

  const Plan lone(graph, 1, 0);
  ASSERT_EQ(lone.calls.size(), 2);
  EXPECT_EQ(std::get<AttendByTiles>(lone.calls[0]).keys.heads, 1);
  EXPECT_TRUE(std::get<AttendByTiles>(lone.calls[0]).whole_rows);

  // The second row sees the first one's key.
  const Plan two(graph, 2, 0);
  ASSERT_TRUE((two.ends_with<PrepareHeads, AttendByTiles, PrepareHeads>()));
  EXPECT_EQ(std::get<AttendByTiles>(two.calls[1]).keys.heads, 0);
  EXPECT_FALSE(std::get<AttendByTiles>(two.calls[1]).whole_rows);
}

TEST(Planner, GivesEachMatMulItsOwnEncoding) {
  const Plan plan(one_layer(TensorType::f16), 1, 0);
  ASSERT_TRUE((plan.ends_with<RmsNorm, MultiplyQuantized, MultiplyFloats, PrepareHeads>()));
  const RowOutput& normed = std::get<RmsNorm>(plan.calls[2]).out;
  EXPECT_EQ(std::get<MultiplyQuantized>(plan.calls[3]).input.data, normed.quantized.data);
  EXPECT_EQ(std::get<MultiplyFloats>(plan.calls[4]).x, normed.floats);
  EXPECT_NE(normed.floats, nullptr);
}

TEST(Planner, QuantizesForLongSumsInTheNormAndTheActivation) {
  for (const bool tapped : {false, true}) {
    GraphBuilder g;
    const auto times = [&](const char* name, Value x) {
      return g.matmul({name, TensorType::r8, kWidth, kWidth, nullptr}, x);
    };
    const Value x = g.embed({"table", TensorType::r8, kWidth, kWidth, nullptr});
    const Value normed = g.rms_norm(x, std::vector<float>(kWidth, 1), 1e-5f);
    const Value gates = times("gate", normed);
    const Value down = times("down", g.swiglu(gates, times("up", normed)));
    const Plan plan(g.finish(times("output", down), {tapped ? normed : x}), 3, 3);
    ASSERT_TRUE((plan.ends_with<NormalizeLong, MultiplyLong, ActivateLong, MultiplyLong,
                                QuantizeLong, MultiplyLong, call::Draw>()));
    EXPECT_EQ(std::get<NormalizeLong>(plan.calls.end()[-7]).out.floats != nullptr, tapped);
    EXPECT_EQ(std::get<MultiplyLong>(plan.calls.end()[-6]).part_count, 2);
    EXPECT_EQ(std::get<ActivateLong>(plan.calls.end()[-5]).floats, nullptr);
  }
}

// Its tap is the gates if `tapped`.
Graph feed_forward(int hidden, TensorType up_type, bool tapped = false) {
  GraphBuilder g;
  const Value x = g.embed({"table", TensorType::q8_0, kWidth, kWidth, nullptr});
  const Value gates = g.matmul({"gate", TensorType::q8_0, hidden, kWidth, nullptr}, x);
  const Value up = g.matmul({"up", up_type, hidden, kWidth, nullptr}, x);
  const Value down =
      g.matmul({"down", TensorType::q8_0, kWidth, hidden, nullptr}, g.swiglu(gates, up));
  return g.finish(down, {tapped ? gates : x});
}

TEST(Planner, GatesInTheMatMulUnlessTheProductsOrTheInputAreStillRead) {
  const Plan plan(feed_forward(2 * kWidth, TensorType::q8_0), 3, 3);
  ASSERT_TRUE((plan.ends_with<MultiplyQuantized, MultiplyQuantized, call::Draw>()));
  const auto& gating = std::get<MultiplyQuantized>(plan.calls.end()[-3]);
  const auto& down = std::get<MultiplyQuantized>(plan.calls.end()[-2]);
  EXPECT_EQ(gating.gated.data, down.input.data);
  EXPECT_EQ(gating.upcoming.start, down.parts[0].matrix.data);

  for (const Graph& graph :
       {feed_forward(2 * kWidth, TensorType::q8_0, true), feed_forward(kWidth, TensorType::q8_0)})
    EXPECT_TRUE((Plan(graph, 3, 3).ends_with<Activate, MultiplyQuantized, call::Draw>()));
}

TEST(Planner, MarksBothOfTwoMatMulsOfOneInput) {
  const Plan plan(feed_forward(2 * kWidth, TensorType::q4_0), 3, 3);
  ASSERT_TRUE((plan.ends_with<MultiplyQuantized, MultiplyQuantized, Activate, MultiplyQuantized,
                              call::Draw>()));
  const auto& gate = std::get<MultiplyQuantized>(plan.calls.end()[-5]);
  const auto& up = std::get<MultiplyQuantized>(plan.calls.end()[-4]);
  EXPECT_TRUE(gate.precedes_sibling && up.follows_sibling);
  EXPECT_FALSE(gate.follows_sibling || up.precedes_sibling);
}

// A layer of 8 experts, 2 of them chosen.
Graph sparse_layer(Activation activation = Activation::silu, bool normed = false) {
  constexpr int kExperts = 8;
  GraphBuilder g;
  const Value x = g.rms_norm(g.embed({"table", TensorType::q8_0, kWidth, kWidth, nullptr}),
                             std::vector<float>(kWidth, 1), 1e-5f);
  const Value route =
      g.route(g.matmul({"router", TensorType::f32, kExperts, kWidth, nullptr}, x), 2);
  const auto times = [&](const char* name, Value input) {
    return g.expert_matmul({name, TensorType::q8_0, kExperts * kWidth, kWidth, nullptr}, input,
                           route);
  };
  const Value gates = times("gate", x);
  const Value ups = times("up", x);
  const Value mixed = g.mix_experts(times("down", g.activate(activation, gates, ups)), route);
  return g.finish(
      {normed ? g.rms_norm(g.add(x, mixed), std::vector<float>(kWidth, 1), 1e-5f) : mixed});
}

TEST(Planner, GivesALoneRowsExpertsThreeCalls) {
  const Plan plan(sparse_layer(), 1, 1);
  ASSERT_TRUE(
      (plan.ends_with<Embed, MultiplyFloats, MultiplyExperts, MultiplyExperts, call::Draw>()));
  EXPECT_NE(std::get<MultiplyFloats>(plan.calls[1]).norm.gain, nullptr);
  const auto& gates = std::get<MultiplyExperts>(plan.calls[2]);
  const auto& downs = std::get<MultiplyExperts>(plan.calls[3]);
  EXPECT_NE(gates.route.logits, nullptr);
  EXPECT_EQ(gates.gating.out.quantized.data, downs.input.data);
  EXPECT_FALSE(gates.routes_are_ready);
  EXPECT_TRUE(downs.routes_are_ready);
  EXPECT_NE(downs.mixed, nullptr);
}

TEST(Planner, AwaitsBlocksOfPairsOnlyFromTheCallThatCountsThem) {
  const Plan plan(sparse_layer(), 4, 4);
  ASSERT_TRUE((plan.ends_with<Route, GroupByExpert, MultiplyExperts, MultiplyExperts, MixExperts,
                              call::Draw>()));
  EXPECT_TRUE(std::get<MultiplyExperts>(plan.calls.end()[-4]).counts_finished);
  EXPECT_TRUE(std::get<MultiplyExperts>(plan.calls.end()[-3]).awaits_finished);

  const Plan unfused(sparse_layer(Activation::gelu_erf), 4, 4);
  ASSERT_TRUE(
      (unfused.ends_with<MultiplyExperts, Activate, MultiplyExperts, MixExperts, call::Draw>()));
  const auto& downs = std::get<MultiplyExperts>(unfused.calls.end()[-3]);
  EXPECT_FALSE(downs.awaits_finished || downs.routes_are_ready);
}

TEST(Planner, OffersAMixToTheNormOfItsSum) {
  const Plan plan(sparse_layer(Activation::silu, true), 4, 4);
  ASSERT_TRUE((plan.ends_with<MixExperts, RmsNorm, call::Draw>()));
  const auto& norm = std::get<RmsNorm>(plan.calls.end()[-2]);
  EXPECT_TRUE(std::get<MixExperts>(plan.calls.end()[-3]).may_wait && norm.mix.may_wait);
  EXPECT_EQ(norm.mix.out.rows.floats, norm.b);

  const Plan unread(sparse_layer(), 4, 4);
  EXPECT_FALSE(std::get<MixExperts>(unread.calls.end()[-2]).may_wait);
}

TEST(Planner, ComputesNoLogitsForRowsThatWantOnlyTaps) {
  EXPECT_TRUE(
      (Plan(one_layer(), 40, 0, 40).ends_with<AttendByBlocks, Copy, MultiplyQuantized, Add>()));
  const Plan mixed(one_layer(), 40, 1, 39);
  ASSERT_TRUE((mixed.ends_with<Add, RmsNorm, MultiplyQuantized, call::Draw>()));
  EXPECT_EQ(std::get<Add>(mixed.calls.end()[-4]).rows.count, 64);
  EXPECT_EQ(std::get<MultiplyQuantized>(mixed.calls.end()[-2]).rows.count, 1);
}

// Two layers of 8 experts, of which a row takes 2. The second is only for the wanted rows.
LentExperts two_lent_layers() {
  GraphBuilder g;
  LentExperts lent;
  const auto layer = [&](const std::string& prefix, Value x) {
    const Value route = g.route(g.columns(x, 0, 8, kWidth), 2);
    const auto multiply = [&](const char* name, Value input) {
      const Weight weight = {prefix + name, TensorType::q8_0, 8 * kWidth, kWidth};
      return g.expert_matmul(weight, input, route);
    };
    return g.mix_experts(multiply("down", multiply("up", x)), route);
  };
  const Value first = layer("0.", g.embed({"table", TensorType::q8_0, kWidth, kWidth}));
  g.store_kv(first, first, kWidth);
  lent.whole = g.finish({layer("1.", first)});
  for (int index = 0; index < std::ssize(lent.whole.nodes); ++index) {
    const Node& node = lent.whole.nodes[index];
    if (node.multiplied_weight() >= 0) lent.whole.weights[node.multiplied_weight()].is_lent = true;
    if (node.op_name() != "mix_experts") continue;
    lent.runs.push_back({index - 2, index, lent.whole.nodes[index - 2].inputs, {[](auto...) {}}});
  }
  return lent;
}

TEST(Planner, BorrowsALayersExpertsIfItHasRowsEnoughForTheLink) {
  const LentExperts lent = two_lent_layers();
  Graph graph = lent.whole;
  const auto outline = [&](int rows, double link_bytes_per_s) {
    choose_experts(graph, lent, {{{{rows}, {1}}}}, link_bytes_per_s);
    const Plan plan(graph, rows, 1);
    std::string letters;
    for (const Call& call : plan.calls) {
      if (std::holds_alternative<Borrow>(call)) letters += '(';
      if (std::holds_alternative<MultiplyExperts>(call)) letters += 'M';
      if (std::holds_alternative<GiveBack>(call)) letters += ')';
      if (std::holds_alternative<Host>(call)) letters += 'H';
    }
    return letters;
  };
  EXPECT_EQ(outline(64, 20e9), "(M)(M)H");
  EXPECT_EQ(outline(8, 20e9), "HH");
  EXPECT_EQ(outline(64, 1e9), "HH");

  const Plan plan(lent.whole, 64, 1);
  const std::vector<DeviceMatrix>& matrices = plan.buffers.matrices;
  EXPECT_EQ(matrices[1].data, matrices[3].data);
  EXPECT_NE(matrices[1].data, matrices[2].data);
}

}  // namespace
}  // namespace isobit::gpu
