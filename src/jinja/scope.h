#pragma once

#include <map>

#include "jinja/value.h"

namespace isobit::jinja {

// The variables of one run of a block. Names are not copied.
class Scope {
 public:
  explicit Scope(const Scope* outer) : outer_(outer) {}
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

  void set(std::string_view name, Value value) { variables_[name] = std::move(value); }

  Value get(const Value& name) const {
    for (const Scope* scope = this; scope != nullptr; scope = scope->outer_) {
      spend();
      const auto found = scope->variables_.find(name.bytes());
      if (found != scope->variables_.end()) return found->second;
    }
    return Value::undefined(name);
  }

  // For macros, which live in the scope that they refer to and so must not own it.
  std::weak_ptr<const Scope*> handle() {
    if (!self_) self_ = std::make_shared<const Scope*>(this);
    return self_;
  }

 private:
  const Scope* outer_;
  std::map<std::string_view, Value, std::less<>, Metered<std::pair<const std::string_view, Value>>>
      variables_;
  std::shared_ptr<const Scope*> self_;
};

}  // namespace isobit::jinja
