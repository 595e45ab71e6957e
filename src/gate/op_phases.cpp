// The phases that run small graphs on the backend, with no model.

#include <algorithm>
#include <cmath>
#include <exception>
#include <iomanip>
#include <numeric>

#include "backends/op_suite/op_case.h"
#include "backends/providers/registry.h"
#include "backends/reference/reference_backend.h"
#include "base/fail.h"
#include "base/thread_pool.h"
#include "gate/phases.h"

namespace isobit::gate {
namespace {

using namespace op_suite;

// The short form takes one case in this many. It shares no factor with the cases' own periods.
constexpr int kShortFormStride = 13;

struct SolvedCase {
  OpCase op_case;
  std::vector<float> expected;
  std::exception_ptr error;
};

// Overflows and subnormals have a defined result only on an exact backend.
void make_ordinary(OpCase& op_case) {
  Random& random = op_case.random;
  for (std::vector<float>& input : op_case.inputs) input = random_floats(random, input.size());
  for (Weight& weight : op_case.graph.weights) {
    std::vector<uint8_t> bytes = random_weights(random, weight.type, weight.rows, weight.columns);
    weight = op_case.add_weight(weight.type, weight.rows, weight.columns, std::move(bytes));
  }
}

std::deque<SolvedCase> gather_cases(const Subject& subject) {
  std::deque<SolvedCase> cases;
  std::map<std::string, int> uses;
  int index = 0;
  const auto take = [&](OpCase&& op_case) {
    if (const int use = ++uses[op_case.name]; use > 1) op_case.name += concat(" (", use, ")");
    if (subject.options.short_form && index++ % kShortFormStride != 0) return;
    if (!subject.device.exact) make_ordinary(op_case);
    cases.push_back({std::move(op_case)});
  };
  // Only a GPU has other kernels for these, and they take longer than all the others.
  const std::string& backend = subject.device.backend;
  if (!subject.options.short_form &&
      (backend == "cuda" || backend == "hip" || backend == "vulkan")) {
    for_each_tall_matmul_case(take);
    for_each_tall_long_sum_case(take);
  }
  for (const auto for_each : {for_each_attention_case, for_each_row_op_case, for_each_matmul_case,
                              for_each_expert_case, for_each_recurrent_case}) {
    for_each(take);
  }
  // A backend that is not exact computes with other formats in their place.
  if (subject.device.exact) {
    for_each_long_sum_case(take);
    for_each_long_sum_expert_case(take);
  }
  return cases;
}

// Of the whole vector, relative to its length. What a half cannot hold is left out.
template <class Number>
std::string require_error_within(double limit, const std::vector<Number>& expected,
                                 const std::vector<float>& actual) {
  constexpr double kLargest = 1e4;
  if (actual.size() != expected.size()) fail(actual.size(), " values, not ", expected.size());
  double squared_error = 0;
  double squared_size = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    const double value = expected[i];
    if (std::isnan(value) || std::abs(value) > kLargest) continue;
    squared_error += (actual[i] - value) * (actual[i] - value);
    squared_size += value * value;
  }
  const double error = squared_error == 0 ? 0 : std::sqrt(squared_error / squared_size);
  std::string measured = concat("relative error ", std::setprecision(2), error);
  if (std::isnan(error) || error > limit) fail(measured, ", over ", limit);
  return measured;
}

// An inexact backend may run only some ops. Returns why it refuses this graph, or nothing.
std::string refusal_of(const Backend& backend, const OpCase& op_case) {
  if (backend.exact()) return "";
  try {
    backend.load(op_case.graph, op_case.function, limits_of(op_case));
    return "";
  } catch (const DeviceError&) {
    throw;
  } catch (const Error& error) {
    return error.what();
  }
}

void check_op(const Checks& checks, const Backend& backend, const SolvedCase& solved) {
  const OpCase& op_case = solved.op_case;
  if (const std::string refusal = refusal_of(backend, op_case); !refusal.empty()) {
    return checks.skip(op_case.name, refusal);
  }
  checks.check(op_case.name, [&] {
    const std::vector<float> actual = run_case(backend, op_case);
    if (!backend.exact()) {
      return require_error_within(checks.subject().options.tolerances.op_error, solved.expected,
                                  actual);
    }
    std::string difference = first_difference(solved.expected, actual);
    if (!difference.empty()) fail(difference);
    return difference;
  });
}

struct Heads {
  int queries;
  int keys;
  int size;
};

// A prefill in chunks that gives its last row, then one row of decode.
OpCase attention_case(const Heads& heads, int keys, const FunctionOptions& function) {
  constexpr int kChunk = 512;
  OpCase c(concat(keys, " keys, ", heads.queries, "/", heads.keys, " heads of ", heads.size), keys);
  c.function = function;
  for (int done = 0; done < keys - 1; done += kChunk) {
    c.steps.push_back({{0, std::min(kChunk, keys - 1 - done), kChunk}});
  }
  c.steps.push_back({{0, 1}});
  const auto input = [&](int count) {
    const int width = count * heads.size;
    return c.add_input(width, random_floats(c.random, static_cast<size_t>(keys) * width, 2));
  };
  const Value key_rows = input(heads.keys);
  const int cache = c.builder.store_kv(key_rows, input(heads.keys), heads.size);
  const float scale = 1 / std::sqrt(static_cast<float>(heads.size));
  c.graph = c.builder.finish({c.builder.attend(input(heads.queries), cache, scale)});
  return c;
}

std::vector<double> attend_in_f64(const OpCase& c, const Heads& heads, int position) {
  const int size = heads.size;
  std::vector<double> out(static_cast<size_t>(heads.queries) * size);
  for (int head = 0; head < heads.queries; ++head) {
    const float* query = &c.inputs[2][(position * heads.queries + head) * size];
    const std::span<double> sums(&out[head * size], size);
    double total = 0;
    for (int key = 0; key <= position; ++key) {
      const int at = (key * heads.keys + head / (heads.queries / heads.keys)) * size;
      const double dot = std::inner_product(query, query + size, &c.inputs[0][at], 0.0,
                                            std::plus<>(), std::multiplies<double>());
      const double weight = std::exp(dot / std::sqrt(size));
      total += weight;
      for (int i = 0; i < size; ++i) sums[i] += weight * c.inputs[1][at + i];
    }
    for (double& sum : sums) sum /= total;
  }
  return out;
}

void check_against_f64(const Checks& checks, const Backend& backend, const Heads& heads, int keys) {
  const ModelOptions& options = checks.subject().options;
  const FunctionOptions& function = options.engine.function;
  const bool is_narrow = function.keys == KvWidth::int8 || function.values == KvWidth::int8;
  const double limit = !backend.exact() ? options.tolerances.op_error : is_narrow ? 2e-2 : 1e-3;
  const OpCase op_case = attention_case(heads, keys, function);
  if (const std::string refusal = refusal_of(backend, op_case); !refusal.empty()) {
    return checks.skip(op_case.name, refusal);
  }
  std::vector<double> expected;
  int length = 0;
  for (const std::vector<Run>& step : op_case.steps) {
    const std::vector<double> row = attend_in_f64(op_case, heads, (length += step[0].count) - 1);
    expected.insert(expected.end(), row.begin(), row.end());
  }
  // Early rows average fewer values, so they are longer, and would hide a fault in late ones.
  checks.check(op_case.name, [&] {
    const std::vector<float> actual = run_case(backend, op_case);
    const size_t width = expected.size() / op_case.steps.size();
    std::string measured;
    for (size_t at = 0; at < expected.size(); at += width) {
      measured = require_error_within(limit, std::vector(&expected[at], &expected[at] + width),
                                      {&actual[at], &actual[at] + width});
    }
    return measured;
  });
}

}  // namespace

PhaseWork prepare_ops(const Subject& subject) {
  const auto cases = std::make_shared<std::deque<SolvedCase>>(gather_cases(subject));
  ThreadPool(subject.threads()).for_each(static_cast<int>(cases->size()), [&](int index, int) {
    SolvedCase& solved = (*cases)[index];
    try {
      solved.expected = run_case(*make_reference_backend(), solved.op_case);
    } catch (...) {
      solved.error = std::current_exception();
    }
  });
  return [cases](const Checks& checks) {
    const auto backend = make_backend(checks.subject().options.engine.schedule);
    for (const SolvedCase& solved : *cases) {
      if (solved.error) std::rethrow_exception(solved.error);
      check_op(checks, *backend, solved);
    }
  };
}

void check_attention(const Checks& checks) {
  const ModelOptions& options = checks.subject().options;
  const auto backend = make_backend(options.engine.schedule);
  for (const Heads& heads : {Heads{9, 3, 64}, {8, 2, 128}, {2, 1, 256}}) {
    for (const int keys : {130, 1031, 2048, 4103}) {
      if (!options.short_form || keys == 1031) check_against_f64(checks, *backend, heads, keys);
    }
  }
}

}  // namespace isobit::gate
