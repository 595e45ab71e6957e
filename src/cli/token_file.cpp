#include "cli/token_file.h"

#include <cmath>
#include <limits>

#include "base/fail.h"
#include "io/json.h"

namespace isobit::cli {

std::vector<Token> read_token_file(const std::string& path) {
  const Json ids = read_json_file(path);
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

}  // namespace isobit::cli
