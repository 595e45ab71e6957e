#include <cstdlib>

#include "gguf/file.h"
#include "io/text_file.h"
#include "isobit/error.h"
#include "text/reply_stream.h"

namespace isobit {
namespace {

// The text is the file's general.name, so that the fuzzer varies it along with the vocabulary.
void exercise(const gguf::Metadata& metadata) {
  const Tokenizer tokenizer(metadata);
  std::vector<TextSpan> spans = {{std::string(metadata.text("general.name", "")), true},
                                 {" It's 12  é\u0301中🦩\r\n", false}};
  for (const Token end : tokenizer.end_tokens()) {
    spans.push_back({std::string(tokenizer.spelling(end)), spans.size() % 2 == 0});
  }
  std::vector<Token> tokens = tokenizer.with_bos(tokenizer.encode(spans));
  for (Token token = 0; token < tokenizer.size(); ++token) tokens.push_back(token);

  try {
    ReplyStream stream(tokenizer, {"中a"}, true);
    for (const Token token : tokens) require_utf8(stream.push(token), "a chunk");
    require_utf8(stream.finish(), "the last chunk");
  } catch (const Error&) {
    std::abort();  // an id out of range, or a chunk that is not UTF-8
  }
}

}  // namespace
}  // namespace isobit

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    isobit::exercise(isobit::gguf::File({data, size}, "input").metadata());
  } catch (const isobit::Error&) {
    // A refusal is the right answer to most inputs.
  }
  return 0;
}
