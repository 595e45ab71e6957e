// The prefix cache and preemption.

#include <list>

#include "runtime/test_model.h"
#include "support/testing.h"

namespace isobit::test {
namespace {

// One family for each kind of state.
class Scheduling : public ::testing::TestWithParam<const char*> {
 protected:
  bool recurrent() const { return std::string_view(GetParam()) == "qwen35"; }
  Result solo(const Request& request) const {
    return model_.engine({.draft = {"none"}})->open_session().generate(request);
  }
  // In a session of its own, as a server does it.
  Result checked(Engine& engine, const std::vector<Token>& prompt, int max_tokens = 6) const {
    const Request request = {.prompt = prompt, .max_tokens = max_tokens};
    Result result = engine.open_session().generate(request);
    EXPECT_EQ(result.row_hashes, solo(request).row_hashes);
    return result;
  }
  void expect_solo_bits_under_load(const char* backend) const;

  const TestModel model_{{.family = GetParam(),
                          .context = 4096,
                          .long_rope_from = std::string_view(GetParam()) == "phi3" ? 330 : 0}};
};

TEST_P(Scheduling, AnAgentsNextTurnStartsFromItsLastPrompt) {
  const auto engine = model_.engine({.cached_prompts = 4});
  std::vector<Token> prompt = random_tokens(1, 400);
  // Longer than a window can go back.
  EXPECT_EQ(checked(*engine, prompt, 1400).reused_tokens, 0);
  for (int turn = 0; turn < 3; ++turn) {
    // Templates drop the end of a prompt, and write the reply otherwise.
    prompt.resize(prompt.size() - 3);
    const int shared = static_cast<int>(prompt.size());
    prompt = joined(prompt, random_tokens(10 + turn, 50));
    EXPECT_GE(checked(*engine, prompt).reused_tokens, (shared - 13) / 128 * 128) << turn;
  }
  EXPECT_EQ(checked(*model_.engine(), prompt).reused_tokens, 0);
}

TEST_P(Scheduling, PromptsThatComeTogetherComputeTheirCommonStartOnce) {
  const auto engine = model_.engine({.sequences = 4, .cached_prompts = 8});
  std::vector<Session> sessions;
  std::vector<Request> requests;
  for (int i = 0; i < 4; ++i) {
    requests.push_back(
        {.prompt = joined(random_tokens(1, 200), std::vector<Token>(40, i)), .max_tokens = 4});
    sessions.push_back(engine->open_session());
    sessions[i].submit(requests[i]);
  }
  while (engine->step()) {
  }
  for (int i = 0; i < 4; ++i) {
    EXPECT_EQ(sessions[i].result().reused_tokens, i == 0 ? 0 : 128);
    EXPECT_EQ(sessions[i].result().row_hashes, solo(requests[i]).row_hashes);
  }
}

TEST_P(Scheduling, TheCacheForgetsWhatWasUsedLongestAgo) {
  const int entries_each = recurrent() ? 2 : 1;
  const auto engine = model_.engine({.cached_prompts = 2 * entries_each});
  for (const int seed : {1, 2, 1, 3}) checked(*engine, random_tokens(seed, 100));
  EXPECT_EQ(engine->usage().cached_prompts, 2 * entries_each);
  EXPECT_GT(checked(*engine, random_tokens(1, 100)).reused_tokens, 80);
  EXPECT_EQ(checked(*engine, random_tokens(2, 100)).reused_tokens, 0);
}

void Scheduling::expect_solo_bits_under_load(const char* backend) const {
  constexpr int kRequests = 120;
  constexpr int kAtOnce = 12;
  constexpr int kBudget = 1024;
  const auto engine = model_.engine({.backend = backend,
                                     .chunk = 96,
                                     .sequences = kAtOnce,
                                     .kv_tokens = kBudget,
                                     .cached_prompts = 5});
  struct Running {
    Request request;
    Session session;
  };
  std::list<Running> running;
  Random random(9);
  Result totals;
  int cancelled = 0;
  for (int started = 0; started < kRequests || !running.empty(); engine->step()) {
    EXPECT_LE(engine->usage().kv_tokens, kBudget);
    for (; started < kRequests && running.size() < kAtOnce && random() % 3 == 0; ++started) {
      Request request = {.max_tokens = 1 + static_cast<int>(random() % 150),
                         .sampling = {.top_k = 3, .seed = random()}};
      const uint64_t topic = random() % 3;
      request.prompt = random_tokens(topic, 1 + static_cast<int>(random() % 300));
      request.prompt =
          joined(request.prompt, random_tokens(started, static_cast<int>(random() % 40)));
      if (started % 9 == 0) request.forced = random_tokens(started, 70);
      if (started % 2 == 0) request.sampling.logit_bias = {{5, 50}, {6, 50}};
      request.reuse = {.enabled = started % 11 != 0, .salt = started % 5 == 0 ? "other" : ""};
      running.push_back({request, engine->open_session(random() % 3)});
      if (started % 7 == 0)
        request.cancelled = [steps = random() % 60]() mutable { return steps-- == 0; };
      running.back().session.submit(request);
    }
    if (!running.empty() && random() % 16 == 0) {
      running.back().session.pause();
      engine->step();
      running.back().session.resume();
    }
    running.remove_if([&](const Running& one) {
      if (one.session.busy()) return false;
      const Result& result = one.session.result();
      Result alone = solo(one.request);
      if (result.finish_reason == FinishReason::cancelled) {
        ++cancelled;
        alone.tokens.resize(result.tokens.size());
        alone.row_hashes.resize(result.tokens.size());
      }
      EXPECT_EQ(result.tokens, alone.tokens) << result.error;
      EXPECT_EQ(result.row_hashes, alone.row_hashes);
      totals.preemptions += result.preemptions;
      totals.reused_tokens += result.reused_tokens;
      return true;
    });
  }
  EXPECT_GT(cancelled, 0);
  EXPECT_GT(totals.preemptions, 0);
  EXPECT_GT(totals.reused_tokens, 0);
  // A page that leaked would keep this one waiting for ever.
  EXPECT_EQ(checked(*engine, random_tokens(99, kBudget - 4), 4).tokens.size(), 4);
}

TEST_P(Scheduling, NoLoadChangesABit) { expect_solo_bits_under_load("cpu"); }

TEST_P(Scheduling, NoLoadChangesABitOnTheGpu) {
  SKIP_WITHOUT_GPU();
  expect_solo_bits_under_load(gpu_backend());
}

INSTANTIATE_TEST_SUITE_P(, Scheduling, ::testing::Values("llama", "phi3", "gemma3", "qwen35"),
                         [](const auto& one) { return std::string(one.param); });

TEST(Budget, LimitsTheContextOrRefusesOneThatWasAskedFor) {
  const TestModel model;
  EXPECT_EQ(model.engine({.kv_tokens = 300})->info().context, 300);
  EXPECT_FAILS(model.engine({.context = 400, .kv_tokens = 300}), "raise kv_tokens");
  const auto engine = model.engine({.cached_prompts = 4});
  const Session only = engine->open_session();
  EXPECT_FAILS(engine->open_session(), "all 1 sequences are in use");
}

}  // namespace
}  // namespace isobit::test
