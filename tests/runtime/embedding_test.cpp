#include "base/fail.h"
#include "runtime/test_model.h"
#include "support/testing.h"

namespace isobit::test {
namespace {

using Bits = std::vector<uint32_t>;
using Floats = std::vector<float>;

constexpr int kPositions = 200;

void add_random(gguf::Writer& writer, const std::string& name, TensorType type, int rows,
                int columns) {
  Random random(std::hash<std::string>()(name));
  writer.add_tensor(
      name, type, {columns, rows},
      [bytes = random_weights(random, type, rows, columns)](const auto& sink) { sink(bytes); });
}

// With a classifier.
gguf::Writer random_bert(TensorType type = TensorType::q8_0, int segments = 2) {
  const int width = std::max(64, type_info(type).block_weights);
  constexpr int kLayers = 2;
  gguf::Writer writer;
  writer.set_text("general.architecture", "bert");
  writer.set_u32("bert.block_count", kLayers);
  writer.set_u32("bert.context_length", kPositions);
  writer.set_u32("bert.embedding_length", width);
  writer.set_u32("bert.feed_forward_length", width);
  writer.set_u32("bert.attention.head_count", width / 32);
  writer.set_f32("bert.attention.layer_norm_epsilon", 1e-12f);
  const auto add_linear = [&](const std::string& name, int rows) {
    add_random(writer, name + ".weight", type, rows, width);
    add_random(writer, name + ".bias", TensorType::f32, 1, rows);
  };
  const auto add_norm = [&](const std::string& name) {
    writer.add_tensor(name + ".weight", TensorType::f32, {width}, [width](const auto& sink) {
      const Floats gain(width, 1.25f);
      sink({reinterpret_cast<const uint8_t*>(gain.data()), gain.size() * sizeof(float)});
    });
    add_random(writer, name + ".bias", TensorType::f32, 1, width);
  };
  add_random(writer, "token_embd.weight", type, 300, width);
  add_random(writer, "token_types.weight", TensorType::f32, segments, width);
  add_random(writer, "position_embd.weight", type, kPositions, width);
  add_norm("token_embd_norm");
  for (int layer = 0; layer < kLayers; ++layer) {
    for (const char* name : {"attn_q", "attn_k", "attn_v", "attn_output", "ffn_up", "ffn_down"}) {
      add_linear(concat("blk.", layer, ".", name), width);
    }
    add_norm(concat("blk.", layer, ".attn_output_norm"));
    add_norm(concat("blk.", layer, ".layer_output_norm"));
  }
  add_linear("cls", width);
  add_linear("cls.output", 1);
  return writer;
}

// The texts below go past its window, or its original context.
ModelShape short_reach(const std::string& family) {
  return {.family = family, .long_rope_from = family == "phi3" ? 70 : 0, .window = 40};
}

Bits bits_of_all(const Floats& values) {
  Bits bits;
  for (const float value : values) bits.push_back(bits_of(value));
  return bits;
}

// Twelve texts of different lengths and poolings, `schedule.sequences` at a time.
std::vector<Bits> embed_many(const TestModel& model, const ScheduleOptions& schedule,
                             const FunctionOptions& function = {}) {
  constexpr int kLengths[] = {5, 1, 131, 33, 2, 17, 64, 9, 80, 3, 7, 12};
  const auto engine = model.engine(schedule, function);
  const int poolings = engine->info().classifier_outputs > 0 ? 4 : 3;
  std::vector<Session> sessions;
  sessions.reserve(schedule.sequences);
  for (int i = 0; i < schedule.sequences; ++i) sessions.push_back(engine->open_session());
  std::vector<Bits> results;
  for (int text = 0; text < std::ssize(kLengths);) {
    for (Session& session : sessions) {
      const EmbeddingOptions options = {static_cast<Pooling>((text + 2) % poolings), true, 4};
      session.submit({.prompt = random_tokens(text, kLengths[text]), .embedding = options});
      ++text;
    }
    while (engine->step()) {
    }
    for (const Session& session : sessions) {
      EXPECT_EQ(session.result().finish_reason, FinishReason::stop) << session.result().error;
      results.push_back(bits_of_all(session.result().embedding));
    }
  }
  return results;
}

// As on the cpu backend one at a time.
void expect_same_bits(const TestModel& model, const char* backend,
                      const FunctionOptions& function = {}) {
  const std::vector<Bits> expected = embed_many(model, {.context = kPositions}, function);
  ASSERT_TRUE(expected[0] != expected[10]);
  const bool is_slow = std::string_view(backend) == "reference";
  for (const auto& [chunk, sequences] : {std::pair(7, 4), std::pair(512, 12), std::pair(1, 1)}) {
    const ScheduleOptions schedule = {
        .backend = backend, .chunk = chunk, .context = kPositions, .sequences = sequences};
    EXPECT_TRUE(embed_many(model, schedule, function) == expected)
        << backend << ", chunk " << chunk << ", " << sequences << " at once";
    if (is_slow) break;
  }
}

TEST(Embedding, BertGivesTheSameBitsInEveryFormat) {
  for (const TypeInfo& type : all_types()) {
    SCOPED_TRACE(type.name);
    const TestModel model(random_bert(type.type));
    expect_same_bits(model, "reference");
    expect_same_bits(model, "cpu");
  }
}

TEST(Embedding, DecodersGiveTheSameBits) {
  for (const char* family : kDecoderFamilies) {
    SCOPED_TRACE(family);
    expect_same_bits(TestModel(short_reach(family)), "cpu");
  }
}

TEST(GpuEmbedding, BertGivesTheSameBitsInEveryFormat) {
  SKIP_WITHOUT_GPU();
  for (int index = 0; const TypeInfo& type : all_types()) {
    if (!is_sampled_on_gpu(index++)) continue;
    SCOPED_TRACE(type.name);
    const TestModel model(random_bert(type.type));
    expect_same_bits(model, gpu_backend());
    expect_same_bits(model, gpu_backend(), {.activations = ActivationWidth::int16});
    EXPECT_TRUE(embed_many(model, {.backend = gpu_backend(), .gpu_layers = 1, .sequences = 4}) ==
                embed_many(model, {}));
  }
}

TEST(GpuEmbedding, DecodersGiveTheSameBits) {
  SKIP_WITHOUT_GPU();
  for (const char* family : kDecoderFamilies) {
    SCOPED_TRACE(family);
    expect_same_bits(TestModel(short_reach(family)), gpu_backend());
  }
}

void expect_no_effect_on_generation(const char* backend) {
  const TestModel model;
  const std::vector<Token> prompt = random_tokens(1, 150);
  const auto engine = model.engine({.backend = backend, .chunk = 40, .sequences = 2});
  Session pooled = engine->open_session();
  Session generating = engine->open_session();
  Bits logits;
  generating.submit(recorded({1, 2, 3}, 8, logits));
  const Floats beside = pooled.embed(prompt, {Pooling::mean});
  while (engine->step()) {
  }
  EXPECT_TRUE(logits == model.logits({1, 2, 3}, 8));
  EXPECT_EQ(bits_of_all(beside),
            bits_of_all(model.engine()->open_session().embed(prompt, {Pooling::mean})));
}

TEST(Embedding, SharesStepsWithGeneration) { expect_no_effect_on_generation("cpu"); }

TEST(GpuEmbedding, SharesStepsWithGeneration) {
  SKIP_WITHOUT_GPU();
  expect_no_effect_on_generation(gpu_backend());
}

TEST(Embedding, ReusesOnlyWhatIsNotPooled) {
  const TestModel model;
  const std::vector<Token> prompt = random_tokens(1, 150);
  const auto engine = model.engine();
  Session session = engine->open_session();
  for (const auto& [pooling, reused] :
       {std::pair(Pooling::last, 100), std::pair(Pooling::mean, 0), std::pair(Pooling::cls, 0)}) {
    session.generate({.prompt = {prompt.begin(), prompt.begin() + 100}, .max_tokens = 1});
    EXPECT_EQ(bits_of_all(session.embed(prompt, {pooling})),
              bits_of_all(model.engine()->open_session().embed(prompt, {pooling})));
    EXPECT_EQ(session.result().reused_tokens, reused);
  }
}

TEST(Embedding, TheMeanIsOfEveryPositionInOrder) {
  const TestModel model;
  const auto engine = model.engine({.chunk = 3});
  Session session = engine->open_session();
  Floats sum(engine->info().embedding_size);
  std::vector<Token> prompt;
  for (const Token token : random_tokens(1, 7)) {
    prompt.push_back(token);
    const Floats row = session.embed(prompt, {Pooling::last, false});
    for (size_t i = 0; i < sum.size(); ++i) sum[i] += row[i];
  }
  for (float& value : sum) value /= 7;
  EXPECT_EQ(session.embed(prompt, {Pooling::mean, false}), sum);
  EXPECT_EQ(session.embed(prompt, {Pooling::cls}), session.embed({prompt[0]}));

  double squares = 0;
  for (const float value : session.embed(prompt)) squares += static_cast<double>(value) * value;
  EXPECT_NEAR(squares, 1, 1e-6);
}

TEST(Embedding, BertSeesLaterTokensAndSegmentsIfItHasThem) {
  for (const int segments : {1, 2}) {
    const TestModel model(random_bert(TensorType::q8_0, segments));
    const auto engine = model.engine();
    Session session = engine->open_session();
    const Floats score = session.embed({1, 2, 3});
    EXPECT_EQ(score.size(), 1);
    EXPECT_NE(session.embed({1, 2, 4}), score);
    EXPECT_EQ(session.embed({1, 2, 3}, {.second_text = 2}) != score, segments == 2);
  }
}

TEST(Embedding, ADecoderWithAClassifierScoresItsLastToken) {
  gguf::Writer writer = random_model_writer({.family = "qwen3", .tied = false});
  const TestModel plain(writer);
  add_random(writer, "cls.output.weight", TensorType::f32, 2, 64);
  const TestModel model(writer);
  const auto engine = model.engine();
  EXPECT_FALSE(engine->info().generates);
  EXPECT_EQ(engine->info().classifier_outputs, 2);
  Session session = engine->open_session();
  EXPECT_NE(session.embed({1, 2, 3}), session.embed({1, 2, 4}));
  EXPECT_EQ(session.embed({1, 2, 3}, {Pooling::last}),
            plain.engine()->open_session().embed({1, 2, 3}));
}

TEST(Embedding, NamesWhatItCannotDo) {
  const TestModel bert(random_bert());
  EXPECT_FAILS(bert.logits({1}, 1), "cannot generate text");
  EXPECT_FAILS(bert.engine({.context = 201}), "201 is more than the model's 200 positions");
  EXPECT_FAILS(bert.engine()->open_session().embed(random_tokens(1, 201)),
               "201 tokens, but the context holds 200");
  EXPECT_FAILS(TestModel().engine()->open_session().embed({1}, {Pooling::rank}), "a classifier");
}

TEST(Embedding, ANaNFailsOnlyItsOwnText) {
  TestModel model(random_bert());
  const Floats expected = model.engine()->open_session().embed({1, 2, 3});
  model.make_token_0_nan();
  const auto engine = model.engine({.sequences = 2});
  Session spoiled = engine->open_session();
  spoiled.submit({.prompt = {1, 0}, .embedding = EmbeddingOptions{}});
  EXPECT_EQ(engine->open_session().embed({1, 2, 3}), expected);
  EXPECT_EQ(spoiled.result().finish_reason, FinishReason::error);
  EXPECT_EQ(spoiled.embed({1, 2, 3}), expected);
}

}  // namespace
}  // namespace isobit::test
