// digests ISA [MODEL.gguf...] prints a hash of each op case's results and each model's logits, so
// that two machines can be compared with diff. It needs nothing but the standard library.

#include <iostream>

#include "backends/op_suite/op_case.h"
#include "runtime/test_model.h"

namespace isobit::test {
namespace {

void print(const std::string& name, const std::vector<uint32_t>& words) {
  uint64_t hash = words.size();
  for (const uint32_t word : words) hash = (hash ^ hash >> 32 ^ word) * 0x9e3779b97f4a7c15;
  std::cout << std::hex << hash << ' ' << name << '\n';
}

void print_op_cases(const ScheduleOptions& schedule) {
  using namespace op_suite;
  const auto backend = make_backend(schedule);
  for (const auto for_each_case :
       {for_each_matmul_case, for_each_row_op_case, for_each_expert_case, for_each_recurrent_case,
        for_each_attention_case, for_each_long_sum_case, for_each_long_sum_expert_case}) {
    for_each_case([&](const OpCase& op_case) {
      std::vector<uint32_t> words;
      for (const float x : run_case(*backend, op_case)) {
        // Machines differ in the sign and payload of a NaN.
        words.push_back(bits_of(magnitude_bits(x) > kInfinityBits ? quiet_nan() : x));
      }
      print(op_case.name, words);
    });
  }
}

void print_model(const std::string& name, const TestModel& model, const ScheduleOptions& schedule) {
  print(name + ", int8", model.logits(random_tokens(1, 20), 4, schedule));
  print(name + ", int16",
        model.logits(random_tokens(1, 20), 4, schedule, {ActivationWidth::int16}));
  for (const char* requant : {"r8", "q16"}) {
    print(name + ", " + requant,
          model.logits(random_tokens(1, 20), 4, schedule, {.requant = requant}));
  }
}

}  // namespace
}  // namespace isobit::test

int main(int count, char** arguments) try {
  using namespace isobit::test;
  if (count < 2) throw std::invalid_argument("usage: digests ISA [MODEL.gguf...]");
  const isobit::ScheduleOptions schedule = {.backend = "cpu", .isa = arguments[1]};
  print_op_cases(schedule);
  for (const char* family : kDecoderFamilies) {
    print_model(family, TestModel(ModelShape{.family = family}), schedule);
  }
  for (int i = 2; i < count; ++i) print_model(arguments[i], TestModel(arguments[i]), schedule);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
