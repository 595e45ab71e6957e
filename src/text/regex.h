#pragma once

#include <functional>
#include <memory>
#include <string_view>

struct pcre2_real_code_8;

namespace isobit {

// A pattern from a tokenizer.json, with the meaning it has there. It must not match empty text.
class Regex {
 public:
  explicit Regex(std::string_view pattern);

  // Cuts `text`, which must be valid UTF-8, into the matches and what lies between them.
  void split(std::string_view text, const std::function<void(std::string_view)>& take) const;

 private:
  std::unique_ptr<pcre2_real_code_8, void (*)(pcre2_real_code_8*)> code_;
};

}  // namespace isobit
