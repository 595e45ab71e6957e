#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/regex.h"

namespace isobit {

// What a byte-level BPE tokenizer.json does to text before merging, in this order.
struct PreTokenizerSteps {
  bool nfc = false;            // the normalizer is NFC
  bool single_digits = false;  // Digits, with individual_digits
  // The Regex of each Split that is Isolated. Every known pattern matches all of any text, so a
  // Split that is Removed and inverted means the same.
  std::vector<std::string> splits;
  bool byte_level_regex = false;  // use_regex of ByteLevel (without add_prefix_space)
  bool ignore_merges = false;     // of the model

  bool operator==(const PreTokenizerSteps&) const = default;
};

// The value of tokenizer.ggml.pre that stands for exactly these steps, if there is one.
std::optional<std::string_view> find_pre_tokenizer(const PreTokenizerSteps& steps);

// Cuts text into the words that merges stay within.
class PreTokenizer {
 public:
  // Throws if `name` is not a known value of tokenizer.ggml.pre.
  explicit PreTokenizer(std::string_view name);

  const PreTokenizerSteps& steps() const { return steps_; }
  // Whether the models that use it begin with BOS, for files that do not say.
  bool adds_bos() const { return adds_bos_; }

  // Gives each word to `take`. Only the patterns from `first_pattern` on are used.
  void split(std::string_view text, const std::function<void(std::string_view)>& take,
             size_t first_pattern = 0) const;

 private:
  PreTokenizerSteps steps_;
  bool adds_bos_;
  std::vector<Regex> patterns_;
};

}  // namespace isobit
