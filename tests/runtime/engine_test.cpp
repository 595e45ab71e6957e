#include <cfenv>

#include "numerics/scalar.h"
#include "runtime/loading.h"
#include "runtime/run_file.h"
#include "runtime/test_model.h"
#include "support/testing.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace isobit::test {
namespace {

const ModelShape kLongRope = {.family = "phi3", .tied = false, .long_rope_from = 620};

TEST(Engine, NoScheduleChangesABit) {
  const std::vector<Token> prompt = random_tokens(1, 600);
  const ModelShape k_quants = {.type = TensorType::q4_k, .width = 256, .ffn_width = 256};
  for (const ModelShape& shape : {ModelShape{}, k_quants, kLongRope}) {
    const TestModel model(shape);
    std::vector<uint32_t> other_width;
    for (const auto width : {ActivationWidth::int8, ActivationWidth::int16}) {
      const auto expected = model.logits(prompt, 64, {.backend = "reference"}, {width});
      ASSERT_EQ(expected.size(), 64 * 300);
      const ScheduleOptions schedules[] = {{.threads = 1, .chunk = 1},
                                           {.threads = 2, .chunk = 7, .context = 664},
                                           {.threads = 7, .chunk = 128, .context = 9000},
                                           {.isa = "portable"}};
      for (const ScheduleOptions& schedule : schedules) {
        EXPECT_TRUE(model.logits(prompt, 64, schedule, {width}) == expected)
            << shape.family << ", chunk " << schedule.chunk;
      }
      EXPECT_TRUE(expected != other_width);
      other_width = expected;
    }
  }
}

// A change here is a new numerics version. Every compiler and machine must agree.
TEST(Engine, TheBitsAreThoseOfThisNumericsVersion) {
  static_assert(kNumericsVersion == 1);
  uint64_t digest = 0;
  for (const TypeInfo& type : all_types()) {
    const TestModel model({.family = "phi3",
                           .type = type.type,
                           .layers = 1,
                           .width = 256,
                           .ffn_width = 2304,
                           .long_rope_from = 1034});
    for (const auto width : {ActivationWidth::int8, ActivationWidth::int16}) {
      const Result result = model.engine({}, {.activations = width, .requant = "none"})
                                ->open_session()
                                .generate({.prompt = random_tokens(1, 1030),
                                           .max_tokens = 8,
                                           .sampling = {.repeat_penalty = 1.1f}});
      for (const uint64_t hash : result.row_hashes) digest = digest * 31 + hash;
    }
  }
  EXPECT_EQ(digest, 2723905806391703436U);
}

// Receipts name these functions, so they cannot change either.
TEST(Engine, TheBitsOfLongSumsAreFixed) {
  const TestModel model({.type = TensorType::bf16, .width = 160, .ffn_width = 288});
  const auto last_hash = [&](const char* requant) {
    return model.engine({}, {.requant = requant})
        ->open_session()
        .generate({.prompt = random_tokens(1, 40), .max_tokens = 4})
        .row_hashes.back();
  };
  EXPECT_EQ(last_hash("r8"), 18230133614800515337U);
  EXPECT_EQ(last_hash("q16"), 5996265710806156787U);
}

TEST(Engine, NeighboursInABatchChangeNothing) {
  const char* real = std::getenv("ISOBIT_TEST_MODEL");
  const TestModel model = real != nullptr ? TestModel(real) : TestModel(kLongRope);
  const int lengths[] = {600, 1, 130, 700, 37};
  const auto engine = model.engine({.chunk = 100, .sequences = 5});
  std::vector<Session> sessions;
  std::vector<uint32_t> bits[5];
  for (int i = 0; i < 5; ++i) {
    sessions.push_back(engine->open_session());
    sessions[i].submit(recorded(random_tokens(i, lengths[i]), 64, bits[i]));
    engine->step();
  }
  while (engine->step()) {
  }
  for (int i = 0; i < 5; ++i)
    EXPECT_TRUE(bits[i] == model.logits(random_tokens(i, lengths[i]), 64)) << i;
}

TEST(Engine, EveryRowIsThatOfAFreshPassOnBothSidesOfTheLongRopeCrossing) {
  const TestModel model(kLongRope);
  const std::vector<Token> text = random_tokens(2, 630);
  std::vector<uint32_t> fresh;
  for (int length = 615; length < 630; ++length) {
    const auto row = model.logits({text.begin(), text.begin() + length}, 1);
    fresh.insert(fresh.end(), row.begin(), row.end());
  }
  const auto engine = model.engine();
  Session session = engine->open_session();
  // The second time, the session starts out in the long regime.
  for (int attempt = 0; attempt < 2; ++attempt) {
    std::vector<uint32_t> forced;
    Request request = recorded({text.begin(), text.begin() + 615}, -1, forced);
    request.forced = {text.begin() + 615, text.end()};
    EXPECT_EQ(session.generate(request).tokens, request.forced);
    EXPECT_TRUE(forced == fresh);
  }

  ModelShape later = kLongRope;
  later.long_rope_from = 1000;
  for (const int length : {620, 621}) {
    const std::vector<Token> prompt(text.begin(), text.begin() + length);
    EXPECT_EQ(TestModel(later).logits(prompt, 1) == model.logits(prompt, 1), length == 620);
  }
}

TEST(Engine, TheAllocatedContextPlaysNoPartInLongRope) {
  const TestModel model({.family = "phi3", .context = 8192, .long_rope_from = 4096});
  const std::vector<Token> prompt = random_tokens(1, 50);
  const auto expected = model.logits(prompt, 2, {.context = 4096});
  EXPECT_TRUE(model.logits(prompt, 2, {.context = 8192}) == expected);
  EXPECT_FALSE(TestModel({.family = "phi3", .long_rope_from = 10}).logits(prompt, 2) == expected);
}

TEST(Engine, ActivationsBeyondAHalfsRangeGiveFiniteLogits) {
  const std::vector<uint8_t> bytes = random_model({.family = "gemma3"});
  const gguf::File file(bytes, "test");
  const auto error_with_gain = [&](float factor, int length) {
    Model model = load_model(file);
    for (Node& node : model.graph.nodes) {
      // Not the norms of heads, whose products are scores.
      if (node.layer < 0 || node.op_name() != "rms_norm" || node.gain.size() < 64) continue;
      for (float& gain : node.gain) gain *= factor;
    }
    LoadedModel loaded = load_program(std::move(model), {});
    Scheduler scheduler(std::move(loaded.placed.program), loaded.placed.limits, loaded.traits);
    Sequence& sequence = scheduler.open();
    scheduler.submit(sequence, {.prompt = random_tokens(1, length), .max_tokens = 1});
    while (scheduler.step()) {
    }
    return sequence.result.error;
  };
  for (const int length : {1, 63, 64, 512}) EXPECT_EQ(error_with_gain(1e5f, length), "");
  EXPECT_NE(error_with_gain(1e38f, 1), "");
}

TEST(Engine, ReusedAndForkedStateGivesTheColdBits) {
  const TestModel model;
  for (const char* backend : {"cpu", "reference"}) {
    const auto engine = model.engine({.backend = backend, .sequences = 2});
    Session original = engine->open_session();
    std::vector<Token> prompt = random_tokens(3, 200);
    original.generate({.prompt = prompt, .max_tokens = 5});
    Session fork = original.fork();
    for (const auto& [session, changed] : {std::pair{&fork, 150}, {&original, 190}}) {
      std::vector<Token> edited = prompt;
      edited[changed] = 0;
      std::vector<uint32_t> bits;
      EXPECT_EQ(session->generate(recorded(edited, 5, bits)).reused_tokens, changed);
      EXPECT_TRUE(bits == model.logits(edited, 5));
    }
  }
}

TEST(Engine, TheHostsFloatModeChangesNothingAndIsRestored) {
  const TestModel model;
  const std::vector<Token> prompt = random_tokens(4, 50);
  const auto expected = model.logits(prompt, 8);
  std::fesetround(FE_UPWARD);
#ifdef __x86_64__
  _mm_setcsr(_mm_getcsr() | 0x8040);  // flush subnormals to zero
#endif
  const auto actual = model.logits(prompt, 8);
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetenv(FE_DFL_ENV);
  EXPECT_TRUE(actual == expected);
}

TEST(Engine, ANanFailsItsOwnSequenceAlone) {
  TestModel model({.tied = false});
  model.make_token_0_nan();
  const auto engine = model.engine({.sequences = 2});
  Session spoiled = engine->open_session();
  Session sound = engine->open_session();
  std::vector<uint32_t> bits;
  spoiled.submit({.prompt = {5, 0, 6}});
  sound.generate(recorded({5, 6}, 3, bits));
  EXPECT_EQ(spoiled.result().finish_reason, FinishReason::error);
  EXPECT_NE(spoiled.result().error.find("not finite"), std::string::npos);
  EXPECT_TRUE(bits == model.logits({5, 6}, 3));
  bits.clear();
  EXPECT_EQ(spoiled.generate(recorded({5, 6}, 3, bits)).reused_tokens, 0);
  EXPECT_TRUE(bits == model.logits({5, 6}, 3));
}

TEST(Engine, FinishesForTheRightReason) {
  const TestModel model;
  const auto engine = model.engine({.chunk = 2, .context = 10});
  Session session = engine->open_session();
  const std::vector<Token> prompt = {1, 2, 3, 4, 5};
  const Result full = session.generate({.prompt = prompt});
  EXPECT_EQ(full.tokens.size(), 5);
  EXPECT_EQ(full.finish_reason, FinishReason::length);
  EXPECT_TRUE(session.generate({.prompt = prompt, .max_tokens = 0}).tokens.empty());

  const Result ended = session.generate({.prompt = prompt, .end_tokens = {full.tokens[0]}});
  EXPECT_EQ(ended.tokens, std::vector{full.tokens[0]});
  EXPECT_EQ(ended.finish_reason, FinishReason::stop);

  int steps = 0;
  const Result cancelled =
      session.generate({.prompt = {9, 8, 7, 6}, .cancelled = [&] { return ++steps > 1; }});
  EXPECT_EQ(cancelled.finish_reason, FinishReason::cancelled);
  EXPECT_TRUE(cancelled.tokens.empty());
  EXPECT_FAILS(
      session.generate(
          {.prompt = prompt, .on_token = [](const Drawn&) -> bool { throw Error("disk full"); }}),
      "disk full");
  EXPECT_EQ(session.generate({.prompt = prompt}).row_hashes, full.row_hashes);
}

TEST(Engine, RefusesBadRequestsBeforeAnyWork) {
  const TestModel model;
  const auto engine = model.engine({.context = 4});
  Session session = engine->open_session();
  EXPECT_FAILS(session.submit({}), "the prompt is empty");
  EXPECT_FAILS(session.submit({.prompt = {1, 2, 3, 4, 5}}),
               "has 5 tokens, but the context holds 4");
  EXPECT_FAILS(session.submit({.prompt = {300}}), "from 0 to 299, found 300");
  EXPECT_FAILS(session.submit({.prompt = {1}, .forced = {-1}}), "found -1");
  EXPECT_FAILS(session.submit({.prompt = {1}, .sampling = {.top_p = 2}}), "top-p");
  EXPECT_FALSE(engine->step());
  EXPECT_FAILS(model.engine({.chunk = -1}), "chunk: expected a value from 0");
}

TEST(Engine, ACorruptFileRunsOrGivesAnError) {
  Random random(5);
  int ran = 0;
  constexpr int kAttempts = 1000;
  for (const ModelShape& shape :
       {ModelShape{.layers = 1}, {.family = "phi3", .layers = 1, .long_rope_from = 7}}) {
    const std::vector<uint8_t> clean = random_model(shape);
    for (int attempt = 0; attempt < kAttempts / 2; ++attempt) {
      std::vector<uint8_t> bytes = clean;
      bytes[random() % 1200] = random();
      ran += run_file(bytes) ? 1 : 0;
    }
  }
  EXPECT_GT(ran, 0);
  EXPECT_LT(ran, kAttempts / 2);
}

}  // namespace
}  // namespace isobit::test
