#include "jinja/parser.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "jinja/expression_parser.h"

namespace isobit::jinja {
namespace {

using Type = Expression::Type;
using Node = decltype(Statement::node);
using Tags = std::initializer_list<std::string_view>;

constexpr int kMaxSyntaxDepth = 100;

class Parser : public ExpressionParser {
 public:
  using ExpressionParser::ExpressionParser;

  Program run() {
    Block body{names_.enter_block(), parse_statements({})};
    return {std::move(body), names_.hidden_names(), std::move(literals_), std::move(attributes_)};
  }

 private:
  // Stops at the name of one of `ends`, or at the end of the template if there are none.
  Statements parse_statements(Tags ends) {
    const Nesting nesting;
    Statements statements;
    while (peek().type != Lexeme::Type::end) {
      const int start = line();
      if (peek().type == Lexeme::Type::text) {
        statements.push_back({start, Print{make(Type::constant, Value::literal(advance().text))}});
      } else if (accept("{{")) {
        statements.push_back({start, Print{parse_tuple()}});
        expect("}}");
      } else {
        expect("{%");
        if (std::any_of(ends.begin(), ends.end(), [&](auto end) { return sees(end); })) {
          return statements;
        }
        statements.push_back({start, parse_tag()});
        expect("%}");
      }
    }
    if (ends.size() > 0) fail_expecting(quote(*(ends.end() - 1)));
    return statements;
  }

  // The rest of an opening tag, and the statements under it.
  Statements parse_body(Tags ends) {
    accept(":");
    expect("%}");
    return parse_statements(ends);
  }

  // Finishes the block that was entered as `frame`.
  Block parse_block(size_t frame, Tags ends, bool in_loop) {
    const bool outer = std::exchange(in_loop_, in_loop);
    Block block{frame, parse_body(ends)};
    in_loop_ = outer;
    names_.leave_block();
    return block;
  }

  Block parse_last_block(size_t frame, std::string_view end, bool in_loop) {
    Block block = parse_block(frame, {end}, in_loop);
    advance();
    return block;
  }

  Node parse_tag() {
    if (accept("if")) return parse_if();
    if (accept("for")) return parse_for();
    if (accept("set")) return parse_set();
    if (accept("filter")) return parse_capture({}, "endfilter");
    if (accept("macro")) return parse_macro();
    if (accept("call")) return parse_call_block();
    if (accept("with")) return parse_with();
    if (accept("print")) return Print{parse_expression()};
    // transformers marks the assistant's words with this tag, for training.
    if (accept("generation")) {
      return With{{}, parse_last_block(names_.enter_block(), "endgeneration", false)};
    }
    if (sees("break") || sees("continue")) {
      if (!in_loop_) fail(quote(peek().text), " is outside a loop");
      return advance().text == "break" ? Flow::leave_loop : Flow::next_item;
    }
    const Value name = expect_name();
    const bool stray = name.bytes().starts_with("end") || name.bytes().starts_with("el");
    fail("the tag ", quote(name.bytes()), stray ? " is out of place" : " is not supported");
  }

  If parse_if() {
    If node;
    names_.enter_if();
    do {
      node.branches.push_back({parse_tuple(false), parse_body({"elif", "else", "endif"})});
    } while (accept("elif"));
    if (accept("else"))
      node.branches.push_back({make(Type::constant, true), parse_body({"endif"})});
    names_.leave_if();
    advance();
    return node;
  }

  For parse_for() {
    For node{parse_target(false)};
    expect("in");
    node.items = parse_tuple(false);
    if (accept("if")) {
      names_.enter_block();
      node.condition = parse_expression();
      names_.leave_block();
    }
    node.recursive = accept("recursive");
    const size_t frame = names_.enter_block();
    note_target(node.target, true);
    node.body = parse_block(frame, {"else", "endfor"}, true);
    if (advance().text == "else") {
      node.otherwise =
          parse_last_block(names_.enter_block(), "endfor", in_loop_ && !node.recursive);
    }
    return node;
  }

  Expression parse_single_target(bool with_attributes) {
    if (accept("(")) {
      const Nesting nesting;
      Expression inner = parse_target(false);
      expect(")");
      return inner;
    }
    for (const char* constant : {"true", "false", "none", "True", "False", "None"}) {
      if (sees(constant)) fail("cannot assign to '", constant, "'");
    }
    Expression name = make(Type::name, expect_name());
    if (!with_attributes || !accept(".")) return name;
    return make(Type::attribute, std::move(name), expect_name());
  }

