#include "backends/cpu/multiplier.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/stopwatch.h"
#include "formats/formats.h"
#include "formats/long_rows.h"

namespace isobit::cpu {
namespace {

// Enough to make unpacking an expert worth it, and few enough for their inputs to stay in cache.
constexpr int kMostTaskPairs = 16 * kTileTokens;

// Fewer are not worth handing to a thread to quantize.
constexpr int kLeastLongRows = 2;

size_t group_bytes(int columns, int tokens) {
  return std::max(sizeof(WideGroup) * (columns / kGroupSize) * tokens,
                  long_input_bytes(columns, tokens));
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
    scratch.kernel = {
        std::max(matmul_scratch_bytes(columns, limits.rows), long_scratch_bytes(columns)),
        "scratch space"};
    scratch.row = {(sizeof(float) + sizeof(int16_t)) * round_up(columns, kLongBlock),
                   "scratch space"};
    scratch.inputs = {sizeof(float) * columns * pairs, "scratch space"};
    scratch.groups = {group_bytes(columns, pairs), "scratch space"};
    scratch.out = {sizeof(float) * expert_rows * pairs, "scratch space"};
  }
}

InputForm Multiplier::form_for(const Job& job, int tokens) const {
  if (job.encoding == InputEncoding::floats) return InputForm::floats;
  if (job.encoding == InputEncoding::int16_groups) return InputForm::wide;
  const bool amx = kernels_.has_amx && tokens >= kLeastAmxTokens;
  InputForm form = InputForm::wide;
  visit_format(job.matrix.type, [&]<class Format>(Format) {
    if constexpr (Format::kQuantized) {
      form = amx && suits_amx<Format>() ? InputForm::amx : int8_form<Format>(kernels_.byte_dot);
    }
  });
  return form;
}

// How many a thread takes at once. With a band, every run reads all the activations, so runs are as
// long as gives each thread an equal number.
int Multiplier::run_panels(const PackedMatrix& matrix, int tokens, const BandLimits* band) const {
  const int panels = divide_up(matrix.rows, kPanelRows);
  if (band != nullptr && tokens > kAmxTokens) {
    return band_panels(*band, matrix.panel_bytes, divide_up(panels, pool_.size()));
  }
  // A run taken from another thread starts its prefetching from cold.
  constexpr size_t kLeastBytes = 64 << 10;
  const auto least = static_cast<int>(divide_up(kLeastBytes, matrix.panel_bytes * tokens));
  return run_length(pool_, panels, round_up(least, kMostBlockPanels));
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

template <class Multiply>
void Multiplier::share_out(const Job& job, const BandLimits* band, const Multiply& multiply) {
  const int rows = job.matrix.rows;
  const int panels = divide_up(rows, kPanelRows);
  const int run = run_panels(job.matrix, job.tokens, band);
  const int part_tokens = band != nullptr && band->tokens > 0 ? band->tokens : job.tokens;
  const int parts = divide_up(job.tokens, part_tokens);
  with_best_prefetch(job, [&](Prefetch prefetch) {
    pool_.for_each(divide_up(panels, run) * parts, [&](int item, int thread) {
      const int panel = item / parts * run;
      const int token = item % parts * part_tokens;
      const MatMulPart part = {panel, std::min(panels, panel + run), token,
                               std::min(job.tokens, token + part_tokens)};
      multiply(part, prefetch, scratch_[thread].kernel.data());
      const int row = panel * kPanelRows;
      for (int at = token; job.bias != nullptr && at < part.last_token; ++at) {
        float* out = job.out + static_cast<size_t>(at) * rows + row;
        kernels_.add(out, job.bias + row, std::min(rows, part.last_panel * kPanelRows) - row, out);
      }
    });
  });
}

void Multiplier::multiply_groups(const Job& job) {
  const PackedMatrix& matrix = job.matrix;
  const InputForm form = form_for(job, job.tokens);
  constexpr BandLimits kAmxRun = {kAmxPanels, size_t{1} << 30};
  share_out(job, form == InputForm::amx ? &kAmxRun : nullptr,
            [&](const MatMulPart& part, Prefetch prefetch, uint8_t* scratch) {
              kernels_.matmul(matrix, part.first_panel, part.last_panel,
                              {form, matrix.columns, job.tokens, job.x, groups_.data(), prefetch},
                              job.out, scratch);
            });
}

void Multiplier::quantize_long(const float* x, const LongMethod& method, const LongInput& input,
                               int token, int thread) const {
  auto* rotated = scratch_[thread].row.data<float>();
  auto* codes = reinterpret_cast<uint8_t*>(rotated + round_up(input.columns, kLongBlock));
  method.place(input, token, codes,
               kernels_.long_sums.quantize(input.type, x, input.columns, rotated, codes));
}

void Multiplier::multiply_long(const Job& job) {
  const PackedMatrix& matrix = job.matrix;
  const LongMethod method = kernels_.long_sums.method_for(matrix.type, job.tokens);
  share_out(job, &method.band, [&](const MatMulPart& part, Prefetch prefetch, uint8_t* scratch) {
    method.multiply(matrix, part,
                    {matrix.type, matrix.columns, job.tokens, groups_.data(), prefetch}, job.out,
                    scratch);
  });
}

void Multiplier::make_input(const Job& job, int source, const MakeRow& make_row) {
  const TensorType type = job.matrix.type;
  const int columns = job.matrix.columns;
  const auto for_each_token = [&](int together, const auto& quantize) {
    for_each_run(pool_, job.tokens, together, [&](int first, int last, int thread) {
      for (int token = first; token < last; ++token) {
        if (make_row) make_row(token);
        quantize(token, thread);
      }
    });
  };
  const auto form = has_long_rows(type) ? std::nullopt : std::optional(form_for(job, job.tokens));
  if (form == InputForm::floats) {
    if (make_row) for_each_token(kTileTokens, [](int /*token*/, int /*thread*/) {});
    return;
  }
  const std::tuple needed(source, job.tokens, job.encoding, form);
  if (std::exchange(held_, needed) == needed && !make_row) return;
  if (form) {
    const MatMulInput input = {*form, columns, job.tokens, job.x, groups_.data()};
    for_each_token(form == InputForm::amx ? kAmxTokens : kTileTokens,
                   [&](int token, int /*thread*/) {
                     kernels_.quantize(input, code_bound(job.encoding), token);
                   });
  } else {
    const LongMethod method = kernels_.long_sums.method_for(type, job.tokens);
    const LongInput input = {type, columns, job.tokens, groups_.data()};
    for_each_token(kLeastLongRows, [&](int token, int thread) {
      quantize_long(job.x + static_cast<size_t>(token) * columns, method, input, token, thread);
    });
  }
}

void Multiplier::multiply(const Job& job, int source) {
  make_input(job, source, nullptr);
  has_long_rows(job.matrix.type) ? multiply_long(job) : multiply_groups(job);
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

// A long row takes long to quantize, so that is not left to each expert that reads it.
void Multiplier::quantize_shared_rows(const Job& job) {
  held_.reset();
  shared_scales_.resize(job.tokens);
  const TensorType type = job.matrix.type;
  const int columns = job.matrix.columns;
  for_each_run(pool_, job.tokens, kLeastLongRows, [&](int first, int last, int thread) {
    for (size_t token = first; token < static_cast<size_t>(last); ++token) {
      shared_scales_[token] = kernels_.long_sums.quantize(
          type, job.x + token * columns, columns, scratch_[thread].row.data<float>(),
          groups_.data() + token * long_code_bytes(type, columns));
    }
  });
}

void Multiplier::multiply_expert_groups(const ExpertTask& task, const Job& job, int pairs_per_input,
                                        Prefetch prefetch, int thread) const {
  const Scratch& scratch = scratch_[thread];
  const size_t columns = job.matrix.columns;
  auto* inputs = scratch.inputs.data<float>();
  const MatMulInput input = {form_for(job, task.pairs),
                             job.matrix.columns,
                             task.pairs,
                             inputs,
                             scratch.groups.data(),
                             prefetch};
  for (int i = 0; i < task.pairs; ++i) {
    const size_t row = pairs_[task.first_pair + i] / pairs_per_input;
    std::copy_n(job.x + row * columns, columns, inputs + i * columns);
    if (input.form != InputForm::floats) kernels_.quantize(input, code_bound(job.encoding), i);
  }
  kernels_.matmul(job.matrix, 0, task.rows / kPanelRows, input, job.out, scratch.kernel.data());
}

void Multiplier::multiply_expert_long(const ExpertTask& task, const Job& job, int pairs_per_input,
                                      Prefetch prefetch, int thread) const {
  const Scratch& scratch = scratch_[thread];
  const PackedMatrix& matrix = job.matrix;
  const LongMethod method = kernels_.long_sums.method_for(matrix.type, task.pairs);
  const LongInput input = {matrix.type, matrix.columns, task.pairs, scratch.groups.data(),
                           prefetch};
  for (int i = 0; i < task.pairs; ++i) {
    const size_t row = pairs_[task.first_pair + i] / pairs_per_input;
    if (pairs_per_input == 1) {
      quantize_long(job.x + row * matrix.columns, method, input, i, thread);
    } else {
      method.place(input, i, groups_.data() + row * long_code_bytes(matrix.type, matrix.columns),
                   shared_scales_[row]);
    }
  }
  method.multiply(matrix, {0, task.rows / kPanelRows, 0, task.pairs}, input, job.out,
                  scratch.kernel.data());
}

void Multiplier::run_expert(const ExpertTask& task, const Job& job, int expert_rows,
                            int pairs_per_input, Prefetch prefetch, int thread) const {
  const int first_row = task.expert * expert_rows + task.first_row;
  PackedMatrix part = job.matrix;
  part.rows = task.rows;
  part.data += first_row / kPanelRows * part.panel_bytes;
  auto* products = scratch_[thread].out.data<float>();
  const Job own = {part, job.encoding, nullptr, job.x, job.tokens, products};
  if (has_long_rows(part.type)) {
    multiply_expert_long(task, own, pairs_per_input, prefetch, thread);
  } else {
    multiply_expert_groups(task, own, pairs_per_input, prefetch, thread);
  }
  const int* pairs = &pairs_[task.first_pair];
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
  const int pairs_per_input = shared_input ? op.chosen : 1;
  if (has_long_rows(job.matrix.type) && pairs_per_input > 1) quantize_shared_rows(job);
  with_best_prefetch(job, [&](Prefetch prefetch) {
    pool_.for_each(static_cast<int>(tasks_.size()), [&](int task, int thread) {
      run_expert(tasks_[task], job, job.matrix.rows / op.experts, pairs_per_input, prefetch,
                 thread);
    });
  });
}

}  // namespace isobit::cpu
