#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace isobit {

class Tokenizer;

// A grammar as a graph over bytes and tokens. The only loops are those that calls count.
struct Rules {
  enum class Kind : uint8_t {
    end,          // returns to the callers
    accept,       // the text is complete
    never,        // matches nothing
    pass,         // goes to `next`
    fork,         // goes to both `next` and `target`
    call,         // runs the rule that begins at `target`, from `least` to `most` times
    byte,         // reads one from `low` to `high`
    token,        // reads the token `target`
    other_token,  // reads any other token that has text
  };

  static constexpr int kEnd = 0;
  static constexpr int kAccept = 1;
  static constexpr int kUnbounded = INT32_MAX;

  struct Node {
    Kind kind;
    uint8_t low = 0;
    uint8_t high = 0;
    int next = kEnd;
    int target = kEnd;
    int least = 1;  // 0 if the called rule matches the empty text
    int most = 1;
    int rank = 0;  // higher than that of any node that it reaches without reading
  };

  std::vector<Node> nodes = {{Kind::end}, {Kind::accept}};
  int start = kEnd;
  int start_after_marker = kEnd;  // lets two line breaks come first
};

// Throws, naming the line and the cause, if `text` is not a grammar.
Rules parse_gbnf(std::string_view text, const Tokenizer& tokenizer);

// Cuts off every path that cannot end, so that a reply is never cornered, and ranks the nodes.
// Throws on left recursion, or if no text is left. `names` words the rules, by their first nodes.
void settle(Rules& rules, const std::map<int, std::string>& names);

}  // namespace isobit
