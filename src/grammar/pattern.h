#pragma once

#include <string_view>
#include <vector>

#include "grammar/text_dfa.h"

namespace isobit {

// A regular expression of ECMA-262, as with the flag u.
struct Pattern {
  enum class Kind { character, sequence, choice, repeat, start, end, ahead, not_ahead };

  Kind kind;
  std::vector<Pattern> parts;
  CodeSet characters;
  int least = 0;
  int most = -1;  // -1: no limit
};

// Throws, naming it, on what is malformed or not regular, such as a backreference.
Pattern parse_pattern(std::string_view text);

// The texts in which a pattern finds a match. Lookaheads may only follow a leading ^. It adds its
// steps to `work`, and throws if that passes kMaxWorkPerSchema.
TextDfa pattern_dfa(std::string_view text, size_t& work);

// A pattern that only valid values of a JSON Schema `format` match, or nothing if it is not known.
std::string format_pattern(std::string_view format);

}  // namespace isobit
