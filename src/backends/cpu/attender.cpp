#include "backends/cpu/attender.h"

#include <algorithm>

namespace isobit::cpu {

Attender::Attender(const Kernels& kernels, ThreadPool& pool)
    : kernels_(kernels),
      pool_(pool),
      scratch_(AttendTask::kScratchBytes * pool.size(), "scratch space") {}

void Attender::attend(const std::vector<AttendTask>& tasks) {
  // With fewer, threads would idle or finish far apart.
  constexpr int kEnoughTasksPerThread = 4;
  const int count = static_cast<int>(tasks.size());
  const auto has_spans = [](const AttendTask& task) {
    return task.end_span() - task.first_span() > 1;
  };
  if (pool_.size() > 1 && count < kEnoughTasksPerThread * pool_.size() &&
      std::ranges::any_of(tasks, has_spans)) {
    attend_by_spans(tasks);
    return;
  }
  pool_.for_each(
      count, [&](int task, int thread) { kernels_.attend(tasks[task], nullptr, scratch(thread)); });
}

void Attender::attend_by_spans(const std::vector<AttendTask>& tasks) {
  spans_.clear();
  first_results_.clear();
  size_t floats = 0;
  for (const AttendTask& task : tasks) {
    first_results_.push_back(floats);
    for (int span = task.first_span(); span < task.end_span(); ++span) {
      spans_.push_back({&task, span, floats});
      floats += task.span_floats();
    }
  }
  span_results_.resize(std::max(span_results_.size(), floats));
  pool_.for_each(static_cast<int>(spans_.size()), [&](int item, int thread) {
    const SpanWork& work = spans_[item];
    kernels_.attend_span(*work.task, work.span, &span_results_[work.result], scratch(thread));
  });
  pool_.for_each(static_cast<int>(tasks.size()), [&](int task, int thread) {
    kernels_.attend(tasks[task], &span_results_[first_results_[task]], scratch(thread));
  });
}

}  // namespace isobit::cpu
