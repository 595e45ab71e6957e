#pragma once

#include "jinja/lexer.h"
#include "jinja/names.h"
#include "jinja/syntax.h"

namespace isobit::jinja {

// A cursor over lexemes, and the grammar of expressions.
class ExpressionParser {
 public:
  explicit ExpressionParser(std::vector<Lexeme> lexemes) : lexemes_(std::move(lexemes)) {}

  int line() const { return peek().line; }

 protected:
  const Lexeme& peek(size_t ahead = 0) const;
  const Lexeme& advance() { return lexemes_[at_++]; }
  // These match names and symbols.
  bool sees(std::string_view word, size_t ahead = 0) const;
  bool accept(std::string_view word);
  void expect(std::string_view word);
  Value expect_name();
  [[noreturn]] void fail_expecting(std::string_view wanted) const;

  // Commas make a tuple. Without `conditional`, an `if` ends the expression.
  Expression parse_tuple(bool conditional = true);
  Expression parse_expression();
  // What follows a `|`.
  Expression parse_filter(Expression subject);
  // Steps over the comma between items; false, having stepped over `closer`, at the end of them.
  bool more_items(std::string_view closer, bool first);

  Expression make(Expression::Type type, Value value = {}) const;
  Expression make(Expression::Type type, Expression operand, Value value = {}) const;
  static void add(Expression& parent, Expression operand);

  NameTracker names_;
  std::set<std::string, std::less<>> literals_;
  std::set<std::string, std::less<>> attributes_;

 private:
  Expression parse_or();
  Expression parse_and();
  Expression parse_not();
  Expression parse_comparison();
  Expression parse_binary(int level);
  Expression parse_unary(bool with_filters);
  Expression parse_primary();
  Expression parse_literal();
  Expression parse_brackets();
  Expression parse_postfix(Expression subject);
  Expression parse_subscript(Expression owner);
  Expression parse_test(Expression subject);
  Expression parse_call(Expression function);
  void parse_arguments(Expression& call);
  std::optional<Operator> accept_operator(int level);

  std::vector<Lexeme> lexemes_;
  size_t at_ = 0;
};

}  // namespace isobit::jinja
