#include "jinja/object.h"

#include "base/fail.h"

namespace isobit::jinja {
namespace {

class Function : public Object {
 public:
  explicit Function(std::function<Value(const Arguments&)> body) : body_(std::move(body)) {}

  std::string_view type_name() const override { return "function"; }
  bool callable() const override { return true; }
  Value call(const Arguments& arguments) override { return body_(arguments); }

 private:
  std::function<Value(const Arguments&)> body_;
};

}  // namespace

Value Object::call(const Arguments& /*arguments*/) {
  fail("expected a function, got ", type_name());
}

Value make_function(std::function<Value(const Arguments&)> body, int depth) {
  return {make_metered<Function>(std::move(body)), depth};
}

Value call(const Value& function, const Arguments& arguments) {
  if (!function.is(Kind::object)) function.fail_expecting("a function");
  const Nesting nesting;
  return function.object().call(arguments);
}

Value Namespace::attribute(const Value& name) {
  const Value* found = attributes_.find(name);
  // jinja2's sandbox hides names that look private.
  return found != nullptr && !name.bytes().starts_with('_') ? *found : Value::undefined(name);
}

Namespaces::~Namespaces() {
  for (const auto& one : made_) one->clear();
}

Value Namespaces::make(Dict attributes) {
  return {made_.emplace_back(make_metered<Namespace>(std::move(attributes))), 0};
}

}  // namespace isobit::jinja
