#pragma once

// The list of weight formats. Backends are generic over it.

#include "formats/floats.h"
#include "formats/q4_0.h"
#include "formats/q4_1.h"
#include "formats/q4_k.h"
#include "formats/q5_0.h"
#include "formats/q5_1.h"
#include "formats/q5_k.h"
#include "formats/q6_k.h"
#include "formats/q8_0.h"

namespace isobit {

template <class... Formats>
struct FormatList {
  template <class Visitor>
  static void for_each(Visitor&& visitor) {
    (visitor(Formats{}), ...);
  }
};

using AllFormats = FormatList<F32, F16, BF16, Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, Q4_K, Q5_K, Q6_K>;

// Calls visitor(Format{}) for the format of `type`.
template <class Visitor>
void visit_format(TensorType type, Visitor&& visitor) {
  AllFormats::for_each([&](auto format) {
    if (format.kType == type) visitor(format);
  });
}

}  // namespace isobit
