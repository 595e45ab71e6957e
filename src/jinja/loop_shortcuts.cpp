// For want of `break`, templates scan the rest of the history for each message, which is quadratic.
// These two shortcuts leave out passes that cannot matter, and never change the output.

#include <algorithm>

#include "jinja/interpreter.h"

namespace isobit::jinja {
namespace {

using Type = Expression::Type;

bool is_plain(const For& node) {
  return node.target.type == Type::name && !node.condition && !node.body.statements.empty();
}

bool varies_by_pass(const Expression& name, const For& node) {
  return name.value.bytes() == "loop" || name.value.bytes() == node.target.value.bytes();
}

// The value of a flag, such as `not ns.found`. Nothing for any other expression.
std::optional<Value> read_flag(const Expression& flag, const For& node, const Scope& scope) {
  spend();
  if (flag.type == Type::constant) return flag.value;
  if (flag.type == Type::name && !varies_by_pass(flag, node)) return scope.get(flag.value);
  if (flag.type != Type::logical_not && flag.type != Type::attribute) return {};
  const std::optional<Value> operand = read_flag(flag.operands[0], node, scope);
  if (!operand) return {};
  if (flag.type == Type::logical_not) return !operand->truthy();
  auto* space = operand->is(Kind::object) ? dynamic_cast<Namespace*>(&operand->object()) : nullptr;
  return space != nullptr ? std::optional(space->attribute(flag.value)) : std::nullopt;
}

bool do_nothing(const Statements& statements, const For& node, const Scope& scope) {
  return std::ranges::all_of(statements, [&](const Statement& statement) {
    const If* choice = std::get_if<If>(&statement.node);
    if (choice == nullptr) return false;
    for (const Branch& branch : choice->branches) {
      const std::optional<Value> flag = read_flag(branch.condition, node, scope);
      if (!flag) return false;
      if (flag->truthy()) return do_nothing(branch.statements, node, scope);
    }
    return true;
  });
}

bool reads_only(const Expression& expression, std::string_view name) {
  spend();
  if (expression.type == Type::call) return false;
  if (expression.type == Type::name) return expression.value.bytes() == name;
  return std::ranges::all_of(expression.operands,
                             [&](const Expression& part) { return reads_only(part, name); });
}

// The one branch of a body such as `{% if item.x %}{% set ns.found = true %}{% endif %}`, or null.
const Branch* search_branch(const For& node) {
  if (!is_plain(node) || node.body.statements.size() > 1) return nullptr;
  const If* choice = std::get_if<If>(&node.body.statements[0].node);
  if (choice == nullptr || choice->branches.size() > 1) return nullptr;
  const auto sets_flag = [&](const Statement& statement) {
    spend();
    const Set* set = std::get_if<Set>(&statement.node);
    return set != nullptr && set->value.type == Type::constant &&
           set->target.type == Type::attribute && !varies_by_pass(set->target.operands[0], node);
  };
  const Branch& branch = choice->branches[0];
  const bool is_search = reads_only(branch.condition, node.target.value.bytes()) &&
                         std::ranges::all_of(branch.statements, sets_flag);
  return is_search ? &branch : nullptr;
}

}  // namespace

bool Interpreter::is_idle(const For& node, const Scope& scope) {
  return is_plain(node) && do_nothing(node.body.statements, node, scope);
}

bool Interpreter::run_as_search(const For& node, const Value& items, Scope& scope) {
  const auto source = items.slice_source();
  if (!source || items.may_change() || !node.otherwise.statements.empty()) return false;
  const auto& [whole, places] = *source;
  const Branch* branch = places.step == 1 ? search_branch(node) : nullptr;
  if (branch == nullptr) return false;

  const int64_t end = places.first + places.count;
  Search& known = searches_[&node];
  if (!known.whole.shares_with(whole) || known.first > places.first || known.end != end) {
    known = {whole, places.first, end};
    for (int64_t at = places.first; at < end; ++at) {
      Scope pass(&scope);
      pass.set(node.target.value.bytes(), whole.item(at));
      if (evaluate(branch->condition, pass).truthy()) known.last_match = at;
    }
  }
  Text unused;
  if (known.last_match >= places.first) run_statements(branch->statements, scope, unused);
  return true;
}

}  // namespace isobit::jinja
