#include "jinja/builtins.h"

#include <algorithm>

#include "base/fail.h"

namespace isobit::jinja {

Call::Call(std::string_view name, std::string_view parameters, Value subject,
           const Arguments& given)
    : self(std::move(subject)) {
  std::vector<std::string_view> names;
  size_t required = 0;
  const bool takes_rest = parameters.ends_with('*');
  while (!parameters.empty() && parameters != "*") {
    const std::string_view word = parameters.substr(0, parameters.find(' '));
    parameters.remove_prefix(std::min(word.size() + 1, parameters.size()));
    names.push_back(word.substr(0, word.find('?')));
    required += word.ends_with('?') ? 0 : 1;
  }

  bound_.resize(names.size());
  for (size_t at = 0; at < given.positional.size(); ++at) {
    if (at < names.size()) {
      bound_[at] = given.positional[at];
    } else {
      if (!takes_rest) fail("too many arguments to '", name, "'");
      rest.positional.push_back(given.positional[at]);
    }
  }
  for (const Dict::Entry& keyword : given.keywords) {
    const size_t at = std::find(names.begin(), names.end(), keyword.key.bytes()) - names.begin();
    if (at < names.size() && !bound_[at]) {
      bound_[at] = keyword.value;
    } else {
      if (!takes_rest) fail("unexpected argument ", quote(keyword.key.bytes()), " to '", name, "'");
      rest.keywords.set(keyword.key, keyword.value);
    }
  }
  for (size_t at = 0; at < required; ++at) {
    if (!bound_[at]) fail("'", name, "' needs the argument '", names[at], "'");
  }
}

int64_t Call::integer_or(size_t index, int64_t fallback) const {
  const Value value = (*this)[index];
  return value.is(Kind::none) ? fallback : value.integer();
}

Value Builtin::operator()(const Value& self, const Arguments& arguments) const {
  const Nesting nesting;
  spend(4);  // for finding it and matching its arguments
  return run(Call(name, parameters, self, arguments));
}

const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name) {
  for (const Builtin& builtin : table) {
    if (builtin.name == name) return &builtin;
  }
  return nullptr;
}

const Builtin* find_filter(std::string_view name) {
  const Builtin* filter = find_scalar_filter(name);
  return filter != nullptr ? filter : find_sequence_filter(name);
}

Value apply_filter(std::string_view name, const Value& self, const Arguments& arguments) {
  const Builtin* filter = find_filter(name);
  if (filter == nullptr) fail("the filter ", quote(name), " is not supported");
  return (*filter)(self, arguments);
}

bool apply_test(std::string_view name, const Value& self, const Arguments& arguments) {
  const Builtin* test = find_test(name);
  if (test == nullptr) fail("the test ", quote(name), " is not supported");
  return (*test)(self, arguments).truthy();
}

}  // namespace isobit::jinja
