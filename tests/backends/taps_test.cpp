// Taps must be the values of a plain pass in which every row wants every output.

#include <algorithm>

#include "backends/host_backends.h"
#include "backends/op_suite/op_case.h"
#include "backends/providers/registry.h"
#include "support/gpu.h"
#include "support/testing.h"

namespace isobit::test {
namespace {

using namespace op_suite;

constexpr int kRows = 40;
constexpr int kWidth = 64;

// The outputs are logits, the stream after each of two layers, and a product that shares its input
// with the logits.
OpCase two_layers(bool as_taps) {
  OpCase c("taps");
  set_steps(c, {kRows});
  GraphBuilder& g = c.builder;
  const auto times = [&](Value x) {
    constexpr TensorType kType = TensorType::q8_0;
    return g.matmul(
        c.add_weight(kType, kWidth, kWidth, random_weights(c.random, kType, kWidth, kWidth)), x);
  };
  Value x = c.add_input(kWidth, random_floats(c.random, kRows * kWidth));
  std::vector<Value> taps;
  for (int layer = 0; layer < 2; ++layer) {
    const int cache = g.store_kv(times(x), x, kWidth);
    x = taps.emplace_back(g.add(x, g.attend(times(x), cache, 0.125f)));
  }
  taps.push_back(times(x));
  const Value logits = g.activate(Activation::soft_cap, times(x), {}, 30);
  c.graph = as_taps ? g.finish(logits, taps) : g.finish({logits, taps[0], taps[1], taps[2]});
  return c;
}

void expect_plain_values(const Backend& backend) {
  const std::vector<float> plain = run_case(*make_reference_backend(), two_layers(false));
  const OpCase c = two_layers(true);
  const int outputs = static_cast<int>(c.graph.outputs.size());
  const auto program = backend.load(c.graph, {}, {kRows, 3, 1, kRows, 0, kRows});
  const SequenceId sequence = program->sequences().open();
  for (const std::vector<int>& with_logits : {std::vector<int>{}, {39}, {7, 8, 30}}) {
    Batch batch = {.wanted = with_logits, .inputs = {c.inputs[0]}};
    for (int row = 0; row < kRows; ++row) {
      batch.rows.push_back({0, row, sequence});
      if (std::ranges::count(with_logits, row) == 0) batch.wanted.push_back(row);
    }
    batch.taps_only = kRows - static_cast<int>(with_logits.size());
    program->sequences().commit(sequence, 0);
    program->run(batch);
    for (int row = 0; row < kRows; ++row) {
      for (int output = row < std::ssize(with_logits) ? 0 : 1; output < outputs; ++output) {
        const float* expected = &plain[(batch.wanted[row] * outputs + output) * kWidth];
        const std::span<const float> actual = program->output(output, row);
        ASSERT_EQ(first_difference({expected, expected + kWidth}, {actual.begin(), actual.end()}),
                  "")
            << backend.device() << ", output " << output << ", row " << batch.wanted[row];
      }
    }
  }
}

TEST(Taps, GiveSeveralLayersOfAllRows) {
  for (const auto& backend : host_backends()) expect_plain_values(*backend);
}

TEST(Taps, GiveSeveralLayersOfAllRowsOnTheGpu) {
  SKIP_WITHOUT_GPU();
  expect_plain_values(*make_backend({.backend = gpu_backend()}));
}

}  // namespace
}  // namespace isobit::test
