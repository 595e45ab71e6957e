#pragma once

#include <string>
#include <vector>

#include "isobit/token.h"

namespace isobit::cli {

// Reads a JSON array of at least one token id. An error names the element at fault.
std::vector<Token> read_token_file(const std::string& path);

}  // namespace isobit::cli
