#pragma once

#include <memory>
#include <string_view>
#include <vector>

struct pcre2_real_code_8;

namespace isobit {

// A pattern from a tokenizer.json, with the meaning it has there. It must not match empty text.
class Regex {
 public:
  explicit Regex(std::string_view pattern);

  // Cuts each text, which must be valid UTF-8, into the matches and what lies between them.
  std::vector<std::string_view> split(const std::vector<std::string_view>& texts) const;

 private:
  std::unique_ptr<pcre2_real_code_8, void (*)(pcre2_real_code_8*)> code_;
};

}  // namespace isobit
