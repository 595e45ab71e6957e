#include "text/token_matcher.h"

#include <algorithm>

namespace isobit {
namespace {

unsigned char byte_at(std::string_view text, size_t at) { return text[at]; }

}  // namespace

TokenMatcher::TokenMatcher(std::vector<Entry> entries) : entries_(std::move(entries)) {
  std::erase_if(entries_, [](const Entry& entry) { return entry.text.empty(); });
  std::stable_sort(entries_.begin(), entries_.end(),
                   [](const Entry& a, const Entry& b) { return a.text < b.text; });
  const auto same_text = [](const Entry& a, const Entry& b) { return a.text == b.text; };
  entries_.erase(std::unique(entries_.begin(), entries_.end(), same_text), entries_.end());
  for (const Entry& entry : entries_) first_bytes_.set(byte_at(entry.text, 0));
}

std::optional<TokenMatcher::Match> TokenMatcher::find(std::string_view text, size_t from) const {
  for (size_t at = from; at < text.size(); ++at) {
    if (!first_bytes_[byte_at(text, at)]) continue;
    if (const Entry* entry = longest_prefix(text.substr(at))) {
      return Match{at, at + entry->text.size(), entry->token};
    }
  }
  return std::nullopt;
}

const TokenMatcher::Entry* TokenMatcher::longest_prefix(std::string_view text) const {
  const Entry* longest = nullptr;
  // The entries that are longer than `at` bytes, and agree with the text that far.
  auto first = entries_.begin();
  auto last = entries_.end();
  for (size_t at = 0; at < text.size() && first != last; ++at) {
    const unsigned char byte = byte_at(text, at);
    first = std::partition_point(
        first, last, [&](const Entry& entry) { return byte_at(entry.text, at) < byte; });
    last = std::partition_point(
        first, last, [&](const Entry& entry) { return byte_at(entry.text, at) == byte; });
    if (first != last && first->text.size() == at + 1) longest = &*first++;
  }
  return longest;
}

}  // namespace isobit
