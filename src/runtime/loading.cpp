#include "runtime/loading.h"

#include <algorithm>
#include <numeric>

#include "base/fail.h"
#include "base/front_end.h"
#include "os/machine.h"
#include "weights/weight_loader.h"
#include "weights/weight_types.h"

namespace isobit {
namespace {

// Fitting a device may raise these two.
constexpr int kUsualChunk = 512;
// Rows of logits are large, so forced tokens are scored this many at a time.
constexpr int kWantedRows = 64;
// Guessing gains nothing under more load than this.
constexpr int kMostUndoStates = 8;
// Each checkpoint of a recurrent model is a whole copy of its state.
constexpr uint64_t kMostCheckpointBytes = uint64_t{1} << 30;
constexpr uint64_t kLeastCheckpoints = 4;

Reserved reserve(const Graph& graph, const ScheduleOptions& schedule) {
  if (!graph.causal) return {};
  const uint64_t state_bytes =
      std::accumulate(graph.states.begin(), graph.states.end(), uint64_t{0}) * sizeof(float);
  if (state_bytes == 0) return {schedule.cached_prompts};
  const uint64_t affordable = std::max(kMostCheckpointBytes / state_bytes, kLeastCheckpoints);
  return {static_cast<int>(std::min<uint64_t>(schedule.cached_prompts, affordable)),
          schedule.draft.drafter == "none" ? 0 : std::min(schedule.sequences, kMostUndoStates)};
}

// A context for each session, within a quarter of the host's memory, but at least one.
int default_kv_tokens(const Graph& graph, int context, int sessions) {
  uint64_t token_bytes = 1;
  for (const KvCache& cache : graph.caches)
    token_bytes += 2 * sizeof(int16_t) * cache.heads * cache.head_size;
  const uint64_t wanted = static_cast<uint64_t>(round_up(context, kTileKeys)) * sessions;
  const uint64_t affordable = std::min<uint64_t>(usable_memory() / 4 / token_bytes, kMostKvTokens);
  return std::max(context, static_cast<int>(std::min(wanted, affordable)));
}

Limits limits_for(const Model& model, const ScheduleOptions& schedule, const Reserved& reserved) {
  int context = model.context(schedule.context);
  if (schedule.kv_tokens > 0 && schedule.kv_tokens < context) {
    if (schedule.context > 0) {
      fail("a context of ", context, " does not fit in ", schedule.kv_tokens,
           " tokens of attention state; raise ", option_name("kv-tokens"));
    }
    context = schedule.kv_tokens;
  }
  const int chunk = schedule.chunk > 0 ? schedule.chunk : kUsualChunk;
  // An encoder takes each text whole.
  const int rows = model.graph.causal ? chunk : std::max(chunk, context);
  const int wanted_rows = model.outputs.logits == kNoOutput
                              ? rows
                              : std::min(rows, std::max(kWantedRows, schedule.sequences));
  return {rows, wanted_rows, schedule.sequences + reserved.cached_prompts + reserved.undo_states,
          context,
          schedule.kv_tokens > 0 ? schedule.kv_tokens
                                 : default_kv_tokens(model.graph, context, schedule.sequences)};
}

}  // namespace

LoadedModel load_program(Model model, EngineOptions options) {
  const ScheduleOptions& schedule = options.schedule;
  // A drafter's file needs no more than this, since no guess changes a result.
  for (const Weight& weight : model.graph.weights) {
    if (weight.mapping != nullptr) weight.mapping->survive_truncation();
  }
  options.function = choose_weight_types(model.graph, options.function, model.vocabulary);
  const auto loader = std::make_shared<WeightLoader>(options.cache, schedule.threads);
  model.graph.loader = loader;
  const ModelTraits traits(model);
  Reserved reserved = reserve(model.graph, schedule);
  reserved.sessions = schedule.sequences;
  reserved.share_any_prefix = schedule.share_any_prefix;
  const Limits limits = limits_for(model, schedule, reserved);
  PlacedProgram placed = place(model.graph, options, limits);
  return {std::move(placed), traits,          reserved,
          loader->profile(), loader->watch(), options.function};
}

}  // namespace isobit
