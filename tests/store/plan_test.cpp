#include "store/plan.h"

#include <random>

#include "gguf/file.h"
#include "isobit/error.h"
#include "samples.h"
#include "store/vocabulary.h"
#include "support/testing.h"

namespace isobit::store {
namespace {

using test::proto_bytes;
using test::proto_number;

TEST(SentencePieceModel, ReadsPiecesAndSkipsUnknownFields) {
  const BaseVocabulary vocabulary =
      read_sentencepiece(test::sentencepiece_model() + proto_bytes(9, "?"));
  ASSERT_EQ(vocabulary.pieces.size(), 3);
  EXPECT_EQ(vocabulary.pieces[1].type, PieceType::control);
  EXPECT_EQ(vocabulary.pieces[2].text, "a");
  EXPECT_EQ(vocabulary.pieces[2].score, -2);
  EXPECT_TRUE(vocabulary.add_space_prefix);
  const std::string no_prefix = proto_bytes(3, proto_number(3, 0) + proto_number(4, 0));
  EXPECT_FALSE(read_sentencepiece(test::sentencepiece_model() + no_prefix).add_space_prefix);
}

TEST(SentencePieceModel, RefusesWhatAGgufCannotSay) {
  const std::pair<std::string, const char*> endings[] = {
      {proto_bytes(2, proto_number(3, 1)), "not unigram"},
      {proto_bytes(3, proto_bytes(2, "rules")), "normalization rules"},
      {proto_bytes(3, ""), "remove_extra_whitespaces"},
      {proto_bytes(1, proto_bytes(1, "b") + proto_number(3, 7)), "unknown piece type 7"},
      {"\x0a\xff\xff\xff\xff\x0f", "truncated"},
      {std::string(11, '\xff'), "too long"},
  };
  for (const auto& ending : endings) {
    EXPECT_FAILS(read_sentencepiece(test::sentencepiece_model() + ending.first), ending.second);
  }
}

TEST(Plan, CorruptFilesAreRefusedOrGiveAReadableHeader) {
  std::mt19937 random(3);
  constexpr int kRounds = 2000;
  int planned = 0;
  for (int round = 0; round < kRounds; ++round) {
    SourceFiles files = test::sample_files();
    if (round % 2 == 0) files.contents["tokenizer.model"] = test::sentencepiece_model();
    std::string& text = std::next(files.contents.begin(), random() % files.contents.size())->second;
    text[random() % text.size()] = random() % 2 == 0 ? '0' + random() % 10 : random();
    std::vector<uint8_t> bytes;
    try {
      bytes = plan_conversion(files).writer.to_bytes();
    } catch (const Error&) {
      continue;
    }
    ++planned;
    const gguf::File file(bytes, "planned");
    EXPECT_EQ(file.metadata().texts("tokenizer.ggml.tokens").size(),
              file.metadata().integer("llama.vocab_size"));
  }
  EXPECT_GT(planned, 0);
  EXPECT_LT(planned, kRounds);
}

}  // namespace
}  // namespace isobit::store
