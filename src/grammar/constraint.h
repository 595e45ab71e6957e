#pragma once

#include <string>
#include <vector>

namespace isobit {

// What a reply must match, and from where. With only `grammar` set, that is from its first token.
// The markers are looked for in the reply's text, in which a control token counts as its spelling,
// such as "<|channel|>". They may span tokens.
struct Constraint {
  std::string grammar;  // GBNF; empty: no constraint
  // If not empty, the reply is free up to and including this, such as "</think>". Two line breaks
  // may follow it. Unless there are triggers, the reply cannot end before it.
  std::string after;
  // If not empty, `after` is awaited only if the reply begins with this, such as "<think>".
  std::string opener;
  // If not empty, the reply stays free, and may end, until one of these comes, after any `after`.
  // The grammar must match from that trigger's first byte to the end of the reply.
  std::vector<std::string> triggers;

  bool operator==(const Constraint&) const = default;
};

}  // namespace isobit
