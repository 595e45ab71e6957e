#include "grammar/automaton.h"

#include <algorithm>
#include <set>

namespace isobit {
namespace {

using Kind = Rules::Kind;

constexpr size_t kMapEntryBytes = 96;

}  // namespace

Automaton::Automaton(const Rules& rules, int horizon) : rules_(&rules), horizon_(horizon) {
  std::array<bool, 257> begins_class{};
  for (const Rules::Node& node : rules.nodes) {
    if (node.kind == Kind::byte) begins_class[node.low] = begins_class[node.high + 1] = true;
  }
  for (int byte = 1; byte < 256; ++byte) {
    byte_classes_[byte] = byte_classes_[byte - 1] + (begins_class[byte] ? 1 : 0);
  }
  classes_ = byte_classes_.back() + 1;
  intern_callers({});
  close({});
}

Automaton::State Automaton::enter(int node) { return close({{node, 0, 0}}); }

Automaton::State Automaton::work_out(State state, uint8_t byte) {
  charge(1 + states_[state]->size() / 16);
  Items moved;
  for (const Item& item : *states_[state]) {
    const Rules::Node& node = rules_->nodes[item.node];
    if (node.kind == Kind::byte && byte >= node.low && byte <= node.high) {
      moved.push_back({node.next, 0, item.callers});
    }
  }
  const State next = moved.empty() ? kDead : close(std::move(moved));
  return transitions_[state * classes_ + byte_classes_[byte]] = next;
}

Automaton::State Automaton::after(State state, std::string_view bytes) {
  for (const char byte : bytes) state = after(state, static_cast<uint8_t>(byte));
  return state;
}

Automaton::State Automaton::after_token(State state, Token token, bool has_text) {
  Items moved;
  for (const Item& item : *states_[state]) {
    const Rules::Node& node = rules_->nodes[item.node];
    if (node.target == token ? node.kind == Kind::token
                             : node.kind == Kind::other_token && has_text) {
      moved.push_back({node.next, 0, item.callers});
    }
  }
  return close(std::move(moved));
}

Automaton::State Automaton::either(State one, State other) {
  if (one == kDead || other == kDead) return std::max(one, other);
  Items both = *states_[one];
  both.insert(both.end(), states_[other]->begin(), states_[other]->end());
  return close(std::move(both));
}

Automaton::State Automaton::alike(State state) {
  return close(with_far_counts_reset(*states_[state]));
}

Automaton::Items Automaton::with_far_counts_reset(Items items) const {
  for (Item& item : items) {
    const Rules::Node& node = rules_->nodes[item.node];
    const bool has_enough = item.count >= node.least;
    if ((has_enough ? node.most : node.least) - item.count > horizon_) {
      item.count = has_enough ? node.least : 0;
    }
    item.callers = alike_caller_sets_[item.callers];
  }
  return items;
}

Automaton::State Automaton::adopt(const Automaton& other, State state) {
  std::map<int, int> new_ids;
  for (Items pending = *other.states_[state]; !pending.empty();) {
    const int id = pending.back().callers;
    pending.pop_back();
    if (!new_ids.emplace(id, 0).second) continue;
    pending.insert(pending.end(), other.caller_sets_[id]->begin(), other.caller_sets_[id]->end());
  }
  const auto renumbered = [&](Items items) {
    for (Item& item : items) item.callers = new_ids.at(item.callers);
    return items;
  };
  // A set refers only to older ones.
  for (auto& [id, new_id] : new_ids) new_id = intern_callers(renumbered(*other.caller_sets_[id]));
  return close(renumbered(*other.states_[state]));
}

bool Automaton::accepts(State state) const {
  return !states_[state]->empty() && states_[state]->front().node == Rules::kAccept;
}

std::vector<Rules::Node> Automaton::token_forms(State state) const {
  std::vector<Rules::Node> forms;
  for (const Item& item : *states_[state]) {
    const Rules::Node& node = rules_->nodes[item.node];
    if (node.kind == Kind::token || node.kind == Kind::other_token) forms.push_back(node);
  }
  return forms;
}

Automaton::State Automaton::close(Items items) {
  tidy(items);
  if (const auto known = closures_.find(items); known != closures_.end()) return known->second;
  Items reached = reach(items);
  tidy(reached);
  memory_ += (items.size() + reached.size()) * sizeof(Item) + kMapEntryBytes;
  const auto [entry, is_new] = state_ids_.emplace(std::move(reached), states_.size());
  if (is_new) {
    states_.push_back(&entry->first);
    transitions_.resize(states_.size() * classes_, kUnknown);
    memory_ += classes_ * sizeof(State) + kMapEntryBytes;
    charge(classes_ / 8);
  }
  closures_.emplace(std::move(items), entry->second);
  return entry->second;
}

// Rules are entered by falling rank, so each one's callers are all known by then. A rule that ends
// where it was entered does not return: its callers have gone on without it.
Automaton::Items Automaton::reach(Items pending) {
  Items readers;
  std::set<Item> seen;
  Calls calls;
  for (bool may_return = true; !pending.empty() || !calls.empty();) {
    if (pending.empty()) {
      may_return = false;
      auto entered = calls.extract(std::prev(calls.end()));
      pending.push_back({entered.key().second, 0, intern_callers(std::move(entered.mapped()))});
    }
    const Item item = pending.back();
    pending.pop_back();
    charge(1);
    if (!seen.insert(item).second) continue;
    const Rules::Node& node = rules_->nodes[item.node];
    if (node.kind == Kind::end) {
      const Items& callers = *caller_sets_[item.callers];
      if (may_return) pending.insert(pending.end(), callers.begin(), callers.end());
    } else if (node.kind == Kind::pass || node.kind == Kind::fork) {
      pending.push_back({node.next, 0, item.callers});
      if (node.kind == Kind::fork) pending.push_back({node.target, 0, item.callers});
    } else if (node.kind == Kind::call) {
      call(item, calls, pending);
    } else {
      readers.push_back(item);
    }
  }
  return readers;
}

void Automaton::call(const Item& item, Calls& calls, Items& pending) {
  const Rules::Node& node = rules_->nodes[item.node];
  if (item.count >= node.least) pending.push_back({node.next, 0, item.callers});
  Items& callers = calls[{rules_->nodes[node.target].rank, node.target}];
  if (node.most == Rules::kUnbounded) {
    callers.push_back({item.node, std::min(item.count + 1, node.least), item.callers});
  } else if (item.count + 1 < node.most) {
    callers.push_back({item.node, item.count + 1, item.callers});
  } else if (node.next != Rules::kEnd) {
    callers.push_back({node.next, 0, item.callers});
  } else {
    // A tail call, so right recursion keeps to a few states.
    const Items& outer = *caller_sets_[item.callers];
    charge(outer.size());
    callers.insert(callers.end(), outer.begin(), outer.end());
  }
}

int Automaton::intern_callers(Items callers) {
  tidy(callers);
  callers.shrink_to_fit();
  const auto [entry, is_new] = caller_set_ids_.emplace(std::move(callers), caller_sets_.size());
  const int id = entry->second;
  if (is_new) {
    caller_sets_.push_back(&entry->first);
    memory_ += entry->first.size() * sizeof(Item) + kMapEntryBytes;
    alike_caller_sets_.push_back(id);
    const int alike_id = intern_callers(with_far_counts_reset(entry->first));
    alike_caller_sets_[id] = alike_id;
  }
  return id;
}

void Automaton::tidy(Items& items) {
  charge(items.size());
  std::ranges::sort(items);
  items.erase(std::unique(items.begin(), items.end()), items.end());
}

void Automaton::charge(size_t steps) {
  if (allowance_ == nullptr) return;
  if (steps > *allowance_) throw OutOfSteps();
  *allowance_ -= steps;
}

}  // namespace isobit
