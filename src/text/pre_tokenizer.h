#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace isobit {

// What a byte-level BPE tokenizer.json does to text before merging, in this order.
struct PreTokenizerSteps {
  bool nfc = false;                 // the normalizer is NFC
  bool single_digits = false;       // Digits, with individual_digits
  std::vector<std::string> splits;  // the Regex of each Split (Isolated, not inverted)
  bool byte_level_regex = false;    // use_regex of ByteLevel (without add_prefix_space)
  bool ignore_merges = false;       // of the model

  bool operator==(const PreTokenizerSteps&) const = default;
};

// The value of tokenizer.ggml.pre that stands for exactly these steps, if there is one.
std::optional<std::string_view> find_pre_tokenizer(const PreTokenizerSteps& steps);

}  // namespace isobit
