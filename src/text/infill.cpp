#include "text/infill.h"

#include "base/fail.h"
#include "text/vocabulary.h"

namespace isobit {

InfillTokens find_infill_tokens(const gguf::Metadata& metadata, const Vocabulary& vocabulary) {
  using Names = std::initializer_list<std::string_view>;
  const auto find = [&](Names roles, Names spellings) -> std::optional<Token> {
    for (const std::string_view role : roles) {
      // The vocabulary has checked these keys, so an id out of range means "none".
      const int64_t id = metadata.integer(concat("tokenizer.ggml.", role, "_token_id"), -1);
      if (id >= 0 && id < vocabulary.size()) return static_cast<Token>(id);
    }
    for (const std::string_view spelling : spellings) {
      if (const Token token = vocabulary.find(spelling); token != kNoToken) return token;
    }
    return std::nullopt;
  };
  return {find({"fim_pre", "prefix"}, {"<|fim_prefix|>", "<fim_prefix>", "<fim-prefix>",
                                       "<｜fim▁begin｜>", "▁<PRE>", "<PRE>"}),
          find({"fim_suf", "suffix"}, {"<|fim_suffix|>", "<fim_suffix>", "<fim-suffix>",
                                       "<｜fim▁hole｜>", "▁<SUF>", "<SUF>"}),
          find({"fim_mid", "middle"}, {"<|fim_middle|>", "<fim_middle>", "<fim-middle>",
                                       "<｜fim▁end｜>", "▁<MID>", "<MID>"}),
          find({"fim_rep"}, {"<|repo_name|>", "<|fim_repo|>", "<repo_name>", "<reponame>"}),
          find({"fim_sep"}, {"<|file_sep|>", "<file_sep>", "<|file_separator|>"})};
}

}  // namespace isobit
