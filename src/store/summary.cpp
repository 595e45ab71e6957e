#include "store/summary.h"

#include "base/fail.h"
#include "gguf/file.h"

namespace isobit::store {

Summary summarize(const std::filesystem::path& gguf) {
  const gguf::File file(gguf);
  const gguf::Metadata& keys = file.metadata();
  Summary summary;
  with_context(file.name(), [&] {
    summary.family = keys.text("general.architecture");
    summary.layers = keys.integer(summary.family + ".block_count", 0);
    summary.width = keys.integer(summary.family + ".embedding_length", 0);
    summary.context = keys.integer(summary.family + ".context_length", 0);
  });
  const auto tokens = keys.values().find("tokenizer.ggml.tokens");
  if (tokens != keys.values().end()) summary.vocabulary = tokens->second.count;
  summary.has_chat_template = keys.has("tokenizer.chat_template");
  for (const auto& [name, tensor] : file.tensors()) {
    uint64_t count = 1;
    for (const int64_t length : tensor.shape) count *= length;
    summary.weights += count;
    const std::string format(tensor.data.empty() ? "unsupported" : type_info(tensor.type).name);
    summary.weights_by_format[format] += count;
  }
  return summary;
}

}  // namespace isobit::store
