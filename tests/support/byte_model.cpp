#include "support/byte_model.h"

#include "base/fail.h"
#include "support/random_model.h"

namespace isobit::test {

std::vector<uint8_t> model_with_byte_vocabulary() {
  constexpr int32_t kUserDefined = 4;
  constexpr int32_t kByte = 6;
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  std::vector<std::string> tokens;
  tokens.reserve(kEnd + 1);
  for (int byte = 0; byte < kEnd; ++byte) {
    tokens.push_back(concat("<0x", kDigits[byte / 16], kDigits[byte % 16], '>'));
  }
  tokens.emplace_back("<|end|>");
  std::vector<int32_t> types(kEnd, kByte);
  types.push_back(kUserDefined);

  gguf::Writer writer = random_model_writer({.vocabulary = kEnd + 1, .tied = false});
  writer.set_text("tokenizer.ggml.model", "llama");
  writer.set_texts("tokenizer.ggml.tokens", tokens);
  writer.set_i32s("tokenizer.ggml.token_type", types);
  writer.set_f32s("tokenizer.ggml.scores", std::vector<float>(tokens.size()));
  writer.set_u32("tokenizer.ggml.eos_token_id", kEnd);
  return writer.to_bytes();
}

}  // namespace isobit::test
