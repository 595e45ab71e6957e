#pragma once

#include <functional>
#include <map>
#include <optional>

#include "backends/cpu/kernels.h"
#include "backends/cpu/prefetch_tuner.h"
#include "base/thread_pool.h"
#include "graph/batch.h"
#include "graph/input_encoding.h"
#include "os/reserved_memory.h"

namespace isobit::cpu {

// Of runs of `count` things. A few runs a thread even out the finish; `least` keeps a run worth
// handing over.
inline int run_length(const ThreadPool& pool, int count, int least) {
  constexpr int kRunsPerThread = 16;
  return round_up(divide_up(count, kRunsPerThread * pool.size()), least);
}

template <class Work>
void for_each_run(ThreadPool& pool, int count, int least, const Work& work) {
  const int length = run_length(pool, count, least);
  pool.for_each(divide_up(count, length), [&](int item, int thread) {
    work(item * length, std::min(count, (item + 1) * length), thread);
  });
}

// Shares out matmuls among the threads.
class Multiplier {
 public:
  Multiplier(const Graph& graph, const Limits& limits, const Kernels& kernels, ThreadPool& pool);

  struct Job {
    const PackedMatrix& matrix;
    InputEncoding encoding;
    const float* bias;  // may be null
    const float* x;
    int tokens;
    float* out;
  };

  // Neighbouring matmuls often share their input, which is quantized once if `source` stays the
  // same.
  void multiply(const Job& job, int source);
  // Calls make_row(token) for each row of the job's input, and quantizes it for multiply() while it
  // is still in the cache.
  using MakeRow = std::function<void(int token)>;
  void make_input(const Job& job, int source, const MakeRow& make_row);
  void forget_source() { held_.reset(); }

  // With `shared_input`, x has one input for each token, and else one for each chosen expert.
  void multiply_experts(const Job& job, const op::ExpertMatMul& op, const float* routes,
                        bool shared_input);

 private:
  // Some rows of one expert, for some of the tokens that chose it. A pair is a token and one of its
  // choices.
  struct ExpertTask {
    int expert;
    int first_pair;  // in `pairs_`
    int pairs;
    int first_row;
    int rows;
  };

  InputForm form_for(const Job& job, int tokens) const;
  int run_panels(const PackedMatrix& matrix, int tokens, const BandLimits* band) const;
  void multiply_groups(const Job& job);
  void multiply_long(const Job& job);
  // Has multiply(part, prefetch, scratch) do all of the job but its bias.
  template <class Multiply>
  void share_out(const Job& job, const BandLimits* band, const Multiply& multiply);
  // Makes a row of floats a token of the input.
  void quantize_long(const float* x, const LongMethod& method, const LongInput& input, int token,
                     int thread) const;
  // Calls work(prefetch), which does the job.
  template <class Work>
  void with_best_prefetch(const Job& job, const Work& work);
  void plan_experts(const Job& job, const op::ExpertMatMul& op, const float* routes);
  void quantize_shared_rows(const Job& job);
  // For these two, the job's matrix and its output are the task's alone.
  void multiply_expert_groups(const ExpertTask& task, const Job& job, int pairs_per_input,
                              Prefetch prefetch, int thread) const;
  void multiply_expert_long(const ExpertTask& task, const Job& job, int pairs_per_input,
                            Prefetch prefetch, int thread) const;
  void run_expert(const ExpertTask& task, const Job& job, int expert_rows, int pairs_per_input,
                  Prefetch prefetch, int thread) const;

  const Kernels& kernels_;
  ThreadPool& pool_;

  struct Scratch {
    ReservedMemory kernel;
    ReservedMemory row;     // a long row's rotated floats, and then its codes
    ReservedMemory inputs;  // this and the rest are for an expert's task
    ReservedMemory groups;
    ReservedMemory out;
  };
  std::vector<Scratch> scratch_;  // for each thread

  ReservedMemory groups_;
  // What `groups_` holds: a source, how many of its rows, and how.
  std::optional<std::tuple<int, int, InputEncoding, std::optional<InputForm>>> held_;
  // Or it holds the codes of long rows that several experts read, and these are their scales.
  std::vector<float> shared_scales_;

  // By format, rows, columns and tokens.
  std::map<std::tuple<TensorType, int, int, int>, PrefetchTuner> tuners_;

  std::vector<int> pairs_;  // by expert
  std::vector<int> expert_ends_;
  std::vector<ExpertTask> tasks_;
};

}  // namespace isobit::cpu
