#include "cli/conversation.h"
#include "io/json.h"

// Bad input may throw an Error, and nothing else.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace isobit;
  try {
    const std::string_view text(reinterpret_cast<const char*>(data), size);
    cli::chat_json(cli::parse_chat(parse_json(text, "the input"))).dump();
  } catch (const Error&) {
  }
  return 0;
}
