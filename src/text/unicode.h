#pragma once

// These take valid UTF-8.

#include <string>
#include <string_view>

namespace isobit {

// The length of the character that begins with `lead`.
inline size_t character_length(char lead) {
  const auto byte = static_cast<unsigned char>(lead);
  return byte < 0x80 ? 1 : byte < 0xe0 ? 2 : byte < 0xf0 ? 3 : 4;
}

// The length in bytes of the White_Space characters at one end of `text`.
size_t leading_space(std::string_view text);
size_t trailing_space(std::string_view text);

std::string to_nfc(std::string_view text);

// Whether an added token reads as markup, as "</think>" and "[INST]" do, and not as a word, an
// emoji or a run of spaces.
bool looks_like_marker(std::string_view text);

}  // namespace isobit
