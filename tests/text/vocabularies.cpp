#include "vocabularies.h"

#include <algorithm>

namespace isobit::test {

Draft& Draft::add(const Strings& spellings, TokenType type) {
  tokens.insert(tokens.end(), spellings.begin(), spellings.end());
  types.resize(tokens.size(), type);
  return *this;
}

Token Draft::id(const std::string& spelling) const {
  return std::find(tokens.begin(), tokens.end(), spelling) - tokens.begin();
}

gguf::Writer Draft::keys() const {
  gguf::Writer writer;
  writer.set_text("tokenizer.ggml.model", model);
  writer.set_texts("tokenizer.ggml.tokens", tokens);
  writer.set_i32s("tokenizer.ggml.token_type", types);
  if (!pre.empty()) writer.set_text("tokenizer.ggml.pre", pre);
  if (model == "gpt2") {
    writer.set_texts("tokenizer.ggml.merges", merges);
    return writer;
  }
  if (model == "bert") return writer;
  std::vector<float> scores(tokens.size());
  for (size_t i = 0; i < scores.size(); ++i) scores[i] = -static_cast<float>(i);
  writer.set_f32s("tokenizer.ggml.scores", scores);
  writer.set_u32("tokenizer.ggml.unknown_token_id", 0);
  writer.set_u32("tokenizer.ggml.bos_token_id", 1);
  writer.set_u32("tokenizer.ggml.eos_token_id", 2);
  return writer;
}

Draft byte_level(const std::string& pre, const Strings& merges) {
  Draft draft{.model = "gpt2", .pre = pre, .merges = merges};
  for (int byte = 0; byte < 256; ++byte) {
    int code = byte;
    if (byte <= 0x20) code = 0x100 + byte;
    if (byte >= 0x7f && byte <= 0xa0) code = 0x121 + byte - 0x7f;
    if (byte == 0xad) code = 0x143;
    draft.add({code < 0x80 ? std::string{static_cast<char>(code)}
                           : std::string{static_cast<char>(0xc0 + code / 64),
                                         static_cast<char>(0x80 + code % 64)}});
  }
  for (std::string merge : merges) draft.add({merge.erase(merge.find(' '), 1)});
  return draft;
}

Draft sentencepiece(const Strings& pieces) {
  Draft draft{.model = "llama"};
  draft.add({"<unk>"}, kUnknown).add({"<s>", "</s>"}, kControl);
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  for (int byte = 0; byte < 256; ++byte) {
    draft.add({std::string{'<', '0', 'x', kDigits[byte / 16], kDigits[byte % 16], '>'}}, kByte);
  }
  return draft.add(pieces);
}

Strings Loaded::spell(const std::vector<Token>& tokens) const {
  Strings spellings;
  for (const Token token : tokens) spellings.emplace_back(tokenizer_.spelling(token));
  return spellings;
}

std::string decode(const Tokenizer& tokenizer, const std::vector<Token>& tokens) {
  std::string text;
  for (const Token token : tokens) text += tokenizer.piece(token);
  return text;
}

std::string random_text(std::mt19937& random, const Strings& parts, size_t most) {
  std::string text;
  for (size_t count = random() % (most + 1); count > 0; --count) {
    text += parts[random() % parts.size()];
  }
  return text;
}

}  // namespace isobit::test
