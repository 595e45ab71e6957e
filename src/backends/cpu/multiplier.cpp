#include "backends/cpu/multiplier.h"

#include <algorithm>
#include <numeric>

#include "base/fail.h"
#include "base/stopwatch.h"
#include "formats/formats.h"

namespace isobit::cpu {
namespace {

// Enough to make unpacking an expert worth it, and few enough for their inputs to stay in cache.
constexpr int kMostTaskPairs = 16 * kTileTokens;

size_t group_bytes(int columns, int tokens) {
  return sizeof(WideGroup) * (columns / kGroupSize) * tokens;
}

}  // namespace

Multiplier::Multiplier(const Graph& graph, const Limits& limits, const Kernels& kernels,
                       ThreadPool& pool)
    : kernels_(kernels), pool_(pool) {
  int columns = 0;
  for (const Weight& weight : graph.weights) columns = std::max(columns, weight.columns);
  int expert_rows = 0;
  for (const Node& node : graph.nodes) {
    const auto* op = std::get_if<op::ExpertMatMul>(&node.op);
    if (op != nullptr) expert_rows = std::max(expert_rows, node.width / op->chosen);
  }
  const int pairs = expert_rows > 0 ? kMostTaskPairs : 0;
  groups_ = {group_bytes(columns, limits.rows), "activations"};
  scratch_.resize(pool.size());
  for (Scratch& scratch : scratch_) {
    scratch.kernel = {matmul_scratch_bytes(columns, limits.rows), "scratch space"};
    scratch.inputs = {sizeof(float) * columns * pairs, "scratch space"};
    scratch.groups = {group_bytes(columns, pairs), "scratch space"};
    scratch.out = {sizeof(float) * expert_rows * pairs, "scratch space"};
  }
}

InputForm Multiplier::form_for(const Job& job, int tokens) const {
  switch (job.encoding) {
    case InputEncoding::floats:
      return InputForm::floats;
    case InputEncoding::int16_groups:
      return InputForm::wide;
    case InputEncoding::r8_row:
    case InputEncoding::q16_row:
      fail("the cpu backend has no long sums");
    case InputEncoding::int8_groups:
      break;
  }
  const bool amx = kernels_.has_amx && tokens >= kLeastAmxTokens;
  InputForm form = InputForm::wide;
  visit_format(job.matrix.type, [&]<class Format>(Format) {
    if constexpr (Format::kQuantized) {
      form = amx && suits_amx<Format>() ? InputForm::amx : int8_form<Format>(kernels_.byte_dot);
    }
  });
  return form;
}

// The shortest run that is worth handing to a thread.
int Multiplier::least_panels(const PackedMatrix& matrix, const MatMulInput& input) const {
  if (input.form == InputForm::amx && input.tokens > kAmxTokens) {
    // Every run reads all the activations, so runs are as long as gives each thread an equal
    // number.
    const int share = divide_up(divide_up(matrix.rows, kPanelRows), pool_.size());
    return divide_up(share, divide_up(share, kAmxPanels));
  }
  // A run taken from another thread starts its prefetching from cold.
  constexpr size_t kLeastBytes = 64 << 10;
  return round_up(static_cast<int>(divide_up(kLeastBytes, matrix.panel_bytes * input.tokens)),
                  kMostBlockPanels);
}

template <class Work>
void Multiplier::with_best_prefetch(const Job& job, const Work& work) {
  // With more, arithmetic takes the time, and a size seldom comes again.
  constexpr int kMostTunedTokens = 16;
  if (job.tokens > kMostTunedTokens || job.encoding == InputEncoding::floats) {
    work(Prefetch::far);
    return;
  }
  PrefetchTuner& tuner =
      tuners_[{job.matrix.type, job.matrix.rows, job.matrix.columns, job.tokens}];
  const Stopwatch clock;
  work(tuner.choose());
  tuner.record(clock.seconds());
}

void Multiplier::multiply(const Job& job, int source) {
  const PackedMatrix& matrix = job.matrix;
  MatMulInput input = {form_for(job, job.tokens), matrix.columns, job.tokens, job.x,
                       groups_.data()};
  const std::tuple needed(source, job.tokens, job.encoding, input.form);
  if (input.form != InputForm::floats && held_ != needed) {
    const float bound = code_bound(job.encoding);
    const int together = input.form == InputForm::amx ? kAmxTokens : kTileTokens;
    for_each_run(pool_, job.tokens, together, [&](int first, int last, int /*thread*/) {
      for (int token = first; token < last; ++token) kernels_.quantize(input, bound, token);
    });
    held_ = needed;
  }
  const int panels = divide_up(matrix.rows, kPanelRows);
  const auto multiply_panels = [&](int first, int last, int thread) {
    kernels_.matmul(matrix, first, last, input, job.out, scratch_[thread].kernel.data());
    const int row = first * kPanelRows;
    for (size_t token = 0; job.bias != nullptr && token < static_cast<size_t>(job.tokens);
         ++token) {
      float* out = job.out + token * matrix.rows + row;
      kernels_.add(out, job.bias + row, std::min(matrix.rows, last * kPanelRows) - row, out);
    }
  };
  with_best_prefetch(job, [&](Prefetch prefetch) {
    input.prefetch = prefetch;
    for_each_run(pool_, panels, least_panels(matrix, input), multiply_panels);
  });
}

void Multiplier::plan_experts(const Job& job, const op::ExpertMatMul& op, const float* routes) {
  const int pairs = job.tokens * op.chosen;
  const auto expert_of = [&](int pair) {
    return static_cast<int>(routes[pair / op.chosen * 2 * op.chosen + pair % op.chosen]);
  };
  expert_ends_.assign(op.experts, 0);
  for (int pair = 0; pair < pairs; ++pair) ++expert_ends_[expert_of(pair)];
  std::exclusive_scan(expert_ends_.begin(), expert_ends_.end(), expert_ends_.begin(), 0);
  pairs_.resize(pairs);
  for (int pair = 0; pair < pairs; ++pair) pairs_[expert_ends_[expert_of(pair)]++] = pair;

  constexpr int kTasksPerThread = 4;
  const int rows = job.matrix.rows / op.experts;
  tasks_.clear();
  for (int expert = 0, first = 0; expert < op.experts; ++expert) {
    while (first < expert_ends_[expert]) {
      const int count = std::min(kMostTaskPairs, expert_ends_[expert] - first);
      const int parts = divide_up(kTasksPerThread * pool_.size() * count, pairs);
      const int length = round_up(divide_up(rows, parts), kMostBlockPanels * kPanelRows);
      for (int row = 0; row < rows; row += length) {
        tasks_.push_back({expert, first, count, row, std::min(length, rows - row)});
      }
      first += count;
    }
  }
}

void Multiplier::run_expert(const ExpertTask& task, const Job& job, int expert_rows,
                            int pairs_per_input, Prefetch prefetch, int thread) const {
  const Scratch& scratch = scratch_[thread];
  const size_t columns = job.matrix.columns;
  const int* pairs = &pairs_[task.first_pair];
  auto* inputs = scratch.inputs.data<float>();
  const MatMulInput input = {form_for(job, task.pairs),
                             job.matrix.columns,
                             task.pairs,
                             inputs,
                             scratch.groups.data(),
                             prefetch};
  for (int i = 0; i < task.pairs; ++i) {
    std::copy_n(job.x + pairs[i] / pairs_per_input * columns, columns, inputs + i * columns);
    if (input.form != InputForm::floats) kernels_.quantize(input, code_bound(job.encoding), i);
  }

  const int first_row = task.expert * expert_rows + task.first_row;
  PackedMatrix part = job.matrix;
  part.rows = task.rows;
  part.data += first_row / kPanelRows * part.panel_bytes;
  auto* products = scratch.out.data<float>();
  kernels_.matmul(part, 0, task.rows / kPanelRows, input, products, scratch.kernel.data());
  for (int i = 0; i < task.pairs; ++i, products += task.rows) {
    float* out = job.out + static_cast<size_t>(pairs[i]) * expert_rows + task.first_row;
    if (job.bias != nullptr) {
      kernels_.add(products, job.bias + first_row, task.rows, out);
    } else {
      std::copy_n(products, task.rows, out);
    }
  }
}

void Multiplier::multiply_experts(const Job& job, const op::ExpertMatMul& op, const float* routes,
                                  bool shared_input) {
  plan_experts(job, op, routes);
  with_best_prefetch(job, [&](Prefetch prefetch) {
    pool_.for_each(static_cast<int>(tasks_.size()), [&](int task, int thread) {
      run_expert(tasks_[task], job, job.matrix.rows / op.experts, shared_input ? op.chosen : 1,
                 prefetch, thread);
    });
  });
}

}  // namespace isobit::cpu
