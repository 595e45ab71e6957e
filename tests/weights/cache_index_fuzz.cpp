#include <cstdlib>

#include "weights/cache_index.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using isobit::CacheIndex;
  const std::string text(reinterpret_cast<const char*>(data), size);
  if (const auto index = CacheIndex::parse(text); index && index->text() != text) std::abort();
  const CacheIndex holding = {text, {{text, text}}, text, size};
  if (CacheIndex::parse(holding.text()) != holding) std::abort();
  return 0;
}
