#pragma once

#include <cstddef>
#include <string_view>

namespace isobit {

// Throws, naming `what`, if the text nests too deep or has an object of too many keys. It is for
// use before parsing: copying and printing a document recurse.
void require_json_within(std::string_view text, std::string_view what, size_t most_depth,
                         size_t most_keys);

}  // namespace isobit
