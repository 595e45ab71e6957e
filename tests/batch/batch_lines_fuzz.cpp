#include <cstdlib>

#include "batch/line_properties.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace isobit;
  static const test::TempDir folder;
  std::vector<batch::Line> lines;
  try {
    lines = test::read_lines(folder, {reinterpret_cast<const char*>(data), size});
  } catch (const Error&) {
  }
  if (!test::survive_a_pipe(folder, lines)) std::abort();
  return 0;
}
