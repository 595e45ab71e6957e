#pragma once

#include <map>
#include <set>

#include "jinja/value.h"

namespace isobit::jinja {

// Follows the parser to learn how each block uses names. jinja2 binds names before running: one
// that a block sets before it reads it, outside any `if`, and that no enclosing block mentions, is
// the block's own from its start.
class NameTracker {
 public:
  // Returns the new block's index.
  size_t enter_block();
  void leave_block() { open_.pop_back(); }
  void enter_if() { ++current().open_ifs; }
  void leave_if() { --current().open_ifs; }

  void note_read(std::string_view name);
  void note_parameter(std::string_view name) { current().mentioned.emplace(name); }
  void note_set(const Value& name);
  // So far, in all blocks.
  int reads_of(std::string_view name) { return reads_[std::string(name)]; }

  // Those names, for each block.
  std::vector<std::vector<Value>> hidden_names() const;

 private:
  struct Frame {
    std::optional<size_t> parent;
    int open_ifs = 0;
    std::set<std::string, std::less<>> mentioned;
    std::vector<Value> set_first;
  };

  Frame& current() { return frames_[open_.back()]; }

  std::vector<Frame> frames_;
  std::vector<size_t> open_;
  std::map<std::string, int> reads_;
};

}  // namespace isobit::jinja
