// What a token's callback can ask for.

#include <cmath>

#include "runtime/odd_logits.h"
#include "runtime/test_model.h"

namespace isobit::test {
namespace {

TEST(Logprobs, AreThoseOfASoftmaxAndRankedLikeTheSampler) {
  const std::vector<float> logits = {1, 3, -200, 3, 0.5f};
  const double log_sum = std::log(std::exp(1.0) + 2 * std::exp(3.0) + std::exp(0.5));
  const Logprobs found = logprobs_of(logits, 2, 3);
  EXPECT_NEAR(found.chosen.logprob, -200 - log_sum, 2e-5);
  ASSERT_EQ(found.top.size(), 3);
  for (const auto& [rank, token] : {std::pair{0, 1}, {1, 3}, {2, 0}}) {
    EXPECT_EQ(found.top[rank].token, token);
    EXPECT_NEAR(found.top[rank].logprob, logits[token] - log_sum, 1e-6);
  }
  EXPECT_TRUE(logprobs_of(logits, 0, 0).top.empty());
  EXPECT_EQ(logprobs_of(logits, 0, 20).top.size(), 5);
}

TEST(Logprobs, AMassIsRoundedOnceAndToEven) {
  for (float logit = 0; logit > -25; logit -= 0.0007f) {
    const double exact = static_cast<double>(power_of_two(logit * kLog2E)) * 0x1p32;
    ASSERT_EQ(probability_mass(logit, 0), static_cast<uint64_t>(std::nearbyint(exact))) << logit;
  }
}

TEST(Logprobs, TheCpusAreTheDefinitions) {
  for (const char* isa : {"portable", "auto"})
    expect_host_draws_and_logprobs(*make_backend({.backend = "cpu", .isa = isa}), 5003, {0, 20});
}

// Requests that are forced, drawn and guessed share steps, and ask for more and more.
TEST(Logprobs, OfEachRowAreThoseOfItsLogitsWhateverElseIsAskedInItsStep) {
  const TestModel model;
  for (const char* backend : {"cpu", "reference"}) {
    const auto engine =
        model.engine({.backend = backend, .sequences = 3, .draft = {.adaptive = false}});
    int checked = 0;
    std::vector<Session> sessions;
    for (int i = 0; i < 3; ++i) {
      Request request = {.prompt = std::vector<Token>(6, 1 + i), .max_tokens = 9};
      if (i != 1) request.forced = random_tokens(i, 9);
      request.on_token = [&, i](const Drawn& drawn) {
        const int count = drawn.index == 8 ? 1000 : (i + drawn.index) % 4;
        EXPECT_EQ(bits_in(drawn.logprobs(count)),
                  bits_in(logprobs_of(drawn.logits(), drawn.token, count)));
        EXPECT_FAILS(drawn.logprobs(-1), "top logprobs");
        return ++checked > 0;
      };
      sessions.push_back(engine->open_session());
      sessions.back().submit(request);
    }
    while (engine->step()) {
    }
    EXPECT_EQ(checked, 27);
  }
}

TEST(Replaying, DrawsForcedTokensAgainWithTheRequestsSampling) {
  const TestModel model;
  const auto engine = model.engine();
  Request request = {.prompt = random_tokens(1, 5), .max_tokens = 12};
  request.sampling = {.frequency_penalty = 1, .temperature = 5, .seed = 3};
  request.forced = engine->open_session().generate(request).tokens;
  request.replays = true;
  std::vector<Token> again;
  request.on_token = [&](const Drawn& drawn) {
    again.push_back(drawn.redraw());
    return true;
  };
  engine->open_session().generate(request);
  EXPECT_EQ(again, request.forced);
  again.clear();
  ++request.sampling.seed;
  engine->open_session().generate(request);
  EXPECT_NE(again, request.forced);
}

}  // namespace
}  // namespace isobit::test
