#pragma once

// Sets of numbers, written in decimal with no exponent.

#include <string_view>

#include "grammar/text_dfa.h"

namespace isobit {

// Integers of up to 19 digits, or kMaxIntegerDigits if `is_long`, and with `fractions` other
// numbers of up to 15. A double tells those apart, so a reader's rounding cannot carry one across a
// bound.
const TextDfa& plain_numbers(bool fractions, bool is_long);

// These two are to be intersected with plain_numbers(). Their arguments have no trailing zeros
// after a point, and zero has no sign.
TextDfa numbers_within(std::string_view bound, bool is_upper, bool is_exclusive);
TextDfa multiples_of(std::string_view factor);

}  // namespace isobit
