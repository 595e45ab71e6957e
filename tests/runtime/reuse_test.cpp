// What one request may take from another's state, and so find out about its prompt.

#include <algorithm>
#include <optional>
#include <utility>

#include "runtime/test_model.h"
#include "support/testing.h"

namespace isobit::test {
namespace {

// random_tokens never gives it.
constexpr Token kOther = 0;

class Reuse : public ::testing::TestWithParam<const char*> {
 protected:
  bool recurrent() const { return std::string_view(GetParam()) == "qwen35"; }
  std::unique_ptr<Engine> make_engine(bool share_any_prefix = false) const {
    return model_.engine(
        {.sequences = 3, .cached_prompts = 16, .share_any_prefix = share_any_prefix});
  }
  static int reused(Engine& engine, const Request& request, uint64_t client = 0) {
    return engine.open_session(client).generate(request).reused_tokens;
  }
  // Right up to `known`, and wrong after it.
  Request guess(int known) const {
    return {.prompt =
                joined({secret_.prompt.begin(), secret_.prompt.begin() + known}, {kOther, kOther}),
            .max_tokens = 1};
  }

  const TestModel model_{{.family = GetParam()}};
  const Request secret_ = {.prompt = random_tokens(1, 200), .max_tokens = 5};
};

TEST_P(Reuse, AStrangerGetsOnlyWholePagesWhereverTheStateIs) {
  enum class Where { cached, idle, running };
  for (const Where where : {Where::cached, Where::idle, Where::running}) {
    for (const int known : {60, 127, 128, 184, 199}) {
      const auto engine = make_engine();
      std::optional<Session> victim = engine->open_session();
      where == Where::running ? victim->submit(secret_) : void(victim->generate(secret_));
      if (where == Where::cached) victim.reset();
      EXPECT_EQ(reused(*engine, guess(known)), known / 128 * 128) << known;
    }
  }
}

TEST_P(Reuse, TheCachesSizeDoesNotTellARightGuessFromAWrongOne) {
  const auto usage_after = [&](Token last) {
    const auto engine = make_engine();
    reused(*engine, secret_);
    Request request = guess(59);
    request.prompt.pop_back();
    request.prompt.back() = last;
    reused(*engine, request);
    return std::pair(engine->usage().cached_prompts, engine->usage().kv_tokens);
  };
  EXPECT_EQ(usage_after(secret_.prompt[59]), usage_after(kOther));
}

TEST_P(Reuse, AWholePromptIsReusedAndItsReplyOnlyWhole) {
  const auto engine = make_engine();
  std::vector<Token> reply = engine->open_session().generate(secret_).tokens;
  const auto next_turn = [&] {
    return reused(*engine,
                  {.prompt = joined(joined(secret_.prompt, reply), {kOther}), .max_tokens = 1});
  };
  EXPECT_EQ(next_turn(), 204);
  reply[2] = (reply[2] + 1) % 300;
  EXPECT_EQ(next_turn(), recurrent() ? 184 : 200);
  EXPECT_GE(reused(*engine, secret_), recurrent() ? 184 : 199);
}

TEST_P(Reuse, AChatsHistoryIsReusedWhenItsTemplateRewritesTheReplysOpening) {
  const auto engine = make_engine();
  const std::vector<Token> history = joined(random_tokens(1, 90), {kOther});
  reused(*engine,
         {.prompt = joined(history, {1, 2, 3, 4}), .max_tokens = 3, .end_tokens = {kOther}});
  EXPECT_EQ(reused(*engine, guess(89)), 0);
  EXPECT_EQ(reused(*engine, {.prompt = joined(history, {1, 2, 9, 9, 9}), .max_tokens = 1}),
            recurrent() ? 79 : 91);
}

TEST_P(Reuse, OneSessionOrClientOrTheOperatorMayShareTokenByToken) {
  const int expected = recurrent() ? 184 : 190;
  const auto alone = make_engine();
  Session session = alone->open_session();
  session.generate(secret_);
  EXPECT_EQ(session.generate(guess(190)).reused_tokens, expected);
  for (const uint64_t client : {0, 7}) {
    const auto engine = make_engine(client == 0);
    reused(*engine, secret_, client);
    EXPECT_EQ(reused(*engine, guess(190), client), expected);
  }
}

TEST_P(Reuse, SaltsKeepApartAndARequestMayStayOut) {
  const auto engine = make_engine();
  const auto reused_with = [&](const ReuseOptions& options) {
    Request request = secret_;
    request.reuse = options;
    return reused(*engine, request);
  };
  EXPECT_EQ(reused_with({.enabled = false}), 0);
  EXPECT_EQ(engine->usage().cached_prompts, 0);
  for (const char* salt : {"", "a", "b"}) {
    EXPECT_EQ(reused_with({.salt = salt}), 0);
    EXPECT_GT(reused_with({.salt = salt}), 128);
    EXPECT_EQ(reused_with({.enabled = false, .salt = salt}), 0);
  }
}

TEST_P(Reuse, APausedRequestGoesOnToTheSameBits) {
  const Request request = {.prompt = secret_.prompt, .max_tokens = 30};
  const Result alone = make_engine()->open_session().generate(request);
  for (const int cached_prompts : {0, 4}) {
    const auto engine = model_.engine({.chunk = 128, .cached_prompts = cached_prompts});
    Session session = engine->open_session();
    session.submit(request);
    for (const int steps : {1, 6}) {
      for (int step = 0; step < steps; ++step) engine->step();
      session.pause();
      EXPECT_FALSE(engine->step());
      reused(*engine, guess(3));
      session.resume();
    }
    while (engine->step()) {
    }
    EXPECT_EQ(session.result().row_hashes, alone.row_hashes);
    EXPECT_EQ(session.result().preemptions, 2);
    EXPECT_EQ(session.result().reused_tokens, 0);
  }
}

INSTANTIATE_TEST_SUITE_P(, Reuse, ::testing::Values("llama", "gemma3", "qwen35"),
                         [](const auto& one) { return std::string(one.param); });

// Whether the others fill the step with long or short prompts, or hold every page.
TEST(Turns, OneClientsManyRequestsDoNotHoldUpAnother) {
  const TestModel model;
  for (const auto& [length, kv_tokens] : {std::pair{90, 2048}, {32, 2048}, {90, 512}}) {
    const auto engine = model.engine({.chunk = 32, .sequences = 7, .kv_tokens = kv_tokens});
    std::vector<Session> many;
    for (int index = 0; index < 6; ++index) {
      many.push_back(engine->open_session(1));
      many.back().submit({.prompt = random_tokens(index, length), .max_tokens = 30});
    }
    engine->step();
    engine->open_session(2).generate({.prompt = random_tokens(9, 60), .max_tokens = 2});
    EXPECT_TRUE(std::ranges::all_of(many, &Session::busy));
    EXPECT_TRUE(many[4].result().tokens.empty());
    while (engine->step()) {
    }
    for (const Session& session : many) EXPECT_EQ(session.result().tokens.size(), 30);
  }
}

}  // namespace
}  // namespace isobit::test
