#include <utility>

#include "base/fail.h"
#include "jinja/access.h"
#include "jinja/builtins.h"
#include "jinja/interpreter.h"

namespace isobit::jinja {
namespace {

using Type = Expression::Type;

void add_keyword(Arguments& arguments, const Value& name, Value value) {
  if (arguments.keywords.find(name) != nullptr) {
    fail("the argument ", quote(name.bytes()), " is given twice");
  }
  arguments.keywords.set(name, std::move(value));
}

}  // namespace

Value Interpreter::evaluate(const Expression& expression, const Scope& scope) {
  const int outer_line = std::exchange(line_, expression.line);
  const Nesting nesting;
  Value value = compute(expression, scope);
  line_ = outer_line;
  return value;
}

Value Interpreter::compute(const Expression& expression, const Scope& scope) {
  const auto operand = [&](size_t index) { return evaluate(expression.operands[index], scope); };
  switch (expression.type) {
    case Type::constant:
      return expression.value;
    case Type::name:
      return scope.get(expression.value);
    case Type::list:
    case Type::tuple:
    case Type::dict:
      return evaluate_container(expression, scope);
    case Type::attribute:
    case Type::item:
    case Type::slice:
      return evaluate_lookup(expression, scope);
    case Type::call:
    case Type::filter:
    case Type::test:
      return evaluate_call(expression, scope);
    case Type::keyword:
    case Type::spread:
    case Type::spread_keywords:
      return operand(0);
    case Type::sign: {
      const Value number = operand(0);
      if (!number.is_number()) number.fail_expecting("a number");
      return operate(Operator::multiply, number, expression.value);
    }
    case Type::logical_not:
      return !operand(0).truthy();
    case Type::logical_and:
    case Type::logical_or: {
      Value left = operand(0);
      if (left.truthy() == (expression.type == Type::logical_or)) return left;
      return operand(1);
    }
    case Type::binary: {
      const Value left = operand(0);
      return operate(expression.operators[0], left, operand(1));
    }
    case Type::comparison:
      return evaluate_comparison(expression, scope);
    case Type::conditional:
      break;
  }
  return operand(operand(1).truthy() ? 0 : 2);
}

Value Interpreter::evaluate_container(const Expression& expression, const Scope& scope) {
  Items items;
  for (const Expression& operand : expression.operands) items.push_back(evaluate(operand, scope));
  if (expression.type != Type::dict) {
    return {std::move(items), expression.type == Type::list ? Kind::list : Kind::tuple};
  }
  Dict dict;
  for (size_t at = 0; at < items.size(); at += 2) dict.set(items[at], items[at + 1]);
  return dict;
}

Value Interpreter::evaluate_lookup(const Expression& expression, const Scope& scope) {
  const Value owner = evaluate(expression.operands[0], scope);
  if (expression.type == Type::attribute) return get_attribute(owner, expression.value);
  const Value key = evaluate(expression.operands[1], scope);
  if (expression.type == Type::item) return get_item(owner, key);
  const Value stop = evaluate(expression.operands[2], scope);
  return get_slice(owner, key, stop, evaluate(expression.operands[3], scope));
}

Value Interpreter::evaluate_call(const Expression& expression, const Scope& scope) {
  const Value subject = evaluate(expression.operands[0], scope);
  const Arguments arguments = evaluate_arguments(expression, scope);
  if (expression.type == Type::call) return call(subject, arguments);
  if (expression.type == Type::test)
    return apply_test(expression.value.bytes(), subject, arguments);
  return apply_filter(expression.value.bytes(), subject, arguments);
}

bool Interpreter::evaluate_comparison(const Expression& expression, const Scope& scope) {
  Value left = evaluate(expression.operands[0], scope);
  for (size_t at = 0; at < expression.operators.size(); ++at) {
    Value right = evaluate(expression.operands[at + 1], scope);
    if (!holds(expression.operators[at], left, right)) return false;
    left = std::move(right);
  }
  return true;
}

Arguments Interpreter::evaluate_arguments(const Expression& call, const Scope& scope) {
  Arguments arguments;
  for (const Expression& argument : std::span(call.operands).subspan(1)) {
    Value value = evaluate(argument, scope);
    if (argument.type == Type::keyword) {
      add_keyword(arguments, argument.value, std::move(value));
    } else if (argument.type == Type::spread_keywords) {
      for (const Dict::Entry& entry : value.dict()) add_keyword(arguments, entry.key, entry.value);
    } else if (argument.type == Type::spread) {
      for (Value& item : to_items(value)) arguments.positional.push_back(std::move(item));
    } else {
      arguments.positional.push_back(std::move(value));
    }
  }
  return arguments;
}

}  // namespace isobit::jinja
