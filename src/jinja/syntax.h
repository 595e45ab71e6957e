#pragma once

#include <set>
#include <variant>

#include "jinja/operators.h"

namespace isobit::jinja {

struct Expression {
  // The comments list the operands.
  enum class Type : uint8_t {
    constant,
    name,
    list,
    tuple,
    dict,             // key, value, key, value...
    attribute,        // owner
    item,             // owner, key
    slice,            // owner, start, stop, step
    call,             // function, arguments...
    filter,           // subject, arguments...
    test,             // subject, arguments...
    keyword,          // value; an argument written name=value
    spread,           // value; an argument written *value
    spread_keywords,  // value; an argument written **value
    sign,             // operand, which is multiplied by `value`
    logical_not,      // operand
    logical_and,      // left, right
    logical_or,       // left, right
    binary,           // left, right
    comparison,       // one more than there are operators
    conditional       // if true, condition, if false
  };

  Type type = Type::constant;
  int line = 0;
  int height = 1;
  Value value;  // the constant, or the name of the variable, attribute, filter, test or keyword
  std::vector<Operator> operators;
  std::vector<Expression> operands;
};

struct Statement;
using Statements = std::vector<Statement>;

// Statements with variables of their own.
struct Block {
  size_t frame = 0;  // an index into Program::hidden_names
  Statements statements;
};

struct Print {
  Expression value;
};

struct Branch {
  Expression condition;
  Statements statements;
};

struct If {
  std::vector<Branch> branches;
};

struct For {
  Expression target;
  Expression items;
  std::optional<Expression> condition;
  bool recursive = false;
  Block body;
  Block otherwise;
};

// A target is a name, a tuple of targets, or a namespace's attribute.
struct Set {
  Expression target;
  Expression value;
};

// A set block, or a filter block if there is no target. `value` reads the body's text from the
// variable kCaptured.
struct Capture {
  std::optional<Expression> target;
  Expression value;
  Block body;
};
inline constexpr std::string_view kCaptured = "<captured>";

struct Parameter {
  Value name;
  std::optional<Expression> fallback;
};

// As in jinja2, a macro takes `caller`, `varargs` and `kwargs` only if its body reads them.
struct Macro {
  Value name;
  std::vector<Parameter> parameters;
  Block body;
  bool takes_caller = false;
  bool takes_varargs = false;
  bool takes_kwargs = false;
};

struct CallBlock {
  Expression call;
  Macro caller;
};

struct With {
  std::vector<Set> settings;
  Block body;
};

// How a statement ends. As statements, the last two are `break` and `continue`.
enum class Flow : uint8_t { onward, leave_loop, next_item };

struct Statement {
  int line;
  std::variant<Print, If, For, Set, Capture, Macro, CallBlock, With, Flow> node;
};

struct Program {
  Block body;
  // For each block, the names that start out undefined even if the caller passes such a variable.
  std::vector<std::vector<Value>> hidden_names;
  std::set<std::string, std::less<>> literals;
  std::set<std::string, std::less<>> attributes;  // the names after dots
};

}  // namespace isobit::jinja
