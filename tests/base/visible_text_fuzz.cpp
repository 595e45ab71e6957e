#include <cstdint>
#include <cstdlib>

#include "base/visible_text.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  isobit::VisibleStream stream;
  std::string shown;
  for (size_t at = 0; at < size; ++at) shown += stream.add(text.substr(at, 1));
  shown += stream.finish();
  if (shown != isobit::with_visible_controls(text)) std::abort();
  if (shown != isobit::with_visible_controls(shown)) std::abort();
  return 0;
}
