#include "fixture.h"
#include "grammar/json_schema.h"
#include "io/json.h"

// Bad input may throw an Error, and nothing else. What a schema's grammar matches must be JSON.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace isobit;
  const std::string text(reinterpret_cast<const char*>(data), size);
  std::optional<std::string> reply;
  try {
    // Anything but an object is tried as a pattern.
    const Json schema = text.starts_with('{')
                            ? parse_json(text, "the input")
                            : parse_json(R"({"type":"string","pattern":")" + text + "\"}", "it");
    reply = test::random_reply(json_schema_grammar(schema), size, 64);
  } catch (const Error&) {
  }
  if (reply) parse_json(*reply, "the reply");
  return 0;
}
