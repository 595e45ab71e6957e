#include "grammar/code_set.h"

#include <algorithm>

namespace isobit {
namespace {

constexpr CodeRange kSurrogates = {0xd800, 0xdfff};

void add_blocks(CodeRange range, std::vector<CodeRange>& blocks) {
  const auto cut_after = [&](CodePoint code) {
    add_blocks({range.first, code}, blocks);
    add_blocks({code + 1, range.last}, blocks);
  };
  for (const CodePoint last_of_its_length : {0x7f, 0x7ff, 0xffff}) {
    if (range.first <= last_of_its_length && range.last > last_of_its_length) {
      return cut_after(last_of_its_length);
    }
  }
  for (const CodePoint tail : {0x3f, 0xfff, 0x3ffff}) {
    if (range.last < 0x80 || (range.first | tail) == (range.last | tail)) break;
    if ((range.first & tail) != 0) return cut_after(range.first | tail);
    if ((range.last & tail) != tail) return cut_after((range.last & ~tail) - 1);
  }
  blocks.push_back(range);
}

}  // namespace

CodeSet::CodeSet(std::vector<CodeRange> ranges) {
  std::ranges::sort(ranges);
  std::vector<CodeRange> merged;
  for (const CodeRange& range : ranges) {
    if (merged.empty() || range.first > merged.back().last + 1) merged.push_back(range);
    merged.back().last = std::max(merged.back().last, range.last);
  }
  for (const auto& [first, last] : merged) {
    if (first < kSurrogates.first)
      ranges_.push_back({first, std::min(last, kSurrogates.first - 1)});
    if (last > kSurrogates.last) ranges_.push_back({std::max(first, kSurrogates.last + 1), last});
  }
}

bool CodeSet::contains(CodePoint code) const {
  const auto range = std::ranges::lower_bound(ranges_, code, {}, &CodeRange::last);
  return range != ranges_.end() && range->first <= code;
}

CodeSet CodeSet::operator~() const {
  std::vector<CodeRange> gaps;
  CodePoint next = 0;
  for (const auto& [first, last] : ranges_) {
    if (first > next) gaps.push_back({next, first - 1});
    next = last + 1;
  }
  if (next <= kLastCodePoint) gaps.push_back({next, kLastCodePoint});
  return CodeSet(std::move(gaps));
}

CodeSet CodeSet::operator|(const CodeSet& other) const {
  std::vector<CodeRange> both = ranges_;
  both.insert(both.end(), other.ranges_.begin(), other.ranges_.end());
  return CodeSet(std::move(both));
}

std::vector<CodeRange> utf8_blocks(const CodeSet& set) {
  std::vector<CodeRange> blocks;
  for (const CodeRange& range : set.ranges()) add_blocks(range, blocks);
  return blocks;
}

}  // namespace isobit
