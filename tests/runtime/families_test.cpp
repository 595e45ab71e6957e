// Every family gives the reference's bits on the CPU, however its work is arranged.

#include "runtime/run_file.h"
#include "runtime/test_model.h"
#include "support/testing.h"

namespace isobit::test {
namespace {

constexpr int kDrawn = 6;
using Bits = std::vector<uint32_t>;

class Family : public ::testing::TestWithParam<const char*> {
 protected:
  Bits reference(const std::vector<Token>& prompt, const FunctionOptions& function = {}) const {
    return model_.logits(prompt, kDrawn, {.backend = "reference"}, function);
  }

  const TestModel model_{ModelShape{.family = GetParam()}};
};

INSTANTIATE_TEST_SUITE_P(Every, Family, ::testing::ValuesIn(kDecoderFamilies),
                         [](const auto& named) { return test_name(named.param); });

TEST_P(Family, NoChunkSizeChangesABit) {
  std::vector<Token> prompt = random_tokens(1, 420);
  for (const auto width : {ActivationWidth::int16, ActivationWidth::int8}) {
    const Bits expected = reference(prompt, {width});
    ASSERT_EQ(expected.size(), kDrawn * 300);
    const ScheduleOptions schedules[] = {{.threads = 1, .chunk = 1},
                                         {.threads = 2, .chunk = 7, .context = 430},
                                         {.threads = 3, .chunk = 128},
                                         {.isa = "portable"}};
    for (const ScheduleOptions& schedule : schedules) {
      EXPECT_TRUE(model_.logits(prompt, kDrawn, schedule, {width}) == expected) << schedule.chunk;
    }
    prompt[300] = prompt[300] % 299 + 1;
    EXPECT_TRUE(model_.logits(prompt, kDrawn, {}, {width}) != expected);
  }
}

TEST_P(Family, GivesTheReferencesBitsInEveryFormat) {
  const std::vector<Token> prompt = random_tokens(2, 9);
  Bits previous;
  for (const TypeInfo& format : all_types()) {
    const TestModel model({.family = GetParam(),
                           .type = format.type,
                           .width = 256,
                           .ffn_width = 256,
                           .window = 5,
                           .experts = 3,
                           .chosen_experts = 2});
    const Bits expected = model.logits(prompt, 2, {.backend = "reference"});
    EXPECT_EQ(expected.size(), 2 * 300) << format.name;
    EXPECT_TRUE(model.logits(prompt, 2, {.chunk = 7}) == expected) << format.name;
    EXPECT_TRUE(expected != previous);
    previous = expected;
  }
}

TEST_P(Family, NeighboursInABatchChangeNothing) {
  const int lengths[] = {290, 1, 130, 37};
  const auto engine = model_.engine({.chunk = 50, .sequences = 4});
  std::vector<Session> sessions;
  Bits bits[4];
  for (int i = 0; i < 4; ++i) {
    sessions.push_back(engine->open_session());
    sessions[i].submit(recorded(random_tokens(i, lengths[i]), kDrawn, bits[i]));
    engine->step();
  }
  while (engine->step()) {
  }
  for (int i = 0; i < 4; ++i) EXPECT_TRUE(bits[i] == reference(random_tokens(i, lengths[i]))) << i;
}

TEST_P(Family, ForksAndPromptsThatGoBackGiveTheColdBits) {
  const std::vector<Token> text = random_tokens(3, 560);
  for (const char* backend : {"cpu", "reference"}) {
    const auto engine = model_.engine({.backend = backend, .chunk = 64, .sequences = 2});
    Session original = engine->open_session();
    original.generate({.prompt = {text.begin(), text.begin() + 530}, .max_tokens = 1});
    Session fork = original.fork();
    // Each goes on, then back a little, then back to before any window.
    for (const int kept : {550, 520, 60}) {
      for (Session* session : {&fork, &original}) {
        std::vector<Token> prompt(text.begin(), text.begin() + kept);
        prompt.push_back(session == &fork ? 0 : 1);
        Bits bits;
        const Result result = session->generate(recorded(prompt, kDrawn, bits));
        EXPECT_TRUE(bits == model_.logits(prompt, kDrawn)) << backend << ", " << kept;
        EXPECT_TRUE(kept < 530 || result.reused_tokens == 530) << result.reused_tokens;
      }
    }
  }
}

TEST_P(Family, ACorruptFileRunsOrGivesAnError) {
  constexpr int kAttempts = 100;
  Random random(5);
  const std::vector<uint8_t> clean = random_model({.family = GetParam()});
  int ran = 0;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    std::vector<uint8_t> bytes = clean;
    bytes[random() % 1200] = random();
    ran += run_file(bytes) ? 1 : 0;
  }
  EXPECT_TRUE(run_file(clean));
  EXPECT_LT(ran, kAttempts);
}

}  // namespace
}  // namespace isobit::test
