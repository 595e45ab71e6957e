#pragma once

#include <compare>
#include <initializer_list>
#include <vector>

#include "text/unicode.h"

namespace isobit {

inline constexpr CodePoint kLastCodePoint = 0x10ffff;

struct CodeRange {
  CodePoint first;
  CodePoint last;

  // NOLINTNEXTLINE(modernize-use-nullptr): a false alarm of clang-tidy 14
  auto operator<=>(const CodeRange&) const = default;
};

// A set of characters. It never holds a surrogate, which UTF-8 cannot encode.
class CodeSet {
 public:
  CodeSet() = default;
  explicit CodeSet(std::vector<CodeRange> ranges);
  CodeSet(std::initializer_list<CodeRange> ranges) : CodeSet(std::vector(ranges)) {}
  static CodeSet of(CodePoint code) { return {{code, code}}; }
  static CodeSet all() { return {{0, kLastCodePoint}}; }

  // In order, and apart.
  const std::vector<CodeRange>& ranges() const { return ranges_; }
  bool empty() const { return ranges_.empty(); }
  bool contains(CodePoint code) const;

  CodeSet operator~() const;
  CodeSet operator|(const CodeSet& other) const;
  CodeSet operator&(const CodeSet& other) const { return ~(~*this | ~other); }
  bool operator<(const CodeSet& other) const { return ranges_ < other.ranges_; }

 private:
  std::vector<CodeRange> ranges_;
};

// Parts of `set` in each of which every byte of the UTF-8 runs, independently of the others, from
// that byte of `first` to that byte of `last`.
std::vector<CodeRange> utf8_blocks(const CodeSet& set);

}  // namespace isobit
