#include <cmath>
#include <sstream>

#include "base/fail.h"
#include "io/text_file.h"
#include "support/testing.h"
#include "text/keys.h"
#include "text/pre_tokenizer.h"
#include "vocabularies.h"

namespace isobit::test {
namespace {

using Tokens = std::vector<Token>;

// One for each set of steps.
const Strings kPreTokenizers = {"gpt-2",  "olmo",   "smollm", "llama-bpe", "dbrx",     "qwen2",
                                "qwen35", "gpt-4o", "llama4", "tekken",    "stablelm2"};
const Strings kTreePieces = {"ee", "Tr", "Tree", "▁Tree", "▁a", "▁b", "▁", "T", "r", "e", "a", "b"};

class PublicVocabulary : public ::testing::TestWithParam<const char*> {};

TEST_P(PublicVocabulary, GivesThePublishedIds) {
  const std::string path = data_path(concat("vocab/ggml-vocab-", GetParam(), ".gguf"));
  if (!std::filesystem::exists(path)) GTEST_SKIP() << "no " << path << ": set ISOBIT_TEST_DATA";
  const gguf::File file(path);
  const Tokenizer tokenizer(file.metadata());
  const std::string texts = read_text_file(path + ".inp");
  const std::string separator = "\n__ggml_vocab_test__\n";
  std::istringstream answers(read_text_file(path + ".out"));
  size_t at = 0;
  for (std::string line; std::getline(answers, line);) {
    const std::string text = texts.substr(at, texts.find(separator, at) - at);
    at += text.size() + separator.size();
    const Tokens tokens = tokenizer.encode(text);
    EXPECT_EQ(join(tokens, " "), line.erase(0, line.find_first_not_of(' '))) << quote(text);
    if (file.metadata().text("tokenizer.ggml.model") == "bert")
      continue;  // it loses case and spacing
    const bool prefixed = tokenizer.adds_space_prefix() && !text.empty();
    EXPECT_EQ(decode(tokenizer, tokens), prefixed ? " " + text : text);
  }
  EXPECT_EQ(at, texts.size());
}

INSTANTIATE_TEST_SUITE_P(Files, PublicVocabulary,
                         ::testing::Values("gpt-2", "llama-spm", "bert-bge"));

TEST(ByteLevel, MergesByRankThenFromTheLeftAndWithinWords) {
  const Loaded tokenizer(byte_level("gpt-2", {"b c", "a b", "a a", "a Ġ", "Ġ a"}));
  EXPECT_EQ(tokenizer.cut("abc"), (Strings{"a", "bc"}));
  EXPECT_EQ(tokenizer.cut("aaa"), (Strings{"aa", "a"}));
  EXPECT_EQ(tokenizer.cut("a a"), (Strings{"a", "Ġa"}));
  EXPECT_EQ(tokenizer.cut(""), Strings{});
}

TEST(ByteLevel, TakesAWholeWordOnlyWhereMergesAreIgnored) {
  EXPECT_EQ(Loaded(byte_level("llama3", {}).add({"Ġab"})).cut(" ab"), Strings{"Ġab"});
  EXPECT_EQ(Loaded(byte_level("dbrx", {}).add({"Ġab"})).cut(" ab"), (Strings{"Ġ", "a", "b"}));
}

TEST(ByteLevel, LeavesOutAByteThatHasNoToken) {
  Draft draft = byte_level("smollm", {". ."});
  draft.tokens[4] = "other";
  EXPECT_EQ(Loaded(draft).cut(".\x04."), Strings{".."});
}

TEST(PreTokenizer, IsFoundByItsSteps) {
  for (const std::string& name : kPreTokenizers) {
    PreTokenizerSteps steps = PreTokenizer(name).steps();
    EXPECT_EQ(find_pre_tokenizer(steps), name);
    steps.splits.emplace_back("x");
    EXPECT_EQ(find_pre_tokenizer(steps), std::nullopt);
  }
}

TEST(SentencePiece, PutsSpacesAroundSpecialTokensAsTheFileSays) {
  const auto cuts = [](const gguf::Writer& keys) {
    const Loaded tokenizer(keys);
    Strings lines;
    for (const char* text : {"<s>Tree", "<s> Tree", "a</s>b", " Tree"}) {
      lines.push_back(join(tokenizer.cut(text), " "));
    }
    return lines;
  };
  gguf::Writer keys = sentencepiece(kTreePieces).keys();
  EXPECT_EQ(cuts(keys), (Strings{"<s> ▁Tree", "<s> ▁ ▁Tree", "▁a </s> ▁b", "▁ ▁Tree"}));
  keys.set_text(kPrependSchemeKey, "always");
  EXPECT_EQ(cuts(keys), (Strings{"<s> ▁Tree", "<s> ▁Tree", "▁a </s> ▁b", "▁Tree"}));
  keys.set_text(kPrependSchemeKey, "first");
  EXPECT_EQ(cuts(keys), (Strings{"<s> Tree", "<s> ▁Tree", "▁a </s> b", "▁Tree"}));
  keys.set_flag("tokenizer.ggml.add_space_prefix", false);
  EXPECT_EQ(cuts(keys), (Strings{"<s> Tree", "<s> ▁Tree", "a </s> b", "▁Tree"}));
}

TEST(SentencePiece, FallsBackToBytesAndThenToOneUnknownToken) {
  Draft draft = sentencepiece(kTreePieces);
  EXPECT_EQ(Loaded(draft).cut("aé"), (Strings{"▁a", "<0xC3>", "<0xA9>"}));
  draft.types[draft.id("<0xA9>")] = kUnused;
  EXPECT_EQ(Loaded(draft).cut("aééb"), (Strings{"▁a", "<unk>", "b"}));
  gguf::Writer keys = draft.keys();
  keys.set_u32("tokenizer.ggml.unknown_token_id", UINT32_MAX);
  EXPECT_FAILS(Loaded(keys).cut("é"), "no token for 'é'");
}

TEST(WordPiece, KeepsItsSpecialTokensFromUsersAndTakesLongRuns) {
  Draft draft{.model = "bert"};
  draft.add({"[UNK]", "[CLS]", "[SEP]"}, kControl).add({"▁q", "q", "▁[", "▁]", "▁sep", "▁中"});
  const Loaded tokenizer(draft);
  EXPECT_EQ(tokenizer->frame().first, draft.id("[CLS]"));
  EXPECT_EQ(tokenizer->frame().last, draft.id("[SEP]"));
  EXPECT_EQ(tokenizer.cut_spans({{"[SEP]", true}, {"[SEP]Qq qx", false}}),
            (Strings{"[SEP]", "▁[", "▁sep", "▁]", "▁q", "q", "[UNK]"}));
  EXPECT_EQ(tokenizer.cut(join(Strings(200'000, "q"), "")), Strings{"[UNK]"});
  EXPECT_EQ(tokenizer->encode(join(Strings(200'000, "中"), "")).size(), 200'000);

  std::mt19937 random(1);
  const Strings parts = {"q", "Q\u0301", " ", "\n", "[", "▁", "中", "x", "\u200b", "sep"};
  for (int round = 0; round < 200; ++round) {
    const std::string left = random_text(random, parts, 10);
    const std::string right = random_text(random, parts, 10);
    Tokens joined = tokenizer->encode(left);
    for (const Token token : tokenizer->encode(right)) joined.push_back(token);
    ASSERT_EQ(tokenizer->encode(concat(left, ' ', right)), joined);
  }
  draft.tokens[1] = "other";
  EXPECT_FAILS(Loaded{draft}, "has no [CLS] token");
}

// Quadratic work here would take minutes.
TEST(Tokenizer, TakesLongRuns) {
  const Strings merges = {"q q", "qq qq", "Ġ Ġ", ". .", "ä ¸", "ä¸ Ń"};
  std::vector<Draft> drafts = {sentencepiece({"qq", "qqqq", "▁▁", "..", "中中", "▁", "q", "."})};
  for (const char* name : {"smollm", "llama-bpe", "qwen2", "gpt-4o"}) {
    drafts.push_back(byte_level(name, merges));
  }
  for (const Draft& draft : drafts) {
    const Loaded tokenizer(draft);
    const size_t prefix = tokenizer->adds_space_prefix();
    for (const char* character : {"q", "Q", " ", "\n", ".", "中"}) {
      const std::string text = join(Strings(200'000, character), "");
      const Tokens tokens = tokenizer->encode(text);
      EXPECT_TRUE(decode(*tokenizer, tokens).substr(prefix) == text) << draft.pre << character;
      if (text[0] != 'q') continue;
      EXPECT_EQ(tokens.size(), 50'000 + prefix);
    }
  }
}

TEST(Tokenizer, NormalizesALongRunOfMarks) {
  const auto repeat = [](const char* text) { return join(Strings(100'000, text), ""); };
  const Loaded tokenizer(byte_level("qwen2", {}));
  EXPECT_TRUE(decode(*tokenizer, tokenizer->encode(repeat("\u0301\u0323"))) ==
              repeat("\u0323") + repeat("\u0301"));
}

TEST(Tokenizer, RoundTripsRandomText) {
  const Strings parts = {"a", "b", "T", "ee",     " ", "  ", "\n",   "\r\n", "\t",     "'s",
                         "1", "٣", ".", "<0x0A>", "é", "中", "🦩", "Ġ",    "\u180e", {'\0'}};
  std::vector<Draft> drafts = {sentencepiece(kTreePieces)};
  for (const std::string& name : kPreTokenizers) {
    drafts.push_back(byte_level(name, {"a b", "Ġ a", "Ġ Ġ", "e e", "Ã ©", "ab ab", "Ċ Ċ"}));
  }
  std::mt19937 random(1);
  for (Draft& draft : drafts) {
    const Loaded tokenizer(draft.add({"\n\n\n", "   "}, kUserDefined));
    for (int round = 0; round < 200; ++round) {
      const std::string text = random_text(random, parts, 30);
      const bool prefixed = tokenizer->adds_space_prefix() && !text.empty();
      ASSERT_EQ(decode(*tokenizer, tokenizer->encode(text)), prefixed ? " " + text : text);
    }
  }
}

TEST(Tokenizer, RefusesBadTextAndIds) {
  const Loaded tokenizer(byte_level("gpt-2", {}));
  EXPECT_FAILS(tokenizer.cut("ab\xff"), "not UTF-8 (bad byte at offset 2)");
  EXPECT_FAILS(tokenizer.cut_spans({{"a", true}, {"\xe4\xb8", false}}), "not UTF-8");
  EXPECT_FAILS(tokenizer->piece(256), "expected a token id from 0 to 255, found 256");
  EXPECT_FAILS(tokenizer->spelling(-1), "found -1");
}

TEST(Tokenizer, RefusesInconsistentMetadata) {
  const Draft bpe = byte_level("gpt-2", {"a b"});
  const Draft spm = sentencepiece({"a"});
  const auto refusal = [](const Draft& draft, const std::function<void(gguf::Writer&)>& change) {
    gguf::Writer keys = draft.keys();
    change(keys);
    try {
      const Loaded tokenizer(keys);
    } catch (const Error& error) {
      return std::string(error.what());
    }
    return std::string("loaded");
  };
#define EXPECT_REFUSAL(draft, change, message)         \
  EXPECT_PRED_FORMAT2(::testing::IsSubstring, message, \
                      refusal(draft, [](auto& keys) { keys.change; }))

  EXPECT_REFUSAL(bpe, set_text("general.name", "sound"), "loaded");
  EXPECT_REFUSAL(spm, set_text("general.name", "sound"), "loaded");
  EXPECT_REFUSAL(bpe, set_text("tokenizer.ggml.model", "t5"),
                 "'tokenizer.ggml.model': expected gpt2, llama, gemma4 or bert, found 't5'");
  EXPECT_REFUSAL(bpe, set_text("tokenizer.ggml.pre", "novel"),
                 "'tokenizer.ggml.pre': unknown pre-tokenizer 'novel'");
  EXPECT_REFUSAL(bpe, set_texts("tokenizer.ggml.tokens", {}), "expected tokens, found none");
  EXPECT_REFUSAL(bpe, set_i32s("tokenizer.ggml.token_type", {1}),
                 "'tokenizer.ggml.token_type': expected 257 items, one for each token, found 1");
  EXPECT_REFUSAL(bpe, set_i32s("tokenizer.ggml.token_type", std::vector(257, 7)),
                 "token 0: expected a type from 1 to 6, found 7");
  EXPECT_REFUSAL(bpe, set_texts("tokenizer.ggml.merges", {"a b", "ab"}),
                 "'tokenizer.ggml.merges': item 1: expected two tokens");
  EXPECT_REFUSAL(bpe, set_texts("tokenizer.ggml.merges", {"b a"}), "vocabulary, found 'ba'");
  EXPECT_REFUSAL(bpe, set_texts("tokenizer.ggml.merges", {"xy z"}), "vocabulary, found 'xy'");
  EXPECT_REFUSAL(bpe, set_u32("tokenizer.ggml.eos_token_id", 257),
                 "'tokenizer.ggml.eos_token_id': expected an id from 0 to 256, found 257");
  EXPECT_REFUSAL(bpe, set_i32s(kRightStripKey, {-2}), "expected an id from 0 to 256, found -2");
  EXPECT_REFUSAL(bpe, set_flag("tokenizer.ggml.add_bos_token", true), "bos_token_id' is missing");
  EXPECT_REFUSAL(spm, set_f32s("tokenizer.ggml.scores", {0}), "scores': expected 260 items");
  EXPECT_REFUSAL(spm, set_f32s("tokenizer.ggml.scores", std::vector(260, NAN)), "found NaN");
  EXPECT_REFUSAL(spm, set_text(kPrependSchemeKey, "last"), "'first' or 'always', found 'last'");
  EXPECT_FAILS(Loaded{byte_level("", {})}, "'tokenizer.ggml.pre' is missing");
  EXPECT_FAILS(Loaded{Draft(spm).add({"<0xZZ>"}, kByte)}, "token 260: expected a byte");
  EXPECT_FAILS(Loaded{Draft(bpe).add({"\xc3"}, kUserDefined)}, "token 257 is not UTF-8");
}

}  // namespace
}  // namespace isobit::test
