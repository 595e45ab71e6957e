#include "reply_properties.h"

// No reply may make a parser throw, so nothing is caught.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  isobit::test::check_reply_properties({data, size});
  return 0;
}
