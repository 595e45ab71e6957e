#pragma once

#include "gguf/file.h"
#include "isobit/engine.h"

namespace isobit::test {

// Loads any bytes as a model and generates a little. Returns false if that ends in an Error, which
// is the only way it may fail.
inline bool run_file(Bytes bytes) {
  try {
    Engine engine(std::make_shared<const gguf::File>(bytes, "input"),
                  {.schedule = {.backend = "cpu", .threads = 1, .chunk = 8, .context = 16}});
    engine.open_session().generate({.prompt = std::vector<Token>(6, 0), .max_tokens = 2});
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace isobit::test
