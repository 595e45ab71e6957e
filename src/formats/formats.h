#pragma once

// The list of weight formats. Backends are generic over it.

#include "formats/floats.h"
#include "formats/iq1_m.h"
#include "formats/iq1_s.h"
#include "formats/iq2_s.h"
#include "formats/iq2_xs.h"
#include "formats/iq2_xxs.h"
#include "formats/iq3_s.h"
#include "formats/iq3_xxs.h"
#include "formats/iq4_nl.h"
#include "formats/iq4_xs.h"
#include "formats/mxfp4.h"
#include "formats/q2_k.h"
#include "formats/q3_k.h"
#include "formats/q4_0.h"
#include "formats/q4_1.h"
#include "formats/q4_k.h"
#include "formats/q5_0.h"
#include "formats/q5_1.h"
#include "formats/q5_k.h"
#include "formats/q6_k.h"
#include "formats/q8_0.h"
#include "formats/shared_scale.h"

namespace isobit {

template <class... Formats>
struct FormatList {
  static constexpr int kCount = sizeof...(Formats);

  template <class... More>
  using With = FormatList<Formats..., More...>;

  template <class Visitor>
  static void for_each(Visitor&& visitor) {
    (visitor(Formats{}), ...);
  }
};

using FileFormats =
    FormatList<F32, F16, BF16, Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K, IQ4_NL,
               IQ4_XS, IQ3_XXS, IQ3_S, IQ2_XXS, IQ2_XS, IQ2_S, IQ1_S, IQ1_M, MXFP4>;
using AllFormats = FileFormats::With<Q4_0_64, Q4_0_128, Q4_0_C, Q8_0_C>;

// Calls visitor(Format{}) for the format of `type`.
template <class Visitor>
void visit_format(TensorType type, Visitor&& visitor) {
  AllFormats::for_each([&](auto format) {
    if (format.kType == type) visitor(format);
  });
}

}  // namespace isobit
