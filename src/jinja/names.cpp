#include "jinja/names.h"

namespace isobit::jinja {

size_t NameTracker::enter_block() {
  frames_.push_back({open_.empty() ? std::nullopt : std::optional(open_.back())});
  return open_.emplace_back(frames_.size() - 1);
}

void NameTracker::note_read(std::string_view name) {
  current().mentioned.emplace(name);
  ++reads_[std::string(name)];
}

void NameTracker::note_set(const Value& name) {
  Frame& frame = current();
  const bool is_new = frame.mentioned.emplace(name.bytes()).second;
  if (is_new && frame.open_ifs == 0) frame.set_first.push_back(name);
}

std::vector<std::vector<Value>> NameTracker::hidden_names() const {
  std::vector<std::vector<Value>> hidden;
  for (const Frame& frame : frames_) {
    hidden.emplace_back();
    for (const Value& name : frame.set_first) {
      std::optional<size_t> outer = frame.parent;
      while (outer && !frames_[*outer].mentioned.contains(name.bytes())) {
        outer = frames_[*outer].parent;
      }
      if (!outer) hidden.back().push_back(name);
    }
  }
  return hidden;
}

}  // namespace isobit::jinja
