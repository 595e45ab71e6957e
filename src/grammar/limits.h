#pragma once

// docs/grammars.md states these.

#include <cstddef>

namespace isobit {

inline constexpr size_t kMaxGrammarBytes = size_t{1} << 20;
inline constexpr size_t kMaxGrammarNodes = size_t{1} << 21;
inline constexpr int kMaxGrammarDepth = 100;  // of parentheses
inline constexpr int kMaxRepetitions = 1'000'000'000;
inline constexpr size_t kMaxMarkerBytes = 256;

}  // namespace isobit
