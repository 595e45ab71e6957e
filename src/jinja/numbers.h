#pragma once

#include <charconv>

#include "jinja/value.h"

// Numbers to text and back, by Python's rules and in no locale.
namespace isobit::jinja {

// Of an integer or a float.
std::string number_repr(const Value& number);
std::string integer_digits(uint64_t number, int base);
std::string real_digits(double number, std::chars_format format, int64_t precision);

// Both allow space around, a sign, and underscores between digits, and give nothing for text that
// is no number. Base 0 goes by the prefix.
std::optional<int64_t> parse_integer(std::string_view text, int64_t base);
std::optional<double> parse_real(std::string_view text);

// Rounds toward zero. Throws if the result does not fit.
int64_t truncated(const Value& number);

}  // namespace isobit::jinja
