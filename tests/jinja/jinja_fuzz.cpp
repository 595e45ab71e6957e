#include "io/text_file.h"
#include "rendering.h"

// A template gives valid UTF-8 or throws an Error.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace isobit;
  jinja::Text out;
  try {
    out = test::render({reinterpret_cast<const char*>(data), size}, " a,é\n🦩",
                       test::kSmallLimits);
  } catch (const Error&) {
    return 0;
  }
  require_utf8(out.bytes(), "the output");
  return 0;
}
