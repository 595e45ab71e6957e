// What may follow `is`.

#include "jinja/builtins.h"
#include "jinja/operators.h"
#include "jinja/print.h"

namespace isobit::jinja {
namespace {

template <Kind kKind>
Value is_kind(const Call& call) {
  return call.self.is(kKind);
}

template <bool kWanted>
Value is_constant(const Call& call) {
  return call.self.is(Kind::boolean) && call.self.truthy() == kWanted;
}

template <Operator kOperator>
Value compares(const Call& call) {
  return holds(kOperator, call.self, call[0]);
}

Value leaves_rest(const Value& number, const Value& divisor, int rest) {
  return equal(operate(Operator::modulo, number, divisor), rest);
}

Value passes_method(const Call& call, std::string_view name) {
  return jinja::call(find_method(to_string(call.self), Value::literal(name)).value_or(Value()), {});
}

Value is_same(const Call& call) {
  const Value& self = call.self;
  if (self.kind() != call[0].kind() || self.safe() != call[0].safe() || self.is(Kind::undefined))
    return false;
  return self.is(Kind::none) || self.is_number() ? equal(self, call[0]) : self.shares_with(call[0]);
}

constexpr Builtin kTests[] = {
    {"defined", "", [](const Call& call) -> Value { return !call.self.is(Kind::undefined); }},
    {"undefined", "", is_kind<Kind::undefined>},
    {"none", "", is_kind<Kind::none>},
    {"boolean", "", is_kind<Kind::boolean>},
    {"integer", "", is_kind<Kind::integer>},
    {"float", "", is_kind<Kind::real>},
    {"string", "", is_kind<Kind::string>},
    {"mapping", "", is_kind<Kind::dict>},
    {"true", "", is_constant<true>},
    {"false", "", is_constant<false>},
    {"number", "", [](const Call& call) -> Value { return call.self.is_number(); }},
    {"iterable", "", [](const Call& call) -> Value { return call.self.is_iterable(); }},
    {"sequence", "",
     [](const Call& call) -> Value {
       return call.self.has_items() ? call.self.is_indexed() : call.self.is_iterable();
     }},
    {"callable", "",
     [](const Call& call) -> Value {
       return call.self.is(Kind::object) ? call.self.object().callable()
                                         : call.self.is(Kind::undefined);
     }},
    {"escaped", "", [](const Call& call) -> Value { return call.self.safe(); }},
    {"lower", "", [](const Call& call) { return passes_method(call, "islower"); }},
    {"upper", "", [](const Call& call) { return passes_method(call, "isupper"); }},
    {"even", "", [](const Call& call) { return leaves_rest(call.self, 2, 0); }},
    {"odd", "", [](const Call& call) { return leaves_rest(call.self, 2, 1); }},
    {"divisibleby", "num", [](const Call& call) { return leaves_rest(call.self, call[0], 0); }},
    {"filter", "",
     [](const Call& call) -> Value { return find_filter(call.self.bytes()) != nullptr; }},
    {"test", "", [](const Call& call) -> Value { return find_test(call.self.bytes()) != nullptr; }},
    {"sameas", "other", is_same},
    {"in", "seq", compares<Operator::in>},
    {"==", "other", compares<Operator::equal>},
    {"eq", "other", compares<Operator::equal>},
    {"equalto", "other", compares<Operator::equal>},
    {"!=", "other", compares<Operator::not_equal>},
    {"ne", "other", compares<Operator::not_equal>},
    {"<", "other", compares<Operator::less>},
    {"lt", "other", compares<Operator::less>},
    {"lessthan", "other", compares<Operator::less>},
    {"<=", "other", compares<Operator::less_equal>},
    {"le", "other", compares<Operator::less_equal>},
    {">", "other", compares<Operator::greater>},
    {"gt", "other", compares<Operator::greater>},
    {"greaterthan", "other", compares<Operator::greater>},
    {">=", "other", compares<Operator::greater_equal>},
    {"ge", "other", compares<Operator::greater_equal>},
};

}  // namespace

const Builtin* find_test(std::string_view name) { return find_builtin(kTests, name); }

}  // namespace isobit::jinja
