#pragma once

#include <string>

#include "jinja/template.h"

namespace isobit::test {

// `user` becomes the untrusted variable `u`, and `k` is an untrusted 7.
inline jinja::Text render(std::string_view source, std::string_view user = "",
                          const jinja::Limits& limits = {}) {
  jinja::Dict variables;
  variables.set(jinja::Value::literal("u"), jinja::Text(user, false));
  variables.set(jinja::Value::literal("k"), jinja::Value(7).with_trust(false));
  return jinja::Template(source).render(variables, {}, limits);
}

inline constexpr jinja::Limits kSmallLimits = {
    .steps = 100'000, .memory = 1 << 20, .text_size = 1 << 16};

}  // namespace isobit::test
