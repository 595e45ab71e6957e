#include "runtime/drafters.h"
#include "runtime/loading.h"
#include "runtime/test_model.h"
#include "support/testing.h"

namespace isobit::test {
namespace {

using Bits = std::vector<uint32_t>;

// Bans the token that came three before, so it must see each token, in order, exactly once.
class CountingMask final : public TokenMask {
 public:
  void apply(std::span<const Token> generated, std::span<float> logits) override {
    EXPECT_EQ(generated.size(), calls_++);
    if (generated.size() >= 3) logits[generated[generated.size() - 3]] = -infinity();
  }

 private:
  size_t calls_ = 0;
};

struct Reply {
  Result result;
  Bits bits;
  CountingMask mask;
};

// Random weights rarely repeat themselves or agree, so a bias leaves them three tokens.
Request narrow_request(int kind, Reply& reply) {
  Request request = recorded(random_tokens(kind, 100 + 9 * kind), 60, reply.bits);
  request.sampling.logit_bias = {{5, 40}, {6, 40}, {7, 40}};
  request.sampling.temperature = kind == 0 ? 0 : 0.8f;
  if (kind % 2 == 0) request.sampling.frequency_penalty = 0.3f;
  if (kind == 1) request.sampling.repeat_penalty = 1.01f;
  if (kind == 2) request.mask = &reply.mask;
  if (kind == 3) {
    request.on_token = [record = request.on_token](const Drawn& drawn) {
      return record(drawn) && drawn.index < 41;
    };
  }
  return request;
}

constexpr int kKinds = 4;

std::array<Reply, kKinds> reply_all(Engine& engine, bool together) {
  std::array<Reply, kKinds> replies;
  std::vector<Session> sessions;
  for (int kind = 0; kind < kKinds; ++kind) {
    sessions.push_back(engine.open_session());
    sessions[kind].submit(narrow_request(kind, replies[kind]));
    while ((!together || kind == kKinds - 1) && engine.step()) {
    }
  }
  for (int kind = 0; kind < kKinds; ++kind) replies[kind].result = sessions[kind].result();
  return replies;
}

std::string saved(const TempDir& folder, const gguf::Writer& writer) {
  const std::vector<uint8_t> bytes = writer.to_bytes();
  return folder.write("draft.gguf", {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

struct Pairing {
  const char* family;
  std::string drafter;  // or the family of a draft model
};

class Speculation : public ::testing::TestWithParam<Pairing> {
 protected:
  void expect_plain_bits(const char* backend) const {
    const auto& [family, name] = GetParam();
    // Replies cross from short to long rotations, and from one page to the next.
    const TestModel model({.family = family,
                           .long_rope_from = std::string_view(family) == "phi3" ? 140 : 0,
                           .window = 50,
                           .draft_head = name == "mtp"});
    const TempDir folder;
    const std::string drafter =
        name == "ngram" || name == "mtp"
            ? name
            : saved(folder, random_model_writer(
                                {.family = name, .layers = 2, .ffn_width = 32, .vocabulary = 296}));
    const auto plain = reply_all(*model.engine({.sequences = kKinds, .draft = {"none"}}), false);
    for (int most = 1; most <= 8; ++most) {
      const auto engine =
          model.engine({.backend = backend, .sequences = kKinds, .draft = {drafter, most, false}});
      const auto replies = reply_all(*engine, most % 2 == 0);
      Result all;
      for (int kind = 0; kind < kKinds; ++kind) {
        const Result& result = replies[kind].result;
        EXPECT_EQ(result.tokens, plain[kind].result.tokens) << result.error;
        EXPECT_EQ(result.row_hashes, plain[kind].result.row_hashes);
        EXPECT_TRUE(replies[kind].bits == plain[kind].bits) << most << " guesses, kind " << kind;
        EXPECT_EQ(plain[kind].result.drafted, 0);
        all.drafted += result.drafted;
        all.accepted += result.accepted;
      }
      EXPECT_GT(all.accepted, 0) << most;
      EXPECT_LT(all.accepted, all.drafted) << most;
    }
  }
};

TEST_P(Speculation, ChangesNoBit) { expect_plain_bits("cpu"); }

TEST_P(Speculation, ChangesNoBitOnTheGpu) {
  SKIP_WITHOUT_GPU();
  expect_plain_bits(gpu_backend());
}

INSTANTIATE_TEST_SUITE_P(, Speculation,
                         ::testing::Values(Pairing{"llama", "ngram"}, Pairing{"phi3", "ngram"},
                                           Pairing{"gemma3", "ngram"}, Pairing{"qwen35", "ngram"},
                                           Pairing{"llama", "llama"}, Pairing{"phi3", "qwen3"},
                                           Pairing{"qwen35", "qwen35"}, Pairing{"qwen35", "mtp"},
                                           Pairing{"qwen35moe", "mtp"}),
                         [](const auto& one) {
                           return one.param.family + ("_by_" + one.param.drafter);
                         });

TEST(Drafting, ABatchDependentKernelWouldShow) {
  const std::vector<uint8_t> bytes = random_model({});
  const gguf::File file(bytes, "test");
  const auto logits = [&](bool planted, bool guessing) {
    Model model = load_model(file);
    Node& add = *std::ranges::find(model.graph.nodes, "add", &Node::op_name);
    add.op = op::Delegate{[planted, width = add.width](int rows, auto inputs, float* out) {
      // Several rows round twice.
      const float share = planted && rows > 1 ? 0.75f : 1;
      for (int i = 0; i < rows * width; ++i)
        out[i] = inputs[0][i] + share * inputs[1][i] + (1 - share) * inputs[1][i];
    }};
    LoadedModel loaded = load_program(
        std::move(model), {.function = {ActivationWidth::int16}, .schedule = {.backend = "cpu"}});
    Scheduler scheduler(
        std::move(loaded.placed.program), loaded.placed.limits, loaded.traits, {},
        guessing ? std::make_unique<Speculator>(
                       make_ngram_drafter(1), DraftOptions{.adaptive = false}, Speculator::Costs{})
                 : nullptr);
    Reply reply;
    scheduler.submit(scheduler.open(), narrow_request(0, reply));
    while (scheduler.step()) {
    }
    return reply.bits;
  };
  EXPECT_TRUE(logits(false, true) == logits(false, false));
  EXPECT_FALSE(logits(true, true) == logits(true, false));
}

TEST(Drafting, SharesTheSamplersNoise) {
  const TempDir folder;
  const TestModel model;
  const auto engine = model.engine({.draft = {saved(folder, random_model_writer({})), 4, false}});
  const Result result = engine->open_session().generate(
      {.prompt = {1, 2}, .max_tokens = 41, .sampling = {.temperature = 5, .seed = 3}});
  EXPECT_EQ(result.drafted, 32);
  EXPECT_EQ(result.accepted, 32);
}

TEST(Drafting, RefusesADrafterThatDoesNotSuit) {
  const TempDir folder;
  const auto with_tokens = [](const char* last) {
    gguf::Writer writer = random_model_writer({.vocabulary = 3});
    writer.set_texts("tokenizer.ggml.tokens", {"a", "b", last});
    return writer;
  };
  const TestModel model(with_tokens("c"));
  model.engine({.draft = {saved(folder, with_tokens("c"))}});
  EXPECT_FAILS(model.engine({.draft = {saved(folder, with_tokens("x"))}}),
               "its token 2 is 'x', not 'c'");
  EXPECT_FAILS(model.engine({.draft = {saved(folder, random_model_writer({.vocabulary = 900}))}}),
               "has 900 tokens, not 3");
  EXPECT_FAILS(model.engine({.draft = {"mtp"}}), "a llama model has no MTP head");
  EXPECT_FAILS(TestModel({.family = "qwen35"}).engine({.draft = {"mtp"}}), "holds no MTP head");
  EXPECT_FAILS(model.engine({.draft = {.most = 99}}), "draft length");
}

TEST(Drafting, TakesAHeadFromAFileOfItsOwn) {
  const TempDir folder;
  const std::string head = saved(
      folder, random_model_writer(
                  {.family = "qwen35", .leave_out = "blk.0.attn_norm.weight", .draft_head = true}));
  const TestModel model({.family = "qwen35"});
  Reply reply;
  EXPECT_GT(model.engine({.draft = {head, 2, false}})
                ->open_session()
                .generate(narrow_request(1, reply))
                .drafted,
            0);
  EXPECT_FAILS(TestModel({.family = "qwen35", .width = 128}).engine({.draft = {head}}),
               "the head of another model");
}

class FixedChance final : public Drafter {
 public:
  explicit FixedChance(float chance) : chance_(chance) {}
  void begin(const Sequence& /*sequence*/) override {}
  void estimate(const Sequence& /*sequence*/, std::span<float> chances) override {
    std::ranges::fill(chances, chance_);
  }
  void guess(std::span<DraftJob> /*jobs*/) override {}

 private:
  float chance_;
};

TEST(DraftLength, FollowsTheChancesTheDeviceAndTheLoad) {
  const auto length = [](float chance, double row_cost, int streams) {
    Speculator speculator(std::make_unique<FixedChance>(chance), {}, {row_cost, false});
    Sequence sequence{};
    std::vector<DraftJob> jobs(streams, {&sequence, 7});
    speculator.fill(jobs, streams, streams, 64 - streams);
    return jobs.empty() ? 0 : jobs[0].count;
  };
  EXPECT_EQ(length(0.95f, 0.2, 1), 7);
  EXPECT_EQ(length(0.5f, 0.2, 1), 1);
  EXPECT_EQ(length(0.15f, 0.2, 1), 0);
  EXPECT_EQ(length(0.5f, 0.02, 1), 4);
  EXPECT_EQ(length(0.5f, 0.2, 16), 0);
}

TEST(DraftLength, LearnsWhatRowsCost) {
  for (const double slope : {0.02, 0.7}) {
    StepCosts costs(0.2);
    Random random(1);
    for (int step = 0; step < 200; ++step) {
      const int rows = 1 + static_cast<int>(random() % 8);
      // Steps slow down with depth, and some stall.
      costs.observe(rows,
                    (1 + slope * (rows - 1)) * (1 + step * 0.005) * (step % 50 == 10 ? 5 : 1));
    }
    EXPECT_NEAR(costs.of(8) / (1 + 7 * slope), 1, 0.1);
  }
}

}  // namespace
}  // namespace isobit::test