  Expression parse_target(bool with_attributes) {
    Expression first = parse_single_target(with_attributes);
    if (!sees(",")) return first;
    Expression tuple = make(Type::tuple, std::move(first));
    while (accept(",") && !sees(")")) add(tuple, parse_single_target(with_attributes));
    return tuple;
  }

  void note_target(const Expression& target, bool as_parameter) {
    if (target.type == Type::tuple) {
      for (const Expression& part : target.operands) note_target(part, as_parameter);
    } else if (target.type == Type::attribute) {
      names_.note_read(target.operands[0].value.bytes());
    } else if (as_parameter) {
      names_.note_parameter(target.value.bytes());
    } else {
      names_.note_set(target.value);
    }
  }

  Node parse_set() {
    Expression target = parse_target(true);
    if (!accept("=")) {
      note_target(target, false);
      return parse_capture(std::move(target), "endset");
    }
    Expression value = parse_tuple();
    note_target(target, false);
    return Set{std::move(target), std::move(value)};
  }

  Capture parse_capture(std::optional<Expression> target, std::string_view end) {
    Expression value = make(Type::name, Value::literal(kCaptured));
    if (!target) value = parse_filter(std::move(value));
    while (accept("|")) value = parse_filter(std::move(value));
    return {std::move(target), std::move(value),
            parse_last_block(names_.enter_block(), end, in_loop_)};
  }

  void parse_parameters(Macro& macro) {
    while (more_items(")", macro.parameters.empty())) {
      Parameter parameter{expect_name()};
      names_.note_parameter(parameter.name.bytes());
      if (accept("=")) {
        parameter.fallback = parse_expression();
      } else if (!macro.parameters.empty() && macro.parameters.back().fallback) {
        fail("the parameter ", quote(parameter.name.bytes()), " needs a default");
      }
      macro.parameters.push_back(std::move(parameter));
    }
  }

  void parse_macro_body(Macro& macro, size_t frame, std::string_view end) {
    const int callers = names_.reads_of("caller");
    const int varargs = names_.reads_of("varargs");
    const int kwargs = names_.reads_of("kwargs");
    macro.body = parse_last_block(frame, end, false);
    const auto takes = [&](std::string_view name, int reads_before) {
      return names_.reads_of(name) > reads_before &&
             std::none_of(macro.parameters.begin(), macro.parameters.end(),
                          [&](const Parameter& other) { return other.name.bytes() == name; });
    };
    macro.takes_caller = takes("caller", callers);
    macro.takes_varargs = takes("varargs", varargs);
    macro.takes_kwargs = takes("kwargs", kwargs);
  }

  Macro parse_macro() {
    Macro macro{expect_name()};
    names_.note_set(macro.name);
    const size_t frame = names_.enter_block();
    expect("(");
    parse_parameters(macro);
    parse_macro_body(macro, frame, "endmacro");
    return macro;
  }

  CallBlock parse_call_block() {
    CallBlock node{.caller = {Value::literal("caller")}};
    if (accept("(")) {
      names_.enter_block();
      parse_parameters(node.caller);
      names_.leave_block();
    }
    node.call = parse_expression();
    if (node.call.type != Type::call) fail("'call' needs a call");
    const size_t frame = names_.enter_block();
    for (const Parameter& parameter : node.caller.parameters) {
      names_.note_parameter(parameter.name.bytes());
    }
    parse_macro_body(node.caller, frame, "endcall");
    return node;
  }

  With parse_with() {
    With node;
    while (!sees("%}")) {
      if (!node.settings.empty()) expect(",");
      Expression target = parse_target(false);
      expect("=");
      node.settings.push_back({std::move(target), parse_expression()});
    }
    const size_t frame = names_.enter_block();
    for (const Set& setting : node.settings) note_target(setting.target, true);
    node.body = parse_last_block(frame, "endwith", in_loop_);
    return node;
  }

  bool in_loop_ = false;
};

}  // namespace

Program parse(std::string_view source) {
  Parser parser(lex(source));
  const Budget budget({.depth = kMaxSyntaxDepth});
  try {
    return parser.run();
  } catch (const Error& error) {
    fail("line ", parser.line(), ": ", error.what());
  }
}

}  // namespace isobit::jinja
