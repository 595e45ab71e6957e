#pragma once

#include "gguf/file.h"
#include "isobit/engine.h"

namespace isobit::test {

// Loads any bytes as a model and runs it a little. Returns false if that ends in an Error, which
// is the only way it may fail.
inline bool run_file(Bytes bytes) {
  try {
    Engine engine(std::make_shared<const gguf::File>(bytes, "input"),
                  {.schedule = {.backend = "cpu", .threads = 1, .chunk = 8, .context = 16}});
    const std::vector<Token> prompt(6, 0);
    Session session = engine.open_session();
    if (engine.info().generates) session.generate({.prompt = prompt, .max_tokens = 2});
    session.embed(prompt, {.second_text = 3});
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace isobit::test
