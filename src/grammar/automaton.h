#pragma once

#include <array>
#include <compare>
#include <map>
#include <string_view>
#include <vector>

#include "grammar/rules.h"
#include "isobit/error.h"
#include "isobit/token.h"

namespace isobit {

// The allowance of an automaton has run out.
class OutOfSteps : public Error {
 public:
  OutOfSteps() : Error("the grammar is too ambiguous: it matches this text in too many ways") {}
};

// A deterministic automaton for a grammar, whose states are made when they are first reached.
//
// A state is a set of items. Each is a node that reads, with the set of callers that its rule
// returns to, as in an Earley parser. All calls of a rule at one place in the text share one set,
// so ambiguity does not multiply stacks, and equal sets have one id, so states recur.
class Automaton {
 public:
  using State = int;
  static constexpr State kDead = 0;

  // `rules` must outlive it. `horizon` is for alike().
  Automaton(const Rules& rules, int horizon);

  State enter(int node);
  State after(State state, uint8_t byte) {
    const State known = transitions_[state * classes_ + byte_classes_[byte]];
    return known != kUnknown ? known : work_out(state, byte);
  }
  State after(State state, std::string_view bytes);
  // By the grammar's token forms alone.
  State after_token(State state, Token token, bool has_text);
  State either(State one, State other);
  // A state that takes the same texts of up to `horizon` bytes. It is one and the same for all
  // counts of a repetition that are further than that from its limits.
  State alike(State state);
  // The state that equals one of another automaton for the same rules.
  State adopt(const Automaton& other, State state);

  bool accepts(State state) const;
  std::vector<Rules::Node> token_forms(State state) const;

  // Bytes between which no rule tells a difference have the same class.
  int byte_class(uint8_t byte) const { return byte_classes_[byte]; }
  size_t memory() const { return memory_; }
  // Making states takes its steps out of `*allowance` from now on, and throws if it runs out.
  // A thing costs the same whenever it is made, and whatever was made before it.
  void charge_to(size_t* allowance) { allowance_ = allowance; }

 private:
  static constexpr State kUnknown = -1;

  struct Item {
    int node;
    int count;    // at a call, how often it has returned
    int callers;  // an index into caller_sets_

    // NOLINTNEXTLINE(modernize-use-nullptr): a false alarm of clang-tidy 14
    auto operator<=>(const Item&) const = default;
  };
  using Items = std::vector<Item>;
  // The callers of each rule that is being entered, by the rank and id of its first node.
  using Calls = std::map<std::pair<int, int>, Items>;

  State work_out(State state, uint8_t byte);
  // The state of all that `items` reach without reading.
  State close(Items items);
  Items reach(Items pending);
  void call(const Item& item, Calls& calls, Items& pending);
  int intern_callers(Items callers);
  Items with_far_counts_reset(Items items) const;
  void tidy(Items& items);
  void charge(size_t steps);

  const Rules* rules_;
  int horizon_;
  std::array<uint8_t, 256> byte_classes_{};
  size_t classes_ = 0;
  std::map<Items, int> caller_set_ids_;
  std::vector<const Items*> caller_sets_;
  std::vector<int> alike_caller_sets_;
  std::map<Items, State> closures_;
  std::map<Items, State> state_ids_;
  std::vector<const Items*> states_;
  std::vector<State> transitions_;
  size_t memory_ = 0;
  size_t* allowance_ = nullptr;
};

}  // namespace isobit
