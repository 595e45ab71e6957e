#include "io/interruption.h"
#include "support/testing.h"
#include "text/token_list.h"
#include "vocabularies.h"

namespace isobit::test {
namespace {

std::string times(size_t count, std::string_view text) {
  std::string whole;
  while (count-- > 0) whole += text;
  return whole;
}

TEST(LongText, IsCutOnlyWhereNoTokenSpans) {
  gguf::Writer keys = sentencepiece({"ab", "abc", "é", "éa", "a", "b", "c"}).keys();
  keys.set_flag("tokenizer.ggml.add_space_prefix", false);
  const Loaded tokenizer(keys);
  // The period is odd, so pieces are due to end at each place in it.
  const std::vector<Token> period = tokenizer->encode("abcéaab!");
  const std::vector<Token> tokens = tokenizer->encode(times(30'000, "abcéaab!"));
  ASSERT_EQ(tokens.size(), 30'000 * period.size());
  for (size_t at = 0; at < tokens.size(); ++at) ASSERT_EQ(tokens[at], period[at % period.size()]);
}

TEST(LongText, StopsAtTheCallersLimitOrInterruption) {
  const Loaded tokenizer(byte_level("gpt-2", {}));
  EXPECT_EQ(tokenizer->encode("a b c", 5).size(), 5);
  EXPECT_THROW(tokenizer->encode("a b c", 4), TooManyTokens);

  const Interruption interruption([] { throw std::logic_error("the client has left"); });
  EXPECT_NO_THROW(tokenizer->encode("a b c"));
  EXPECT_THROW(tokenizer->encode(times(50'000, "a ")), std::logic_error);
}

TEST(LongText, AWordPastTheLimitIsRefused) {
  EXPECT_FAILS(Loaded(byte_level("gpt-2", {}))->encode(std::string(kMaxWordBytes + 1, 'a')),
               "a word or run of 4194305 bytes, over the limit");
}

TEST(AbsentKeys, AWordPieceVocabularyShowsWhetherItIsCased) {
  Draft draft{"bert"};
  draft.add({"[UNK]", "[CLS]", "[SEP]"}, kControl).add({"▁a"});
  EXPECT_EQ(Loaded(draft).cut("A"), Strings{"▁a"});
  EXPECT_EQ(Loaded(draft.add({"▁A"})).cut("A"), Strings{"▁A"});
}

TEST(AbsentKeys, MarkersWithoutTypesAreRefused) {
  gguf::Writer keys;
  keys.set_text("tokenizer.ggml.model", "bert");
  keys.set_texts("tokenizer.ggml.tokens", {"[UNK]", "[CLS]", "[SEP]"});
  EXPECT_NO_THROW(Loaded{keys});
  keys.set_texts("tokenizer.ggml.tokens", {"[UNK]", "[CLS]", "[SEP]", "<|user|>"});
  EXPECT_FAILS(Loaded{keys}, "'tokenizer.ggml.token_type' is missing, so '<|user|>'");
}

}  // namespace
}  // namespace isobit::test
