#include "backends/placement/self_check.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "backends/interface/logprobs.h"
#include "backends/placement/first_difference.h"
#include "backends/placement/host_experts.h"
#include "backends/placement/miniature.h"
#include "backends/reference/reference_backend.h"
#include "base/fail.h"
#include "formats/long_rows.h"
#include "formats/random_weights.h"
#include "graph/builder.h"

namespace isobit {
namespace {

// With either width of activations, these make 1, up to 8, up to 16 and more columns.
constexpr int kStepSizes[] = {17, 1, 3, 5, 9};
// The widest kernels of r8 and q16 begin later.
constexpr int kLongSumStepSize = 129;

std::optional<Difference> first_wrong_node(const Backend& backend, const Graph& model,
                                           const FunctionOptions& function) {
  const Miniature miniature = make_miniature(model);
  std::vector<int> step_sizes(std::begin(kStepSizes), std::end(kStepSizes));
  if (std::ranges::any_of(model.weights, has_long_rows, &Weight::type))
    step_sizes.push_back(kLongSumStepSize);
  std::vector<Token> tokens(std::reduce(step_sizes.begin(), step_sizes.end()));
  for (int i = 0; i < std::ssize(tokens); ++i) tokens[i] = i % Miniature::kVocabulary;
  return find_first_difference(miniature.graph, function, backend, *make_reference_backend(),
                               tokens, step_sizes);
}

bool is_same(const TokenLogprob& a, const TokenLogprob& b) {
  return a.token == b.token && same_bits(a.logprob, b.logprob);
}

bool draws_rightly(const Backend& backend) {
  constexpr int kLogits = 1000;
  constexpr int kTopLogprobs = 5;
  Random random(1);
  const std::vector<float> logits = random_floats(random, kLogits);
  uint64_t best = 0;
  for (uint32_t id = 0; id < kLogits; ++id) best = std::max(best, rank_key(id, logits[id]));
  GraphBuilder builder;
  const auto program = backend.load(builder.finish({builder.input(kLogits)}), {}, {1, 1, 1, 1});
  program->run({{{0, 0, program->sequences().open(), false}}, {0}, {logits}, {Draw{}}});
  const std::optional<HashedDraw> drawn = program->drawn(0);
  const ChosenToken chosen = {0, kLogits / 2};
  const Logprobs expected = logprobs_of(logits, chosen.token, kTopLogprobs);
  for (const Logprobs& found : program->logprobs({&chosen, 1}, kTopLogprobs)) {
    if (!is_same(found.chosen, expected.chosen) ||
        !std::ranges::equal(found.top, expected.top, is_same)) {
      return false;
    }
  }
  return !drawn || (drawn->row_hash == checked_row_hash(logits) &&
                    drawn->token == static_cast<Token>(ranked_id(best)));
}

// A row that takes two experts of one format, which is all of them.
bool borrows_rightly(const Backend& backend, const Backend& host, TensorType type,
                     const FunctionOptions& function) {
  constexpr int kExperts = 2;
  constexpr int kRows = kExperts * 32;
  constexpr int kColumns = 512;
  Random random(1);
  const std::vector<uint8_t> bytes = random_weights(random, type, kRows, kColumns);
  const std::vector<float> row = random_floats(random, kColumns);
  GraphBuilder builder;
  const Value x = builder.input(kColumns);
  const Value route = builder.route(builder.columns(x, 0, kExperts, kColumns), kExperts);
  const Weight weight = {"test experts", type, kRows, kColumns, bytes.data()};
  const Graph graph =
      builder.finish({builder.mix_experts(builder.expert_matmul(weight, x, route), route)});
  const auto run = [&](const Backend& on, const Graph& loaded) {
    const auto program = on.load(loaded, function, {1, 1, 1, 1});
    program->run({{{0, 0, program->sequences().open(), false}}, {0}, {row}});
    const std::span<const float> out = program->output(0, 0);
    return std::vector(out.begin(), out.end());
  };
  HostExperts lender(graph, HostExperts::Loan{.always = true});
  lender.load(host, function, 1);
  return std::ranges::equal(run(backend, lender.rest()), run(*make_reference_backend(), graph),
                            [](float a, float b) { return same_bits(a, b); });
}

[[noreturn]] void refuse(const Backend& backend, const std::string& where) {
  fail(backend.name(), " (", backend.device(), ") failed the self-check and will not be used; ",
       "it differs from the reference at ", where);
}

}  // namespace

void run_self_check(const Backend& backend, const Graph& model, const FunctionOptions& function) {
  if (const auto difference = first_wrong_node(backend, model, function))
    refuse(backend, describe(*difference));
  if (!draws_rightly(backend)) refuse(backend, "the draw of a token, or its logprobs");
}

void check_borrowing(const Backend& backend, const Backend& host, const Graph& model,
                     const FunctionOptions& function) {
  std::set<TensorType> checked;
  for (const Node& node : model.nodes) {
    if (!std::holds_alternative<op::ExpertMatMul>(node.op)) continue;
    const TensorType type = model.weights[node.multiplied_weight()].type;
    if (checked.insert(type).second && !borrows_rightly(backend, host, type, function))
      refuse(backend, concat(type_info(type).name, " experts copied from the host"));
  }
}

}  // namespace isobit
