#pragma once

#include <string>
#include <vector>

#include "isobit/token.h"

namespace isobit::cli {

// Reads a JSON array of at least one token id. An error names the element at fault.
std::vector<Token> read_token_file(const std::string& path);

// Likewise, or a receipt, which gives its prompt and then its reply.
std::vector<Token> read_tokens_or_receipt(const std::string& path);

}  // namespace isobit::cli
