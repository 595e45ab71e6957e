#pragma once

// What a tokenizer.json can say and GGUF's standard keys cannot. All are optional.

#include <string_view>

namespace isobit {

// The prepend_scheme of a Metaspace pre-tokenizer, "first" or "always".
inline constexpr std::string_view kPrependSchemeKey = "isobit.tokenizer.prepend_scheme";
// The ids of the special tokens that swallow the white space before them, and after them.
inline constexpr std::string_view kLeftStripKey = "isobit.tokenizer.lstrip_ids";
inline constexpr std::string_view kRightStripKey = "isobit.tokenizer.rstrip_ids";

}  // namespace isobit
