#include "backends/placement/self_check.h"

#include <algorithm>
#include <numeric>

#include "backends/placement/first_difference.h"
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
constexpr int kLongSumStepSize = 65;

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

bool draws_rightly(const Backend& backend) {
  constexpr int kLogits = 1000;
  Random random(1);
  const std::vector<float> logits = random_floats(random, kLogits);
  uint64_t best = 0;
  for (uint32_t id = 0; id < kLogits; ++id) best = std::max(best, rank_key(id, logits[id]));
  GraphBuilder builder;
  const auto program = backend.load(builder.finish({builder.input(kLogits)}), {}, {1, 1, 1, 1});
  program->run({{{0, 0, program->sequences().open(), false}}, {0}, {logits}, {Draw{}}});
  const std::optional<HashedDraw> drawn = program->drawn(0);
  return !drawn || (drawn->row_hash == checked_row_hash(logits) &&
                    drawn->token == static_cast<Token>(ranked_id(best)));
}

}  // namespace

void run_self_check(const Backend& backend, const Graph& model, const FunctionOptions& function) {
  const auto refuse = [&](const std::string& where) {
    fail(backend.name(), " (", backend.device(), ") failed the self-check and will not be used; ",
         "it differs from the reference at ", where);
  };
  if (const auto difference = first_wrong_node(backend, model, function))
    refuse(describe(*difference));
  if (!draws_rightly(backend)) refuse("the draw of a token");
}

}  // namespace isobit
