#include "formats/encode.h"

#include <algorithm>
#include <cctype>
#include <cstring>
#include <string>
#include <vector>

#include "base/fail.h"
#include "base/front_end.h"
#include "formats/long_rows.h"
#include "formats/shared_scale.h"
#include "numerics/quantize.h"

namespace isobit {
namespace {

TensorType type_named(std::string_view option, std::string_view value,
                      std::initializer_list<TensorType> types,
                      std::vector<std::string> known = {}) {
  const auto lower_case = [](std::string_view text) {
    std::string lower(text);
    for (char& letter : lower)
      letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
    return lower;
  };
  for (const TensorType type : types) {
    if (known.emplace_back(lower_case(type_info(type).name)) == lower_case(value)) return type;
  }
  fail(option, " cannot be ", quote(value), " (known: ", join(known), ")");
}

bool store_f16(float x, uint8_t* bytes) {
  const uint16_t half = f32_to_f16(x);
  std::memcpy(bytes, &half, sizeof half);
  return (half & 0x7fff) < 0x7c00;
}

uint32_t largest_bits(std::span<const float> weights) {
  return largest_magnitude_bits(weights.data(), static_cast<int>(weights.size()));
}

// Writes the scale, then has encode_group(weights, 1 / scale, codes) write each group. A scale so
// small that its inverse overflows is 0 as an f16, and its codes are left 0.
template <class Format, class EncodeGroup>
bool encode_groups(std::span<const float> weights, float scale, uint8_t* bytes,
                   const EncodeGroup& encode_group) {
  constexpr size_t kCodeBytes = Format::kBytes - 2;
  const float inverse = scale == 0 ? 0 : 1 / scale;
  for (size_t group = 0; group < weights.size() / kGroupSize; ++group) {
    uint8_t codes[kCodeBytes] = {};
    if (is_finite(inverse)) encode_group(&weights[group * kGroupSize], inverse, codes);
    std::memcpy(bytes + 2 + group * kCodeBytes, codes, kCodeBytes);
  }
  return store_f16(scale, bytes);
}

}  // namespace

std::optional<TensorType> requant_type(std::string_view value) {
  using enum TensorType;
  if (value.empty() || value == kNoRequant) return std::nullopt;
  return type_named(option_name("requant"), value, {r8, q16, q8_0, q4_0, q4_0_64, q4_0_128, q4_0_c},
                    {kNoRequant});
}

TensorType embedding_type(std::string_view value) {
  using enum TensorType;
  return type_named(option_name("embd"), value, {f16, q8_0, q8_0_c, q4_0_128, q4_0_c});
}

bool encode_q8_0_groups(std::span<const float> weights, uint8_t* bytes) {
  const float scale = float_from_bits(largest_bits(weights)) / 127;
  return encode_groups<Q8_0>(
      weights, scale, bytes, [](const float* group, float inverse, uint8_t* codes) {
        for (int i = 0; i < kGroupSize; ++i) {
          // Halves round away from zero.
          const float scaled = group[i] * inverse;
          const int whole = static_cast<int>(scaled);
          codes[i] = whole + static_cast<int>(2 * (scaled - static_cast<float>(whole)));
        }
      });
}

// The first weight of the greatest magnitude gets the code -8, which has no opposite.
bool encode_q4_0_groups(std::span<const float> weights, uint8_t* bytes) {
  const uint32_t largest = largest_bits(weights);
  const float extreme = *std::find_if(weights.begin(), weights.end(),
                                      [&](float x) { return magnitude_bits(x) == largest; });
  return encode_groups<Q4_0>(weights, extreme / -8, bytes,
                             [](const float* group, float inverse, uint8_t* codes) {
                               constexpr int kHalf = kGroupSize / 2;
                               const auto code = [&](int i) {
                                 return std::min(15, static_cast<int>(group[i] * inverse + 8.5f));
                               };
                               for (int i = 0; i < kHalf; ++i)
                                 codes[i] = code(i) | code(kHalf + i) << 4;
                             });
}

void encode_row(TensorType type, std::span<const float> weights, uint8_t* row) {
  using enum TensorType;
  if (has_long_rows(type)) return encode_long_row(type, weights, row);
  const TypeInfo& info = type_info(type);
  const bool eight_bits = type == q8_0 || type == q8_0_c;
  if (type != f16 && !eight_bits && type != q4_0 && info.blocks_per_scale == 1) {
    fail("cannot make ", info.name, " at load");
  }
  if (weights.size() % info.block_weights != 0) {
    fail("expected ", info.name, " rows to be a multiple of ", info.block_weights, " long, found ",
         weights.size());
  }
  if (largest_bits(weights) >= kInfinityBits) fail("a weight is NaN or infinite");
  const auto check = [&](bool fits) {
    if (!fits) fail("a weight is too large for ", info.name);
  };
  if (type == f16) {
    for (size_t i = 0; i < weights.size(); ++i) check(store_f16(weights[i], row + 2 * i));
    return;
  }

  const size_t length =
      std::min(weights.size(), static_cast<size_t>(info.block_weights) * info.blocks_per_scale);
  const size_t stride = row_bytes(type, static_cast<int64_t>(length));
  for (size_t at = 0; at < weights.size(); at += length, row += stride) {
    const auto run = weights.subspan(at, std::min(length, weights.size() - at));
    check(eight_bits ? encode_q8_0_groups(run, row) : encode_q4_0_groups(run, row));
  }
}

}  // namespace isobit
