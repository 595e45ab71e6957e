#include "backends/placement/fitting.h"

#include <algorithm>

#include "backends/placement/host_experts.h"
#include "backends/placement/split.h"
#include "base/fail.h"
#include "base/front_end.h"

namespace isobit {
namespace {

// Layers leave the device sooner than the context shrinks below this.
constexpr int kLeastFittedContext = 4096;
// Of the host's memory, for buffers and requests.
constexpr uint64_t kMostKeptBack = uint64_t{1} << 30;
// Borrowing experts takes as long for any number of rows, and with this many a desktop card
// computes for about as long as its link copies.
constexpr int kLargeChunk = 2048;
// With fewer, the host is always faster.
constexpr int kLeastChunkForBorrowing = 64;
// Rows of logits may take this share of what the weights do, or these bytes when texts are scored.
constexpr uint64_t kWeightsPerLogitByte = 20;
constexpr uint64_t kScoringBytes = uint64_t{256} << 20;

using BytesNeeded = std::function<uint64_t(const Limits&)>;

uint64_t weight_bytes(const Graph& graph) {
  uint64_t bytes = 0;
  for (const Weight& weight : graph.weights)
    bytes += weight.rows * row_bytes(weight.type, weight.columns);
  return bytes;
}

Limits with_length(Limits limits, int context) {
  limits.context = context;
  limits.kv_tokens = std::max(limits.kv_tokens, context);
  return limits;
}

// The largest value from `lowest` to `highest` that fits, or else `lowest`.
int largest_that_fits(int lowest, int highest, const std::function<bool(int)>& fits) {
  if (fits(highest)) return highest;
  while (lowest < highest) {
    const int middle = highest - (highest - lowest) / 2;
    if (fits(middle)) {
      lowest = middle;
    } else {
      highest = middle - 1;
    }
  }
  return lowest;
}

// The least that the options allow: one sequence, if each has a state of its own, and a short
// context.
Limits least_limits(const Graph& graph, const ScheduleOptions& schedule, Limits wanted) {
  if (graph.forgets()) wanted.sequences = 1;
  wanted.kv_tokens = schedule.kv_tokens;
  return with_length(wanted, schedule.context == 0 ? std::min(wanted.context, kLeastFittedContext)
                                                   : wanted.context);
}

// From `least` towards `wanted`, with room for one context of keys and values. The sequences leave
// half of the spare memory to the context, if that can use it.
Limits grow_limits(Limits least, const Limits& wanted, uint64_t available,
                   const BytesNeeded& needed) {
  const uint64_t base = needed(least);
  if (base > available) return least;
  const uint64_t for_context =
      std::min((available - base) / 2, needed(with_length(least, wanted.context)) - base);
  least.sequences = largest_that_fits(least.sequences, wanted.sequences, [&](int sequences) {
    Limits tried = least;
    tried.sequences = sequences;
    return needed(tried) <= available - for_context;
  });
  return with_length(least, largest_that_fits(least.context, wanted.context, [&](int context) {
                       return needed(with_length(least, context)) <= available;
                     }));
}

Limits grow_kv_tokens(Limits limits, int wanted, uint64_t allowed, const BytesNeeded& needed) {
  limits.kv_tokens =
      largest_that_fits(limits.kv_tokens, std::max(limits.kv_tokens, wanted), [&](int tokens) {
        Limits tried = limits;
        tried.kv_tokens = tokens;
        return needed(tried) <= allowed;
      });
  return limits;
}

// Doubles one of the limits for as long as that fits and is at most `most`.
Limits doubled(Limits limits, int Limits::*count, int64_t most, uint64_t allowed,
               const BytesNeeded& needed) {
  for (Limits tried = limits; (tried.*count *= 2) <= most && needed(tried) <= allowed;)
    limits = tried;
  return limits;
}

// More rows of logits in a step score forced tokens faster.
int64_t most_logit_rows(const Graph& part, const ScheduleOptions& schedule, int rows) {
  const uint64_t bytes = std::max(weight_bytes(part) / kWeightsPerLogitByte,
                                  schedule.scores_texts ? kScoringBytes : 0);
  const int64_t fit = bytes / (sizeof(float) * part.nodes[part.outputs[0]].width);
  return std::min<int64_t>(rows, fit);
}

Graph device_part(const Graph& graph, int layers, const ScheduleOptions& schedule,
                  std::optional<HostExperts::Loan> loan = std::nullopt) {
  const int cut = graph.layer_count() - layers;
  const Graph part = cut == 0 ? graph : split_layers(graph, {&cut, 1}).back().graph;
  return schedule.cpu_moe ? HostExperts(part, loan).rest() : part;
}

// The most of the last layers that `fits`, or else the fewest that can be parted from the rest.
int most_layers(const Graph& graph, const std::function<bool(int layers)>& fits) {
  const int all = graph.layer_count();
  std::vector<int> choices;
  for (int layers = 1; layers <= all; ++layers) {
    if (can_split_before_layer(graph, all - layers)) choices.push_back(layers);
  }
  return choices[largest_that_fits(0, static_cast<int>(choices.size()) - 1,
                                   [&](int choice) { return fits(choices[choice]); })];
}

}  // namespace

Limits fit_host(const Backend& backend, const Graph& graph, const EngineOptions& options,
                const Limits& wanted, uint64_t left) {
  const auto needed = [&](const Limits& limits) {
    return backend.host_state_bytes(graph, options.function, limits);
  };
  const uint64_t rest = left - std::min(left, weight_bytes(graph));
  // Weights that are mapped from the cache can be paged out.
  const uint64_t available = std::max(rest - std::min(rest / 3, kMostKeptBack), left / 16);
  if (needed(wanted) <= available) return wanted;
  const Limits least = least_limits(graph, options.schedule, wanted);
  return grow_kv_tokens(grow_limits(least, wanted, available, needed), wanted.kv_tokens, available,
                        needed);
}

DeviceFit fit_device(const Backend& backend, const Graph& graph, const EngineOptions& options,
                     const Limits& wanted) {
  const ScheduleOptions& schedule = options.schedule;
  const auto estimate = [&](const Graph& part, const Limits& limits) {
    return backend.estimate(part, options.function, limits).value_or(MemoryEstimate{});
  };
  Limits least = least_limits(graph, schedule, wanted);
  // Read once, since other programs change it.
  const uint64_t available = estimate(graph, least).available;
  const auto fits = [&](int layers) {
    return estimate(device_part(graph, layers, schedule), least).needed <= available;
  };
  const int layers = schedule.gpu_layers > 0 ? std::min(schedule.gpu_layers, graph.layer_count())
                                             : most_layers(graph, fits);
  // No layer leaves the device to make room for borrowing, or for larger steps.
  Graph part = device_part(graph, layers, schedule);
  if (schedule.cpu_moe && least.rows >= kLeastChunkForBorrowing) {
    Graph borrowing = device_part(graph, layers, schedule, HostExperts::Loan());
    if (estimate(borrowing, least).needed <= available) part = std::move(borrowing);
  }
  const bool borrows = part.lent_experts != nullptr;
  const auto needed = [&](const Limits& limits) { return estimate(part, limits).needed; };
  if (schedule.chunk == 0 && (borrows || schedule.scores_texts))
    least = doubled(least, &Limits::rows, kLargeChunk, available, needed);
  Limits limits = grow_limits(least, wanted, available, needed);
  const uint64_t bytes = needed(limits);
  if (bytes > available) {
    fail(layers, " of ", graph.layer_count(), " layers with a context of ", limits.context,
         " need ", bytes >> 20, " MiB on ", backend.name(), " (", backend.device(), "), which has ",
         available >> 20, " MiB free; lower ", option_name("ctx"), ", ", option_name("chunk"),
         " or ", option_name("gpu-layers"), ", or use ", option_name("backend", "cpu"));
  }
  // Logits and further contexts take half of what is left, so that another model can still load.
  const uint64_t allowed = bytes + (available - bytes) / 2;
  limits = doubled(limits, &Limits::wanted_rows, most_logit_rows(part, schedule, limits.rows),
                   allowed, needed);
  if (schedule.kv_tokens > 0) return {layers, limits, borrows};
  const int for_all = Limits{0, 0, schedule.sequences, limits.context}.shared_tokens();
  return {layers, grow_kv_tokens(limits, for_all, allowed, needed), borrows};
}

}  // namespace isobit
