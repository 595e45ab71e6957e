#pragma once

#include "base/fail.h"
#include "chat/chat_template.h"
#include "gguf/file.h"
#include "gguf/writer.h"
#include "io/json.h"

namespace isobit::test {

inline constexpr Token kBos = 1;
inline constexpr Token kFirstByte = 2;

// A SentencePiece vocabulary of "<unk>", "<s>", the bytes and `controls`.
class Model {
 public:
  explicit Model(const std::vector<std::string>& controls, bool adds_bos = false)
      : bytes_(write(controls, adds_bos)), file_(bytes_, "test"), tokenizer_(file_.metadata()) {}

  const Tokenizer& tokenizer() const { return tokenizer_; }
  std::vector<Token> ids(std::string_view source, const Json& request) const {
    return prompt_tokens(ChatTemplate(source, tokenizer_).render(request), tokenizer_);
  }

 private:
  static std::vector<uint8_t> write(const std::vector<std::string>& controls, bool adds_bos) {
    constexpr int32_t kUnknown = 2, kControl = 3, kByte = 6;
    constexpr std::string_view kHex = "0123456789ABCDEF";
    std::vector<std::string> tokens = {"<unk>", "<s>"};
    std::vector<int32_t> types = {kUnknown, kControl};
    for (int byte = 0; byte < 256; ++byte) {
      tokens.push_back(concat("<0x", kHex[byte / 16], kHex[byte % 16], ">"));
    }
    types.resize(tokens.size(), kByte);
    tokens.insert(tokens.end(), controls.begin(), controls.end());
    types.resize(tokens.size(), kControl);
    gguf::Writer writer;
    writer.set_text("tokenizer.ggml.model", "llama");
    writer.set_texts("tokenizer.ggml.tokens", tokens);
    writer.set_i32s("tokenizer.ggml.token_type", types);
    writer.set_f32s("tokenizer.ggml.scores", std::vector<float>(tokens.size()));
    writer.set_u32("tokenizer.ggml.bos_token_id", kBos);
    writer.set_u32("tokenizer.ggml.eos_token_id", tokens.size() - 1);
    writer.set_flag("tokenizer.ggml.add_bos_token", adds_bos);
    return writer.to_bytes();
  }

  std::vector<uint8_t> bytes_;
  gguf::File file_;
  Tokenizer tokenizer_;
};

inline std::vector<Token> controls_in(std::vector<Token> ids) {
  std::erase_if(ids, [](Token id) { return id >= kFirstByte && id < kFirstByte + 256; });
  return ids;
}

inline Json parse(std::string_view text) { return parse_json(text, "the test's request"); }

}  // namespace isobit::test
