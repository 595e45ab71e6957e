#include "cli/token_file.h"

#include <cmath>
#include <limits>

#include "base/fail.h"
#include "io/json.h"

namespace isobit::cli {
namespace {

std::vector<Token> tokens_in(const Json& ids, const std::string& path) {
  if (!ids.is_array()) fail(path, ": expected a JSON array of token ids, found ", ids.type_name());
  if (ids.empty()) fail(path, ": the array holds no token ids");
  std::vector<Token> tokens;
  for (const Json& id : ids) {
    // 7.0 is an id too: arrays of floats are written so.
    const double value = id.is_number() ? id.get<double>() : -1;
    if (value < 0 || value > std::numeric_limits<Token>::max() || value != std::floor(value)) {
      fail(path, ": element ", tokens.size(), " is ", quote(id.dump()),
           ", not a token id (a whole number, 0 or more)");
    }
    tokens.push_back(static_cast<Token>(value));
  }
  return tokens;
}

}  // namespace

std::vector<Token> read_token_file(const std::string& path) {
  return tokens_in(read_json_file(path), path);
}

std::vector<Token> read_tokens_or_receipt(const std::string& path) {
  const Json document = read_json_file(path);
  const Json& held = document.contains("receipt") ? document["receipt"] : document;
  if (!held.contains("prompt_tokens") || !held.contains("tokens")) return tokens_in(held, path);
  std::vector<Token> tokens = tokens_in(held["prompt_tokens"], path);
  for (const Token token : tokens_in(held["tokens"], path)) tokens.push_back(token);
  return tokens;
}

}  // namespace isobit::cli
