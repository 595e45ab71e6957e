#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace isobit {

// Passes on UTF-8 text up to the first stop string to be completed, holding back what may yet turn
// out to begin one. Of stops that end together, the longest counts.
class StopMatcher {
 public:
  // Throws if a stop is empty or not UTF-8.
  explicit StopMatcher(std::vector<std::string> stops);

  std::string push(std::string_view text);
  // The text held back.
  std::string finish();
  bool stopped() const { return !met_.empty(); }
  const std::string& stop() const { return met_; }
  size_t held_bytes() const { return held_.size(); }

 private:
  // Knuth-Morris-Pratt, so that a long stop costs no more for each byte than a short one.
  struct Stop {
    explicit Stop(std::string stop);
    // How much of `text` is matched once `byte` follows `length` matched bytes.
    size_t extend(size_t length, char byte) const;

    std::string text;
    std::vector<size_t> borders;  // [n]: the longest proper prefix of n bytes that also ends them
    size_t matched = 0;
  };

  std::vector<Stop> stops_;
  std::string held_;
  std::string met_;
};

}  // namespace isobit
