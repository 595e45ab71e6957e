#pragma once

#include <cstdint>
#include <optional>
#include <queue>
#include <tuple>
#include <vector>

#include "io/interruption.h"
#include "isobit/token.h"

namespace isobit {

// The bytes from `begin` to `end` of the text being merged.
struct Symbol {
  Token token;
  int32_t begin;
  int32_t end;
};

struct Merge {
  float rank;
  Token token;
};

// Joins neighbours until none can be joined, the lowest rank first and then the leftmost, in
// n log n time. Its buffers serve one word after another.
class Merger {
 public:
  // `merge_of(left, right)` gives a std::optional<Merge>.
  template <class MergeOf>
  void merge(std::vector<Symbol>& symbols, MergeOf merge_of) {
    const auto count = static_cast<int32_t>(symbols.size());
    const auto consider = [&](int32_t left) {
      if (left < 0 || links_[left].next >= count) return;
      const Symbol& right = symbols[links_[left].next];
      if (const std::optional<Merge> merge = merge_of(symbols[left], right)) {
        queue_.push({*merge, left, right.end});
      }
    };
    links_.resize(count);
    for (int32_t i = 0; i < count; ++i) links_[i] = {i - 1, i + 1};
    for (int32_t i = 0; i < count; ++i) consider(i);

    while (!queue_.empty()) {
      if (count > kLongWord) allow_interruption(1);
      const Candidate best = queue_.top();
      queue_.pop();
      const int32_t right = links_[best.left].next;
      if (right >= count || symbols[right].end != best.end) continue;  // one of the two has changed
      symbols[best.left].token = best.merge.token;
      symbols[best.left].end = best.end;
      const int32_t after = links_[right].next;
      links_[best.left].next = after;
      links_[right].next = count;
      if (after < count) links_[after].previous = best.left;
      consider(links_[best.left].previous);
      consider(best.left);
    }

    size_t kept = 0;
    for (int32_t i = 0; i < count; i = links_[i].next) symbols[kept++] = symbols[i];
    symbols.resize(kept);
  }

 private:
  static constexpr int32_t kLongWord = 1 << 16;

  struct Link {
    int32_t previous;
    int32_t next;
  };
  struct Candidate {
    Merge merge;
    int32_t left;
    int32_t end;

    // Whether this comes later: the queue gives its greatest first.
    bool operator<(const Candidate& other) const {
      return std::tie(merge.rank, left) > std::tie(other.merge.rank, other.left);
    }
  };

  std::vector<Link> links_;
  std::priority_queue<Candidate> queue_;
};

}  // namespace isobit
