#pragma once

#include <cstddef>
#include <string_view>

namespace isobit {

inline constexpr size_t kMaxJsonValues = size_t{1} << 23;

// Throws, naming `what`, if the text nests too deep, has an object of too many keys, or more than
// kMaxJsonValues values. It is for use before parsing: copying and printing a document recurse, and
// each value takes up to about 100 bytes besides its text. Returns at least how many there are.
size_t require_json_within(std::string_view text, std::string_view what, size_t most_depth,
                           size_t most_keys);

}  // namespace isobit
