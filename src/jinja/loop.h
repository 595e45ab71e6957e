#pragma once

#include "jinja/object.h"

namespace isobit::jinja {

// The variable `loop`. Items are fetched only when needed, since a loop's `if` may depend on what
// its body has done so far.
class Loop : public Object {
 public:
  using Source = std::function<std::optional<Value>()>;
  using Recursion = std::function<Value(const Value& items)>;

  // `recursion` is empty unless the loop is recursive.
  Loop(Source source, Recursion recursion, int level)
      : source_(std::move(source)), recursion_(std::move(recursion)), level_(level) {}

  // Moves on to the next item and returns it.
  std::optional<Value> advance();
  // Lets go of everything, since the template may keep `loop` past the end of the loop.
  void close();

  std::string_view type_name() const override { return "loop"; }
  Value attribute(const Value& name) override;
  bool callable() const override { return true; }
  Value call(const Arguments& arguments) override;

 private:
  void require_open() const;
  bool has_item(int64_t index);
  int64_t length();
  Value cycle(const Items& choices) const;
  bool changed(const Items& values);

  Source source_;
  Recursion recursion_;
  int level_;
  Items items_;
  int64_t index_ = -1;
  Value last_seen_;
};

}  // namespace isobit::jinja
