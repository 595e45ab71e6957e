#include "backends/gpu/vulkan/arithmetic_probe.h"

#include <algorithm>
#include <cstring>

#include "base/fail.h"
#include "base/float_mode.h"
#include "numerics/half.h"
#include "numerics/sampling.h"

namespace isobit::gpu::vulkan {
namespace {

#include "backends/gpu/vulkan/shaders/arithmetic_args.h"

constexpr uint32_t kSignBit = 0x80000000;

struct Function {
  enum class Kind {
    integer,
    real,
    normal,   // any result will do if it or an operand is subnormal
    extreme,  // either zero will do
    normal_extreme,
  };

  std::string_view name;
  Kind kind;
  uint32_t blames;
  float (*expected)(float a, float b, float c);
};

template <class First, class Second>
float dot_of_bytes(float a, float b, float c) {
  uint32_t sum = bits_of(c);
  for (int shift = 0; shift < 32; shift += 8)
    sum += static_cast<First>(bits_of(a) >> shift) * static_cast<Second>(bits_of(b) >> shift);
  return float_from_bits(sum);
}

uint64_t joined(float low, float high) { return uint64_t{bits_of(high)} << 32 | bits_of(low); }

float low_word_of_share(float low, float high, float below_one) {
  const float share = float_from_bits(bits_of(1.0f) - (bits_of(below_one) >> 5));
  return float_from_bits(static_cast<uint32_t>(share_of_mass(joined(low, high) >> 12, share)));
}

template <class Integer>
float long_to_float(float low, float high, float shift) {
  const auto whole = static_cast<Integer>(joined(low, high));
  return static_cast<float>(whole >> (bits_of(shift) & 63));
}

#define GIVES(...)                                                                   \
  []([[maybe_unused]] float a, [[maybe_unused]] float b, [[maybe_unused]] float c) { \
    return __VA_ARGS__;                                                              \
  }

using enum Function::Kind;

// In the order of arithmetic.comp.
constexpr Function kFunctions[] = {
    {"a + b", real, kSubnormalSumsBit, GIVES(a + b)},
    {"a * b", real, kSubnormalSumsBit, GIVES((a * b))},
    {"fma", real, kSubnormalFmaBit, GIVES(fused(a, b, c))},
    {"fma of normal numbers", normal, kFusedFmaBit, GIVES(fused(a, b, c))},
    {"a / b", real, 0, GIVES(a / b)},
    {"sqrt", real, 0, GIVES(square_root(a))},
    {"max", extreme, kSubnormalComparisonsBit, GIVES(at_least(a, b))},
    {"min", extreme, kSubnormalComparisonsBit, GIVES(at_most(a, b))},
    {"max of normal numbers", normal_extreme, 0, GIVES(at_least(a, b))},
    {"a > b", integer, kSubnormalComparisonsBit, GIVES(float_from_bits(a > b ? 1 : 0))},
    {"ceil", real, 0, GIVES(ceiling(a))},
    {"int to float", real, 0, GIVES(static_cast<float>(static_cast<int32_t>(bits_of(a))))},
    {"unsigned to float", real, 0, GIVES(static_cast<float>(bits_of(a)))},
    {"low f16 to f32", real, kSubnormalHalvesBit, GIVES(f16_to_f32(bits_of(a) & 0xffff))},
    {"high f16 to f32", real, kSubnormalHalvesBit, GIVES(f16_to_f32(bits_of(a) >> 16))},
    {"signed dot", integer, kByteDotsBit, dot_of_bytes<int8_t, int8_t>},
    {"mixed dot", integer, kByteDotsBit, dot_of_bytes<int8_t, uint8_t>},
    {"unsigned dot", integer, kByteDotsBit, dot_of_bytes<uint8_t, uint8_t>},
    {"a + 0", normal, kAddsZeroBit, GIVES(a + 0.0f)},
    {"fma with 0", normal, kFusedFmaBit, GIVES(fused(a, b, 0.0f))},
    {"rounding by a sum", real, 0, GIVES((a + kRounder) - kRounder)},
    {"a * c + b", real, 0, GIVES((a * c) + b)},
    {"the order of subgroups", integer, 0, GIVES(float_from_bits(1))},
    // Only if thorough.
    {"four sums", real, 0, GIVES(a + b)},
    {"four differences", real, 0, GIVES(a - b)},
    {"four products", real, 0, GIVES((a * b))},
    {"four fmas", real, 0, GIVES(fused(a, b, c))},
    {"four fmas of normal numbers", normal, 0, GIVES(fused(a, b, c))},
    {"four quotients", real, 0, GIVES(a / b)},
    {"uint64 to float", real, 0, long_to_float<uint64_t>},
    {"int64 to float", real, 0, long_to_float<int64_t>},
    {"exp2", real, 0, GIVES(power_of_two(at_most(a, 126.0f)))},
    {"ln", real, 0,
     GIVES(natural_log(float_from_bits(bits_of(FLT_MIN) + bits_of(a) % 0x7f000000)))},
    {"noise", real, 0, GIVES(gumbel_noise(joined(a, b), bits_of(c) >> 8))},
    {"a share of a mass", integer, 0, low_word_of_share},
};
constexpr size_t kProbedFunctions = std::size(kFunctions) - 12;

#undef GIVES

bool is_nan(float x) { return magnitude_bits(x) > kInfinityBits; }

// The least normal number may have been rounded up from a subnormal one.
bool may_be_flushed(float x) { return x != 0 && magnitude_bits(x) <= bits_of(FLT_MIN); }

bool is_right(const Function& function, const ArithmeticCase& operands, float actual) {
  const auto [a, b, c] = operands;
  const float expected = function.expected(a, b, c);
  if (bits_of(actual) == bits_of(expected)) return true;
  const Function::Kind kind = function.kind;
  if (kind == integer) return false;
  if ((kind == normal || kind == normal_extreme) &&
      (may_be_flushed(expected) || std::ranges::any_of(operands, may_be_flushed)))
    return true;
  // A bound is never NaN.
  if (kind == extreme || kind == normal_extreme) return actual == expected || is_nan(b);
  return is_nan(actual) && is_nan(expected);
}

ArithmeticCase seeded_case(uint64_t index) {
  uint64_t draws = index << 8;
  const auto word = [&] { return static_cast<uint32_t>(mix64(++draws)); };
  // Short mantissas make ties.
  const auto near = [&](int exponent, int spread, int mantissa_bits = 23) {
    const int biased = std::clamp(exponent + 127 + static_cast<int>(word() % spread), 0, 254);
    return float_from_bits((word() & (kSignBit | (0x7fffff & ~(0x7fffff >> mantissa_bits)))) |
                           biased << 23);
  };
  const auto nudged = [&](float x) { return float_from_bits(bits_of(x) + word() % 5 - 2); };
  const auto subnormal = [&] {
    return float_from_bits((word() & kSignBit) | word() >> 9 >> word() % 23);
  };
  const float x = near(-20, 40);
  const float y = near(-20, 40);
  const float tiny = near(-70, 20);
  const float other_tiny = near(-70, 20);
  switch (index % 11) {
    case 0:
      return {float_from_bits(word()), float_from_bits(word()), float_from_bits(word())};
    case 1:
      return {x, y, near(-50, 100)};
    case 2:
      return {x, y, nudged(-x * y)};
    case 3:
      return {tiny, other_tiny, nudged(-tiny * other_tiny)};
    case 4:
      return {near(-80, 20, 12), near(-80, 20, 12), subnormal()};
    case 5:
      return {near(-4, 8, 12), near(-4, 8, 12), word() % 2 == 0 ? subnormal() : tiny};
    case 6:
      return {subnormal(), near(-30, 160), near(-130, 60)};
    case 7:
      return {near(-130, 34), near(-130, 34), x};
    case 8:
      return {near(50, 78), word() % 2 == 0 ? near(50, 78) : subnormal(), near(120, 8)};
    // A root and a quotient near the middle between two floats.
    case 9:
      return {nudged(fused(x, float_from_bits(bits_of(x) + 1), 0.0f)), nudged(-x * x), y};
    default:
      return {fused(x, y, (float_from_bits(bits_of(x) + 1) - x) * 0.5f * y), y, x};
  }
}

}  // namespace

std::vector<ArithmeticCase> arithmetic_cases(int count) {
  const StandardFloatMode float_mode;
  std::vector<float> edges;
  for (const float size :
       {0.0f, 0x1p-149f, 0x1.8p-148f, 0x1.fffffcp-127f, FLT_MIN, 0x1.000002p-126f, 0x1p-100f,
        0x1p-75f, 0.5f, 0x1.fffffep-1f, 1.0f, 0x1.000002p0f, 3.0f, 0x1p23f, 0x1p127f, FLT_MAX,
        infinity(), quiet_nan()})
    edges.insert(edges.end(), {size, -size});
  // The first pairs meet every edge as their third, and a long list has every triple.
  const size_t kinds = edges.size();
  const size_t triples = std::min<size_t>(kinds * kinds * kinds, count / 2);
  std::vector<ArithmeticCase> cases;
  for (size_t i = 0; i < triples; ++i) {
    const size_t first = i % kinds;
    const size_t second = i / kinds % kinds;
    cases.push_back(
        {edges[first], edges[second], edges[(i / kinds / kinds + first + 5 * second) % kinds]});
  }
  while (std::ssize(cases) < count) {
    // Nothing depends on what a device makes of a signalling NaN.
    for (float& x : cases.emplace_back(seeded_case(cases.size())))
      x = is_nan(x) ? float_from_bits(bits_of(x) | bits_of(quiet_nan())) : x;
  }
  return cases;
}

ArithmeticFaults check_arithmetic(const RunOnce& run, uint32_t bits,
                                  std::span<const ArithmeticCase> cases, bool thorough) {
  const auto functions =
      std::span(kFunctions).first(thorough ? std::size(kFunctions) : kProbedFunctions);
  const int count = static_cast<int>(cases.size());
  std::vector<float> data((3 + functions.size()) * count);
  std::memcpy(data.data(), cases.data(), cases.size_bytes());
  run(std::as_writable_bytes(std::span(data)), [&](Recorder& recorder, Address operands) {
    Address results = operands;
    results.value += cases.size_bytes();
    recorder.dispatch({.shader = "arithmetic",
                       .constants = {bits, thorough},
                       .groups = {count / kArithmeticThreads}},
                      ArithmeticArgs{operands, results, count});
  });

  const StandardFloatMode float_mode;
  ArithmeticFaults faults;
  const float* results = data.data() + 3 * cases.size();
  for (const Function& function : functions) {
    for (int i = 0; i < count; ++i) {
      if (is_right(function, cases[i], results[i])) continue;
      const auto [a, b, c] = cases[i];
      faults.blamed |= function.blames;
      faults.text += concat(faults.text.empty() ? "" : "; ", function.name, " gives ",
                            std::hexfloat, results[i], " for ", a, ", ", b, ", ", c);
      break;
    }
    results += count;
  }
  return faults;
}

// Each round drops what its faults blame. If they blame nothing new, all is left to software.
std::vector<uint32_t> probe_arithmetic(const Device& device, const RunOnce& run) {
  const std::vector<ArithmeticCase> cases = arithmetic_cases(4096);
  for (uint32_t bits = kAllArithmeticBits;;) {
    const ArithmeticFaults faults = check_arithmetic(run, bits, cases, false);
    if (faults.text.empty()) return {bits};
    if (bits == 0) fail(device.name, " cannot be made to compute exactly: ", faults.text);
    bits = (bits & faults.blamed) != 0 ? bits & ~faults.blamed : 0;
  }
}

}  // namespace isobit::gpu::vulkan
