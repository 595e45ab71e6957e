#include "grammar/rules.h"

#include <algorithm>

#include "base/fail.h"

namespace isobit {
namespace {

using Kind = Rules::Kind;
using Node = Rules::Node;

bool has_target(const Node& node) { return node.kind == Kind::fork || node.kind == Kind::call; }

// Which nodes lead to the end of their rule, by any text or only by the empty one.
std::vector<bool> find_ending(const std::vector<Node>& nodes, bool may_read) {
  std::vector<std::pair<int, int>> users;  // of a node
  for (int id = 0; id < std::ssize(nodes); ++id) {
    users.emplace_back(nodes[id].next, id);
    if (has_target(nodes[id])) users.emplace_back(nodes[id].target, id);
  }
  std::ranges::sort(users);
  std::vector<bool> ending(nodes.size());
  const auto ends = [&](const Node& node) {
    if (node.kind == Kind::pass || node.kind == Kind::fork) return true;
    if (node.kind != Kind::call) return may_read && node.kind != Kind::never;
    return ending[node.next] && (node.least == 0 || ending[node.target]);
  };
  std::vector<int> found = {Rules::kEnd, Rules::kAccept};
  for (const int id : found) ending[id] = true;
  while (!found.empty()) {
    const int id = found.back();
    found.pop_back();
    auto user = std::ranges::lower_bound(users, std::pair(id, 0));
    for (; user != users.end() && user->first == id; ++user) {
      if (ending[user->second] || !ends(nodes[user->second])) continue;
      ending[user->second] = true;
      found.push_back(user->second);
    }
  }
  return ending;
}

// A node that `node` reaches without reading and that has no rank yet, or 0.
int unranked_successor(const std::vector<Node>& nodes, const Node& node) {
  if (has_target(node) && nodes[node.target].rank == 0) return node.target;
  const bool passes = node.kind == Kind::pass || node.kind == Kind::fork ||
                      (node.kind == Kind::call && node.least == 0);
  return passes && nodes[node.next].rank == 0 ? node.next : 0;
}

// Returns the nodes, the lowest rank first.
std::vector<int> rank(std::vector<Node>& nodes, const std::map<int, std::string>& names) {
  std::vector<int> order;
  std::vector<bool> entered(nodes.size());
  for (int first = 0; first < std::ssize(nodes); ++first) {
    if (entered[first]) continue;
    for (std::vector<int> path = {first}; !path.empty();) {
      entered[path.back()] = true;
      const int next = unranked_successor(nodes, nodes[path.back()]);
      if (next == 0) {
        order.push_back(path.back());
        nodes[path.back()].rank = static_cast<int>(order.size());
        path.pop_back();
      } else if (entered[next]) {
        while (!names.contains(path.back())) path.pop_back();
        fail(names.at(path.back()), " is left-recursive; write `a ::= a b | c` as `a ::= c b*`");
      } else {
        path.push_back(next);
      }
    }
  }
  return order;
}

void cut_dead_ends(std::vector<Node>& nodes, const std::vector<bool>& ending) {
  for (Node& node : nodes) {
    if (node.kind == Kind::fork && !ending[node.next]) std::swap(node.next, node.target);
    if (has_target(node) && (!ending[node.target] || node.most == 0)) node.kind = Kind::pass;
  }
}

void skip_passes(std::vector<Node>& nodes, const std::vector<int>& order) {
  const auto skip = [&](int& id) { id = nodes[id].kind == Kind::pass ? nodes[id].next : id; };
  for (const int id : order) {
    if (nodes[id].kind == Kind::pass) skip(nodes[id].next);
  }
  for (Node& node : nodes) {
    skip(node.next);
    if (has_target(node)) skip(node.target);
  }
}

}  // namespace

void settle(Rules& rules, const std::map<int, std::string>& names) {
  std::vector<Node>& nodes = rules.nodes;
  const std::vector<bool> may_be_empty = find_ending(nodes, false);
  for (Node& node : nodes) {
    if (node.kind == Kind::call && may_be_empty[node.target]) node.least = 0;
  }
  const std::vector<int> order = rank(nodes, names);
  const std::vector<bool> ending = find_ending(nodes, true);
  if (!ending[rules.start]) {
    fail("the grammar matches no text: all that it asks for is impossible or endless");
  }
  cut_dead_ends(nodes, ending);
  skip_passes(nodes, order);
}

}  // namespace isobit
