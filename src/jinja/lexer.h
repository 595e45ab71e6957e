#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace isobit::jinja {

struct Lexeme {
  // A `symbol` is an operator, a bracket or one of {{ }} {% %}.
  enum class Type : uint8_t { text, name, string, integer, real, symbol, end };

  Type type;
  int line;
  std::string text;  // of a string, with its escapes resolved
};

// Drops comments, makes every line end "\n" and applies the white space rules, with trim_blocks and
// lstrip_blocks on. The last lexeme is `end`. Errors name the line.
std::vector<Lexeme> lex(std::string_view source);

}  // namespace isobit::jinja
