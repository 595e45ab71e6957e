#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

namespace isobit::store {

// What a GGUF's header says of it. A size that it does not give is 0.
struct Summary {
  std::string family;
  uint64_t weights = 0;
  int64_t layers = 0;
  int64_t width = 0;
  int64_t context = 0;
  int64_t vocabulary = 0;
  bool has_chat_template = false;
  std::map<std::string, uint64_t> weights_by_format;
};

Summary summarize(const std::filesystem::path& gguf);

}  // namespace isobit::store
