#include "jinja/loop.h"

#include <utility>

#include "base/fail.h"
#include "jinja/builtins.h"

namespace isobit::jinja {

std::optional<Value> Loop::advance() {
  if (!has_item(index_ + 1)) return {};
  return items_[++index_];
}

void Loop::close() {
  source_ = nullptr;
  recursion_ = nullptr;
  items_.clear();
  last_seen_ = {};
}

void Loop::require_open() const {
  if (!source_) fail("using 'loop' after its loop has ended is not supported");
}

bool Loop::has_item(int64_t index) {
  while (index >= std::ssize(items_)) {
    std::optional<Value> item = source_();
    if (!item) return false;
    items_.push_back(std::move(*item));
  }
  return index >= 0;
}

int64_t Loop::length() {
  has_item(INT64_MAX);
  return std::ssize(items_);
}

Value Loop::cycle(const Items& choices) const {
  if (choices.empty()) fail("'cycle' needs something to cycle through");
  return choices[index_ % choices.size()];
}

bool Loop::changed(const Items& values) {
  require_open();
  const Value seen(values);
  return !equal(std::exchange(last_seen_, seen), seen);
}

Value Loop::attribute(const Value& name) {
  require_open();
  const std::string_view word = name.bytes();
  if (word == "index0") return index_;
  if (word == "index") return index_ + 1;
  if (word == "first") return index_ == 0;
  if (word == "last") return !has_item(index_ + 1);
  if (word == "length") return length();
  if (word == "revindex") return length() - index_;
  if (word == "revindex0") return length() - index_ - 1;
  if (word == "depth0") return level_;
  if (word == "depth") return level_ + 1;
  if (word == "previtem" && has_item(index_ - 1)) return items_[index_ - 1];
  if (word == "nextitem" && has_item(index_ + 1)) return items_[index_ + 1];
  if (word != "cycle" && word != "changed") return Value::undefined(name);
  return make_function([self = std::static_pointer_cast<Loop>(shared_from_this()),
                        cycles = word == "cycle"](const Arguments& arguments) {
    return cycles ? self->cycle(arguments.positional) : self->changed(arguments.positional);
  });
}

Value Loop::call(const Arguments& arguments) {
  require_open();
  if (!recursion_) fail("only a loop marked 'recursive' can be called");
  return recursion_(Call("loop", "iterable", {}, arguments)[0]);
}

}  // namespace isobit::jinja
