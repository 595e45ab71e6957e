#include "jinja/expression_parser.h"

#include "base/fail.h"
#include "jinja/numbers.h"

namespace isobit::jinja {
namespace {

using Type = Expression::Type;

// A chain such as a + b + c grows the tree without the parser recursing.
constexpr int kMaxHeight = 256;

struct Spelling {
  std::string_view word;
  Operator op;
  int level;  // a higher one binds tighter
};

constexpr int kComparisonLevel = 0;
constexpr int kTightestLevel = 4;
constexpr Spelling kOperators[] = {
    {"==", Operator::equal, 0},        {"!=", Operator::not_equal, 0},
    {"<", Operator::less, 0},          {"<=", Operator::less_equal, 0},
    {">", Operator::greater, 0},       {">=", Operator::greater_equal, 0},
    {"in", Operator::in, 0},           {"+", Operator::add, 1},
    {"-", Operator::subtract, 1},      {"~", Operator::concatenate, 2},
    {"*", Operator::multiply, 3},      {"/", Operator::divide, 3},
    {"//", Operator::floor_divide, 3}, {"%", Operator::modulo, 3},
    {"**", Operator::power, 4}};

}  // namespace

const Lexeme& ExpressionParser::peek(size_t ahead) const {
  return lexemes_[std::min(at_ + ahead, lexemes_.size() - 1)];
}

bool ExpressionParser::sees(std::string_view word, size_t ahead) const {
  const Lexeme& lexeme = peek(ahead);
  return (lexeme.type == Lexeme::Type::name || lexeme.type == Lexeme::Type::symbol) &&
         lexeme.text == word;
}

bool ExpressionParser::accept(std::string_view word) {
  if (!sees(word)) return false;
  advance();
  return true;
}

void ExpressionParser::expect(std::string_view word) {
  if (!accept(word)) fail_expecting(quote(word));
}

Value ExpressionParser::expect_name() {
  if (peek().type != Lexeme::Type::name) fail_expecting("a name");
  return Value::literal(advance().text);
}

void ExpressionParser::fail_expecting(std::string_view wanted) const {
  fail("expected ", wanted, ", got ",
       peek().type == Lexeme::Type::end ? "the end of the template" : quote(peek().text));
}

bool ExpressionParser::more_items(std::string_view closer, bool first) {
  if (!first && !sees(closer) && !accept(",")) fail_expecting("',' or " + quote(closer));
  return !accept(closer);
}

Expression ExpressionParser::make(Type type, Value value) const {
  return {.type = type, .line = lexemes_[at_ > 0 ? at_ - 1 : 0].line, .value = std::move(value)};
}

Expression ExpressionParser::make(Type type, Expression operand, Value value) const {
  Expression parent = make(type, std::move(value));
  add(parent, std::move(operand));
  return parent;
}

void ExpressionParser::add(Expression& parent, Expression operand) {
  if (operand.height >= kMaxHeight) fail("an expression nests deeper than ", kMaxHeight, " levels");
  parent.height = std::max(parent.height, operand.height + 1);
  parent.operands.push_back(std::move(operand));
}

Expression ExpressionParser::parse_tuple(bool conditional) {
  Expression first = conditional ? parse_expression() : parse_or();
  if (!sees(",")) return first;
  Expression tuple = make(Type::tuple, std::move(first));
  while (accept(",") && !sees(")") && !sees("}}") && !sees("%}")) {
    add(tuple, conditional ? parse_expression() : parse_or());
  }
  return tuple;
}

Expression ExpressionParser::parse_expression() {
  const Nesting nesting;
  Expression result = parse_or();
  while (accept("if")) {
    result = make(Type::conditional, std::move(result));
    add(result, parse_or());
    add(result, accept("else") ? parse_expression() : make(Type::constant, Value::undefined()));
  }
  return result;
}

Expression ExpressionParser::parse_or() {
  Expression result = parse_and();
  while (accept("or")) {
    result = make(Type::logical_or, std::move(result));
    add(result, parse_and());
  }
  return result;
}

Expression ExpressionParser::parse_and() {
  Expression result = parse_not();
  while (accept("and")) {
    result = make(Type::logical_and, std::move(result));
    add(result, parse_not());
  }
  return result;
}

Expression ExpressionParser::parse_not() {
  if (!accept("not")) return parse_comparison();
  const Nesting nesting;
  return make(Type::logical_not, parse_not());
}

std::optional<Operator> ExpressionParser::accept_operator(int level) {
  if (level == kComparisonLevel && sees("not") && sees("in", 1)) {
    at_ += 2;
    return Operator::not_in;
  }
  for (const Spelling& spelling : kOperators) {
    if (spelling.level == level && accept(spelling.word)) return spelling.op;
  }
  return {};
}

Expression ExpressionParser::parse_comparison() {
  Expression result = parse_binary(kComparisonLevel + 1);
  for (bool first = true; const auto op = accept_operator(kComparisonLevel); first = false) {
    if (first) result = make(Type::comparison, std::move(result));
    result.operators.push_back(*op);
    add(result, parse_binary(kComparisonLevel + 1));
  }
  return result;
}

Expression ExpressionParser::parse_binary(int level) {
  if (level > kTightestLevel) return parse_unary(true);
  Expression result = parse_binary(level + 1);
  while (const auto op = accept_operator(level)) {
    result = make(Type::binary, std::move(result));
    result.operators = {*op};
    add(result, parse_binary(level + 1));
  }
  return result;
}

Expression ExpressionParser::parse_unary(bool with_filters) {
  Expression result;
  if (sees("-") || sees("+")) {
    const Nesting nesting;
    const int sign = advance().text == "-" ? -1 : 1;
    result = make(Type::sign, parse_unary(false), sign);
  } else {
    result = parse_postfix(parse_primary());
  }
  while (with_filters) {
    if (accept("|")) {
      result = parse_filter(std::move(result));
    } else if (accept("is")) {
      result = parse_test(std::move(result));
    } else if (accept("(")) {
      result = parse_call(std::move(result));
    } else {
      break;
    }
  }
  return result;
}

Expression ExpressionParser::parse_primary() {
  if (peek().type == Lexeme::Type::symbol) return parse_brackets();
  if (peek().type != Lexeme::Type::name) return parse_literal();
  if (accept("true") || accept("True")) return make(Type::constant, true);
  if (accept("false") || accept("False")) return make(Type::constant, false);
  if (accept("none") || accept("None")) return make(Type::constant);
  names_.note_read(peek().text);
  return make(Type::name, expect_name());
}

Expression ExpressionParser::parse_literal() {
  if (peek().type == Lexeme::Type::string) {
    std::string text;
    while (peek().type == Lexeme::Type::string) text += advance().text;
    return make(Type::constant, Value::literal(*literals_.insert(text).first));
  }
  std::optional<Value> number;
  if (peek().type == Lexeme::Type::integer) number = parse_integer(peek().text, 0);
  if (peek().type == Lexeme::Type::real) number = parse_real(peek().text);
  if (!number) fail_expecting("an expression");
  advance();
  return make(Type::constant, *number);
}

Expression ExpressionParser::parse_brackets() {
  if (accept("(")) {
    Expression inner = sees(")") ? make(Type::tuple) : parse_tuple();
    expect(")");
    return inner;
  }
  const bool is_dict = accept("{");
  if (!is_dict && !accept("[")) fail_expecting("an expression");
  Expression result = make(is_dict ? Type::dict : Type::list);
  while (more_items(is_dict ? "}" : "]", result.operands.empty())) {
    add(result, parse_expression());
    if (is_dict) {
      expect(":");
      add(result, parse_expression());
    }
  }
  return result;
}

Expression ExpressionParser::parse_postfix(Expression subject) {
  while (true) {
    if (accept("[")) {
      subject = parse_subscript(std::move(subject));
    } else if (accept("(")) {
      subject = parse_call(std::move(subject));
    } else if (!accept(".")) {
      return subject;
    } else if (peek().type == Lexeme::Type::integer) {
      subject = make(Type::item, std::move(subject));
      add(subject, parse_literal());
    } else {
      subject = make(Type::attribute, std::move(subject), expect_name());
      attributes_.emplace(subject.value.bytes());
    }
  }
}

Expression ExpressionParser::parse_subscript(Expression owner) {
  Expression result = make(Type::item, std::move(owner));
  add(result, sees(":") ? make(Type::constant) : parse_tuple());
  if (sees(":")) {
    result.type = Type::slice;
    for (int bound = 0; bound < 2; ++bound) {
      add(result,
          accept(":") && !sees(":") && !sees("]") ? parse_expression() : make(Type::constant));
    }
  }
  expect("]");
  return result;
}

Expression ExpressionParser::parse_filter(Expression subject) {
  Expression filter = make(Type::filter, std::move(subject), expect_name());
  if (accept("(")) parse_arguments(filter);
  return filter;
}

Expression ExpressionParser::parse_test(Expression subject) {
  const bool negated = accept("not");
  Expression test = make(Type::test, std::move(subject), expect_name());
  const bool at_symbol = peek().type == Lexeme::Type::symbol;
  if (accept("(")) {
    parse_arguments(test);
  } else if (at_symbol ? sees("[") || sees("{") : !sees("else") && !sees("or") && !sees("and")) {
    add(test, parse_postfix(parse_primary()));
  }
  if (!negated) return test;
  return make(Type::logical_not, std::move(test));
}

Expression ExpressionParser::parse_call(Expression function) {
  Expression call = make(Type::call, std::move(function));
  parse_arguments(call);
  return call;
}

void ExpressionParser::parse_arguments(Expression& call) {
  while (more_items(")", call.operands.size() == 1)) {
    if (accept("*")) {
      add(call, make(Type::spread, parse_expression()));
    } else if (accept("**")) {
      add(call, make(Type::spread_keywords, parse_expression()));
    } else if (sees("=", 1)) {
      Value name = expect_name();
      advance();
      add(call, make(Type::keyword, parse_expression(), std::move(name)));
    } else {
      if (call.operands.back().type == Type::keyword) fail_expecting("a named argument");
      add(call, parse_expression());
    }
  }
}

}  // namespace isobit::jinja
