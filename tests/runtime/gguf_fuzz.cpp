#include "runtime/run_file.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  isobit::test::run_file({data, size});
  return 0;
}
