#pragma once

#include <map>

#include "jinja/object.h"
#include "jinja/scope.h"
#include "jinja/syntax.h"

namespace isobit::jinja {

// One run of a program. Statements are in interpreter.cpp, expressions in evaluator.cpp.
class Interpreter {
 public:
  explicit Interpreter(const Program& program) : program_(program) {}

  Text run(const Scope& variables);

 private:
  Flow run_block(const Block& block, Scope& scope, Text& out);
  Flow run_statements(const Statements& statements, Scope& scope, Text& out);
  Flow run_loop(const For& node, const Value& items, int level, const Scope& scope, Text& out);

  // In loop_shortcuts.cpp. Whether a pass that began now would do nothing, whatever its item.
  static bool is_idle(const For& node, const Scope& scope);
  // Runs a loop that only sets flags if some item passes a test. False if this is no such loop.
  bool run_as_search(const For& node, const Value& items, Scope& scope);

  Flow execute(const Print& node, Scope& scope, Text& out);
  Flow execute(const If& node, Scope& scope, Text& out);
  Flow execute(const For& node, Scope& scope, Text& out);
  Flow execute(const Set& node, Scope& scope, Text& out);
  Flow execute(const Capture& node, Scope& scope, Text& out);
  Flow execute(const Macro& node, Scope& scope, Text& out);
  Flow execute(const CallBlock& node, Scope& scope, Text& out);
  Flow execute(const With& node, Scope& scope, Text& out);
  static Flow execute(Flow node, Scope& /*scope*/, Text& /*out*/) { return node; }

  Value make_macro(const Macro& macro, Scope& home);
  void bind_parameters(const Macro& macro, const Arguments& arguments, Scope& scope);

  Value evaluate(const Expression& expression, const Scope& scope);
  Value compute(const Expression& expression, const Scope& scope);
  Value evaluate_container(const Expression& expression, const Scope& scope);
  Value evaluate_lookup(const Expression& expression, const Scope& scope);
  Value evaluate_call(const Expression& expression, const Scope& scope);
  bool evaluate_comparison(const Expression& expression, const Scope& scope);
  Arguments evaluate_arguments(const Expression& call, const Scope& scope);

  // What a search has learned of the items from `first` up to `end`.
  struct Search {
    Value whole;
    int64_t first = 0;
    int64_t end = 0;
    int64_t last_match = -1;
  };

  const Program& program_;
  std::map<const For*, Search> searches_;
  int line_ = 1;  // of the innermost thing under way; an exception leaves it there
};

}  // namespace isobit::jinja
