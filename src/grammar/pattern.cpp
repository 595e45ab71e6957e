#include "grammar/pattern.h"
#include "io/interruption.h"

#include <algorithm>
#include <set>
#include <span>

namespace isobit {
namespace {

using Kind = Pattern::Kind;

// A nondeterministic automaton for the texts that begin with a match of a sequence of patterns.
class Nfa {
 public:
  Nfa(std::span<const Pattern> sequence, size_t& work)
      : work_(work), start_(add_all(sequence, kMatched)) {}

  TextDfa determinize() {
    // The flag tells the start of the text from later places with the same nodes.
    using Key = std::pair<bool, std::vector<int>>;
    return TextDfa::explore(
        Key(true, reach({start_}, true, false)), [&](const Key& key, const auto& go) {
          std::set<CodePoint> cuts;
          for (const int id : key.second) {
            for (const CodeRange& range : nodes_[id].characters->ranges()) {
              cuts.insert({range.first, range.last + 1});
              charge(1);
            }
          }
          for (auto cut = cuts.begin(); cut != cuts.end() && std::next(cut) != cuts.end(); ++cut) {
            std::vector<int> moved;
            for (const int id : key.second) {
              if (nodes_[id].characters->contains(*cut)) moved.push_back(nodes_[id].next);
            }
            charge(key.second.size());
            if (moved.empty()) continue;
            go({*cut, *std::next(cut) - 1}, {false, reach(moved, false, false)});
          }
          return reach(key.second, key.first, true) == std::vector{kMatched};
        });
  }

 private:
  static constexpr int kMatched = 0;

  // A character, an anchor, or a choice between `next` and `other`.
  struct Node {
    Kind kind;
    int next;
    const CodeSet* characters;
    int other = 0;
  };

  void charge(size_t steps) {
    allow_interruption(steps);
    work_ += steps;
    if (work_ > kMaxWorkPerSchema) fail("it is too complex");
  }
  int add(const Node& node) {
    if (nodes_.size() > 4 * kMaxDfaStates) fail("it repeats too much");
    nodes_.push_back(node);
    return static_cast<int>(nodes_.size()) - 1;
  }
  int fork(int one, int other) { return add({Kind::choice, one, nullptr, other}); }

  int add_all(std::span<const Pattern> sequence, int next) {
    for (size_t i = sequence.size(); i-- > 0;) next = add(sequence[i], next);
    return next;
  }
  int add(const Pattern& pattern, int next) {
    charge(1);
    if (pattern.kind == Kind::ahead || pattern.kind == Kind::not_ahead) {
      fail("lookahead is supported only right after a leading ^");
    }
    if (pattern.kind == Kind::sequence) return add_all(pattern.parts, next);
    if (pattern.kind == Kind::repeat) return add_repeat(pattern, next);
    if (pattern.kind != Kind::choice) return add({pattern.kind, next, &pattern.characters});
    int first = add(pattern.parts[0], next);
    for (size_t i = 1; i < pattern.parts.size(); ++i)
      first = fork(first, add(pattern.parts[i], next));
    return first;
  }
  int add_repeat(const Pattern& repeat, int next) {
    int first = next;
    if (repeat.most < 0) {
      first = fork(next, next);
      const int body = add(repeat.parts[0], first);
      nodes_[first].other = body;
    }
    for (int i = repeat.least; i < repeat.most; ++i)
      first = fork(next, add(repeat.parts[0], first));
    for (int i = 0; i < repeat.least; ++i) first = add(repeat.parts[0], first);
    return first;
  }

  // The nodes that wait for a character or for the end. After a match, no other matters.
  std::vector<int> reach(std::vector<int> pending, bool at_start, bool at_end) {
    std::set<int> seen;
    while (!pending.empty()) {
      const int id = pending.back();
      pending.pop_back();
      charge(1);
      if (id == kMatched) return {kMatched};
      if (!seen.insert(id).second) continue;
      const Node& node = nodes_[id];
      if (node.kind == Kind::choice) pending.insert(pending.end(), {node.next, node.other});
      if (node.kind == Kind::start ? at_start : node.kind == Kind::end && at_end) {
        pending.push_back(node.next);
      }
    }
    std::erase_if(seen, [&](int id) {
      return nodes_[id].kind == Kind::choice || nodes_[id].kind == Kind::start;
    });
    return {seen.begin(), seen.end()};
  }

  size_t& work_;
  CodeSet any_ = CodeSet::all();
  std::vector<Node> nodes_ = {{Kind::character, kMatched, &any_}};
  int start_;
};

}  // namespace

TextDfa pattern_dfa(std::string_view text, size_t& work) {
  Pattern pattern = parse_pattern(text);
  work += 16 * text.size();
  std::span<const Pattern> sequence = pattern.parts[0].parts;
  if (pattern.parts.size() > 1 || sequence.empty() || sequence[0].kind != Kind::start) {
    std::vector<Pattern> anywhere(1, {Kind::repeat});
    anywhere[0].parts.push_back({Kind::character, {}, CodeSet::all()});
    anywhere.push_back(std::move(pattern));
    return Nfa(anywhere, work).determinize();
  }
  size_t rest = 1;
  while (rest < sequence.size() &&
         (sequence[rest].kind == Kind::ahead || sequence[rest].kind == Kind::not_ahead)) {
    if (++rest > kMaxLookaheads + 1) fail("it has more than ", kMaxLookaheads, " lookaheads");
  }
  TextDfa dfa = Nfa(sequence.subspan(rest), work).determinize();
  for (const Pattern& look : sequence.subspan(1, rest - 1)) {
    const TextDfa ahead = Nfa(look.parts, work).determinize();
    dfa = dfa & (look.kind == Kind::ahead ? ahead : ~ahead);
    work += dfa.size();
  }
  return dfa;
}

}  // namespace isobit
