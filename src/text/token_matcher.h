#pragma once

#include <bitset>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "isobit/token.h"

namespace isobit {

// Finds the tokens that are matched whole, not made by merging.
class TokenMatcher {
 public:
  struct Entry {
    std::string text;
    Token token;
  };
  struct Match {
    size_t begin;
    size_t end;
    Token token;
  };

  explicit TokenMatcher(std::vector<Entry> entries);

  // The leftmost match at or after `from`, and of those the longest.
  std::optional<Match> find(std::string_view text, size_t from) const;

 private:
  const Entry* longest_prefix(std::string_view text) const;

  std::vector<Entry> entries_;  // sorted, so those that share a prefix lie together
  std::bitset<256> first_bytes_;
};

}  // namespace isobit
