#include <cstdlib>

#include "isobit/error.h"
#include "store/ollama.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace isobit;
  try {
    const std::string_view text(reinterpret_cast<const char*>(data), size);
    for (const store::StoredFile& file : store::parse_ollama_manifest(text, "manifest", "blobs")) {
      if (file.path.parent_path() != "blobs") std::abort();
    }
  } catch (const Error&) {
  }
  return 0;
}
