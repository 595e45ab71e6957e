#pragma once

// docs/grammars.md states these.

#include <cstddef>

namespace isobit {

inline constexpr size_t kMaxGrammarBytes = size_t{4} << 20;
inline constexpr size_t kMaxGrammarNodes = size_t{1} << 21;
inline constexpr int kMaxGrammarDepth = 100;  // of parentheses
inline constexpr int kMaxRepetitions = 1'000'000'000;
// Steps of making states. A reply earns some with each token, and may save up to the maximum.
inline constexpr size_t kWorkPerToken = size_t{1} << 16;
inline constexpr size_t kMaxSavedWork = size_t{1} << 22;
inline constexpr size_t kMaxCacheBytes = size_t{32} << 20;  // of one grammar's states and masks
inline constexpr size_t kCachedGrammars = 8;
inline constexpr size_t kMaxMarkerBytes = 256;
inline constexpr size_t kMaxTriggers = 32;

inline constexpr size_t kMaxWorkPerSchema = size_t{1} << 22;
inline constexpr size_t kMaxWorkPerGrammar = size_t{1} << 25;  // of all its schemas
inline constexpr int kMaxIntegerDigits = 40;                   // enough for 128 bits
inline constexpr int kMaxSchemaDepth = 200;  // of references and combinations for one value
inline constexpr size_t kMaxPatternBytes = 4096;
inline constexpr size_t kMaxLookaheads = 8;
inline constexpr size_t kMaxDfaStates = 20'000;
inline constexpr size_t kMaxDfaEdges = 400'000;

}  // namespace isobit
