#include "jinja/template.h"

#include "base/fail.h"
#include "io/text_file.h"
#include "jinja/globals.h"
#include "jinja/interpreter.h"
#include "jinja/parser.h"

namespace isobit::jinja {

Template::Template(std::string_view source) {
  if (source.size() > kMaxSourceSize) {
    fail("the source has ", source.size(), " bytes, over the limit of ", kMaxSourceSize);
  }
  require_utf8(source, "the source");
  program_ = std::make_shared<const Program>(parse(source));
}

Text Template::render(const Dict& variables, const std::tm& now, const Limits& limits) const {
  Namespaces namespaces;
  const Dict globals = make_globals(namespaces, now);
  Scope outermost(nullptr);
  for (const Dict* names : {&globals, &variables}) {
    for (const Dict::Entry& entry : *names) outermost.set(entry.key.bytes(), entry.value);
  }
  const Budget budget(limits);
  return Interpreter(*program_).run(outermost);
}

bool Template::has_literal(std::string_view text) const {
  return program_->literals.contains(text);
}

bool Template::may_read(std::string_view key) const {
  return has_literal(key) || program_->attributes.contains(key);
}

}  // namespace isobit::jinja
