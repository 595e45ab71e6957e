#pragma once

#include <functional>

#include "jinja/value.h"

namespace isobit::jinja {

struct Arguments {
  Items positional;
  Dict keywords;
};

// A value with behaviour or changing state: a function, a namespace, a loop.
class Object : public std::enable_shared_from_this<Object> {
 public:
  virtual ~Object() = default;

  virtual std::string_view type_name() const = 0;
  // Undefined if there is none of that name.
  virtual Value attribute(const Value& name) { return Value::undefined(name); }
  virtual bool callable() const { return false; }
  virtual Value call(const Arguments& arguments);
};

// `depth` is that of the values `body` holds.
Value make_function(std::function<Value(const Arguments&)> body, int depth = 0);

Value call(const Value& function, const Arguments& arguments);

class Namespace : public Object {
 public:
  explicit Namespace(Dict attributes) : attributes_(std::move(attributes)) {}

  std::string_view type_name() const override { return "namespace"; }
  Value attribute(const Value& name) override;
  void set(const Value& name, Value value) { attributes_.set(name, std::move(value)); }
  void clear() { attributes_ = {}; }

 private:
  Dict attributes_;
};

// Namespaces can hold each other, in rings or in chains of any length. Keeping them all until each
// is emptied frees them without a leak or a recursion.
class Namespaces {
 public:
  Namespaces() = default;
  Namespaces(const Namespaces&) = delete;
  Namespaces& operator=(const Namespaces&) = delete;
  ~Namespaces();

  Value make(Dict attributes);

 private:
  std::vector<std::shared_ptr<Namespace>> made_;
};

}  // namespace isobit::jinja
