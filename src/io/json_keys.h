#pragma once

#include <initializer_list>
#include <span>
#include <string_view>

#include "io/json_fwd.h"

namespace isobit {

// Whether `key` differs from `name` only in case, `_` and `-`, or else, from six letters up, by one
// slip. A key that starts with `_` is a client's own.
bool is_misspelling(std::string_view key, std::string_view name);

// Clients add keys of their own, so an unknown one is no error, but a near miss would be dropped in
// silence. Throws, naming both, if `object` lacks one of `known` and has a misspelling of it.
// `path` names the object. Null counts as absent, and what is no object passes.
void refuse_misspelled_keys(const Json& object, std::string_view path,
                            std::span<const std::string_view> known);

inline void refuse_misspelled_keys(const Json& object, std::string_view path,
                                   std::initializer_list<std::string_view> known) {
  refuse_misspelled_keys(object, path, std::span(known.begin(), known.size()));
}

}  // namespace isobit
