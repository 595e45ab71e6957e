#include "jinja/interpreter.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "jinja/loop.h"
#include "jinja/print.h"
#include "jinja/template.h"

namespace isobit::jinja {
namespace {

void assign(const Expression& target, const Value& value, Scope& scope) {
  spend();
  if (target.type == Expression::Type::name) return scope.set(target.value.bytes(), value);
  if (target.type == Expression::Type::attribute) {
    const Value owner = scope.get(target.operands[0].value);
    auto* space = owner.is(Kind::object) ? dynamic_cast<Namespace*>(&owner.object()) : nullptr;
    if (space == nullptr) owner.fail_expecting("a namespace");
    return space->set(target.value, value);
  }
  const Items items = to_items(value);
  if (items.size() != target.operands.size()) {
    fail("expected ", target.operands.size(), " values to unpack, got ", items.size());
  }
  for (size_t at = 0; at < items.size(); ++at) assign(target.operands[at], items[at], scope);
}

// Binds `caller`, `varargs` and `kwargs`, refusing whatever arguments are then left over.
void bind_extras(const Macro& macro, const Arguments& arguments, Scope& scope) {
  const size_t by_place = std::min(arguments.positional.size(), macro.parameters.size());
  if (macro.takes_varargs) {
    Items rest(arguments.positional.begin() + by_place, arguments.positional.end());
    scope.set("varargs", Value(std::move(rest), Kind::tuple));
  } else if (by_place < arguments.positional.size()) {
    fail("too many arguments to ", quote(macro.name.bytes()));
  }
  if (macro.takes_caller) scope.set("caller", Value::undefined(Value::literal("caller")));
  Dict rest;
  for (const Dict::Entry& keyword : arguments.keywords) {
    if (std::any_of(
            macro.parameters.begin() + by_place, macro.parameters.end(),
            [&](const Parameter& parameter) { return equal(parameter.name, keyword.key); })) {
      continue;
    }
    if (macro.takes_caller && keyword.key.bytes() == "caller") {
      scope.set("caller", keyword.value);
    } else if (macro.takes_kwargs) {
      rest.set(keyword.key, keyword.value);
    } else {
      fail("unexpected argument ", quote(keyword.key.bytes()), " to ", quote(macro.name.bytes()));
    }
  }
  if (macro.takes_kwargs) scope.set("kwargs", std::move(rest));
}

}  // namespace

Text Interpreter::run(const Scope& variables) {
  try {
    Text out;
    Scope scope(&variables);
    run_block(program_.body, scope, out);
    return out;
  } catch (const Refusal&) {
    throw;
  } catch (const OverLimit& error) {
    throw OverLimit(concat("line ", line_, ": ", error.what()));
  } catch (const Error& error) {
    fail("line ", line_, ": ", error.what());
  }
}

Flow Interpreter::run_block(const Block& block, Scope& scope, Text& out) {
  if (block.statements.empty()) return Flow::onward;
  for (const Value& name : program_.hidden_names[block.frame]) {
    scope.set(name.bytes(), Value::undefined(name));
  }
  return run_statements(block.statements, scope, out);
}

Flow Interpreter::run_statements(const Statements& statements, Scope& scope, Text& out) {
  for (const Statement& statement : statements) {
    const int outer_line = std::exchange(line_, statement.line);
    const Nesting nesting;
    const Flow flow = std::visit([&](const auto& node) { return this->execute(node, scope, out); },
                                 statement.node);
    line_ = outer_line;
    if (flow != Flow::onward) return flow;
  }
  return Flow::onward;
}

Flow Interpreter::execute(const Print& node, Scope& scope, Text& out) {
  out.append(to_string(evaluate(node.value, scope)).text());
  return Flow::onward;
}

Flow Interpreter::execute(const If& node, Scope& scope, Text& out) {
  for (const Branch& branch : node.branches) {
    if (evaluate(branch.condition, scope).truthy()) {
      return run_statements(branch.statements, scope, out);
    }
  }
  return Flow::onward;
}

Flow Interpreter::execute(const For& node, Scope& scope, Text& out) {
  const Value items = evaluate(node.items, scope);
  return run_as_search(node, items, scope) ? Flow::onward : run_loop(node, items, 0, scope, out);
}

Flow Interpreter::run_loop(const For& node, const Value& items, int level, const Scope& scope,
                           Text& out) {
  Walk walk(items);
  const auto next_wanted = [&]() -> std::optional<Value> {
    while (std::optional<Value> item = walk.next()) {
      if (!node.condition) return item;
      Scope trial(&scope);
      assign(node.target, *item, trial);
      if (evaluate(*node.condition, trial).truthy()) return item;
    }
    return {};
  };
  const auto recurse = [&](const Value& inner_items) -> Value {
    Text inner_out;
    run_loop(node, inner_items, level + 1, scope, inner_out);
    return inner_out;
  };
  const auto loop =
      make_metered<Loop>(next_wanted, node.recursive ? recurse : Loop::Recursion(), level);
  const std::unique_ptr<Loop, void (*)(Loop*)> closer(loop.get(),
                                                      [](Loop* open) { open->close(); });

  // jinja2 runs `else` unless some pass reached the end of the body.
  bool finished_a_pass = false;
  while (const std::optional<Value> item = loop->advance()) {
    // What changes nothing leaves the next pass idle too.
    if (items.is_indexed() && is_idle(node, scope)) return Flow::onward;
    Scope pass(&scope);
    pass.set("loop", Value(loop, 0));
    assign(node.target, *item, pass);
    const Flow flow = run_block(node.body, pass, out);
    if (flow == Flow::leave_loop) break;
    finished_a_pass = finished_a_pass || flow == Flow::onward;
  }
  Scope otherwise(&scope);
  return finished_a_pass ? Flow::onward : run_block(node.otherwise, otherwise, out);
}

Flow Interpreter::execute(const Set& node, Scope& scope, Text& /*out*/) {
  assign(node.target, evaluate(node.value, scope), scope);
  return Flow::onward;
}

Flow Interpreter::execute(const Capture& node, Scope& scope, Text& out) {
  Scope inner(&scope);
  Text captured;
  if (const Flow flow = run_block(node.body, inner, captured); flow != Flow::onward) return flow;
  inner.set(kCaptured, std::move(captured));
  const Value value = evaluate(node.value, inner);
  if (node.target) {
    assign(*node.target, value, scope);
  } else {
    out.append(value.text());
  }
  return Flow::onward;
}

Flow Interpreter::execute(const Macro& node, Scope& scope, Text& /*out*/) {
  scope.set(node.name.bytes(), make_macro(node, scope));
  return Flow::onward;
}

Flow Interpreter::execute(const CallBlock& node, Scope& scope, Text& out) {
  const Value function = evaluate(node.call.operands[0], scope);
  Arguments arguments = evaluate_arguments(node.call, scope);
  arguments.keywords.set(node.caller.name, make_macro(node.caller, scope));
  out.append(call(function, arguments).text());
  return Flow::onward;
}

Flow Interpreter::execute(const With& node, Scope& scope, Text& out) {
  Scope inner(&scope);
  for (const Set& setting : node.settings) {
    assign(setting.target, evaluate(setting.value, scope), inner);
  }
  return run_block(node.body, inner, out);
}

Value Interpreter::make_macro(const Macro& macro, Scope& home) {
  return make_function([this, &macro, handle = home.handle()](const Arguments& arguments) -> Value {
    if (handle.expired()) fail("calling a macro after its block has ended is not supported");
    Scope scope(*handle.lock());
    bind_parameters(macro, arguments, scope);
    Text out;
    run_block(macro.body, scope, out);
    return out;
  });
}

void Interpreter::bind_parameters(const Macro& macro, const Arguments& arguments, Scope& scope) {
  bind_extras(macro, arguments, scope);
  const auto given = [&](size_t at) {
    return at < arguments.positional.size() ? &arguments.positional[at]
                                            : arguments.keywords.find(macro.parameters[at].name);
  };
  for (size_t at = 0; at < macro.parameters.size(); ++at) {
    spend();
    const Value& name = macro.parameters[at].name;
    scope.set(name.bytes(), given(at) != nullptr ? *given(at) : Value::undefined(name));
  }
  // Defaults come second, because they may read other parameters.
  for (size_t at = 0; at < macro.parameters.size(); ++at) {
    const auto& [name, fallback] = macro.parameters[at];
    if (fallback && given(at) == nullptr) scope.set(name.bytes(), evaluate(*fallback, scope));
  }
}

}  // namespace isobit::jinja
