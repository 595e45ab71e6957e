#pragma once

#include <ctime>

#include "isobit/error.h"
#include "jinja/value.h"

namespace isobit::jinja {

struct Program;

inline constexpr size_t kMaxSourceSize = 1 << 20;

// What a template's raise_exception throws. The message is the template's own.
class Refusal : public Error {
 public:
  using Error::Error;
};

// A Jinja template that renders as jinja2 does under the settings of Hugging Face's transformers.
// Errors other than a Refusal name the line. Safe to share between threads.
class Template {
 public:
  explicit Template(std::string_view source);

  // `variables` has strings for keys. `now` is what strftime_now sees.
  Text render(const Dict& variables, const std::tm& now, const Limits& limits = {}) const;

  // Whether the template has this very string as a literal.
  bool has_literal(std::string_view text) const;
  // Whether it could look up this key: it has it as a literal or as an attribute's name.
  bool may_read(std::string_view key) const;

 private:
  std::shared_ptr<const Program> program_;
};

}  // namespace isobit::jinja
