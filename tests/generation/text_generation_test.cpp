#include "generation/text_generation.h"

#include "base/fail.h"
#include "gguf/file.h"
#include "support/byte_model.h"
#include "support/testing.h"

namespace isobit {
namespace {

using test::kEnd;

class TextGenerationTest : public testing::Test {
 protected:
  TextResult generate(const TextRequest& request, TextCallbacks callbacks = {}) {
    Session session = engine_.open_session();
    return TextGeneration(session, tokenizer_, request, std::move(callbacks)).run(engine_);
  }

  static TextRequest repeating(Token token) {
    return {{1}, {.sampling = {.logit_bias = {{token, 100.0f}}}, .max_tokens = 5}};
  }

  std::vector<uint8_t> bytes_ = test::model_with_byte_vocabulary();
  std::shared_ptr<const gguf::File> file_ = std::make_shared<gguf::File>(bytes_, "test");
  Tokenizer tokenizer_{file_->metadata()};
  Engine engine_{file_, {.schedule = {.threads = 1, .sequences = 3}}};
};

TEST_F(TextGenerationTest, ChunksAreWholeCharactersAndJoinToTheText) {
  std::vector<std::string> chunks;
  const TextResult result =
      generate({.prompt = {1}, .forced = {'a', 0xC3, 0xA9, kEnd, 0xE2}},
               {.on_text = [&](std::string_view chunk) { chunks.emplace_back(chunk); }});
  EXPECT_EQ(chunks, (std::vector<std::string>{"a", "é", "\uFFFD"}));
  EXPECT_EQ(result.text, "aé\uFFFD");
}

TEST_F(TextGenerationTest, AnEndTokenIsNeverShown) {
  TextRequest request = repeating(kEnd);
  const TextResult ended = generate(request);
  EXPECT_EQ(ended.finish_reason, FinishReason::stop);
  EXPECT_EQ(ended.tokens, std::vector{kEnd});
  request.options.ignore_eos = true;
  const TextResult ignored = generate(request);
  EXPECT_EQ(ignored.tokens, std::vector(5, kEnd));
  EXPECT_EQ(ended.text + ignored.text, "");
}

TEST_F(TextGenerationTest, TextHeldForAStopIsSentWhenCancelled) {
  TextRequest request = repeating('a');
  request.options.stops = {"aaab"};
  int drawn = 0;
  const TextResult result = generate(request, {.on_token = [&](const Drawn&) { ++drawn; },
                                               .cancelled = [&] { return drawn == 2; }});
  EXPECT_EQ(result.finish_reason, FinishReason::cancelled);
  EXPECT_EQ(result.text, "aa");
}

TEST_F(TextGenerationTest, EachTokenIsSeenWithItsPlaceInTheText) {
  std::vector<std::string> seen;
  const TextResult result =
      generate({{1}, {.stops = {"bc", "é!"}, .constraint = {"root ::= \"abé!?\""}}},
               {.on_released = [&](const Drawn&, const Released& released) {
                 seen.push_back(concat(released.offset, released.text));
               }});
  EXPECT_EQ(seen, (std::vector<std::string>{"0a", "1", "2", "2b", "4"}));
  EXPECT_EQ(result.text, "ab");
  EXPECT_EQ(result.stop, "é!");
}

TEST_F(TextGenerationTest, RepliesThatShareStepsEqualThoseMadeAlone) {
  const TextRequest requests[] = {
      {{1, 2, 3}, {.sampling = {.seed = 1}, .max_tokens = 20, .ignore_eos = true}},
      {{4}, {.sampling = {.seed = 2}, .max_tokens = 9, .ignore_eos = true}},
  };
  const TextResult alone[] = {generate(requests[0]), generate(requests[1])};
  ASSERT_NE(alone[0].text, alone[1].text);

  Session sessions[] = {engine_.open_session(), engine_.open_session(), engine_.open_session()};
  TextGeneration together[] = {{sessions[0], tokenizer_, requests[0], {}},
                               {sessions[1], tokenizer_, requests[1], {}}};
  TextGeneration broken(sessions[2], tokenizer_, repeating('a'),
                        {.on_text = [](std::string_view) { fail("the reader left"); }});
  while (engine_.step()) {
  }
  EXPECT_FAILS(broken.finish(), "the reader left");
  for (const int index : {0, 1}) {
    const TextResult result = together[index].finish();
    EXPECT_EQ(result.text, alone[index].text);
    EXPECT_EQ(result.row_hashes, alone[index].row_hashes);
  }
}

}  // namespace
}  // namespace isobit
