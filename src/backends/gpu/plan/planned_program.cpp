#include "backends/gpu/plan/planned_program.h"

#include <utility>

#include "backends/gpu/plan/borrowing.h"
#include "backends/gpu/plan/planner.h"

namespace isobit::gpu {

PlannedProgram::PlannedProgram(Graph graph, const FunctionOptions& function, const Limits& limits,
                               Setup setup, std::unique_ptr<ProgramMemory> memory)
    : lent_(graph.lent_experts),
      graph_(lent_ ? Graph(lent_->whole) : std::exchange(graph, {})),
      setup_(setup),
      memory_(std::move(memory)),
      buffers_(graph_, function, limits, setup.slice_floats, *memory_),
      writer_(graph_, function.activations, limits, memory_->on_host(buffers_.written_words),
              setup.by_depth),
      sequences_(
          graph_, limits,
          [this](Pool pool, int from, int to) {
            for (const Buffers::Slots& part : buffers_.pages[pool]) copy_slot(part, from, to);
          },
          [this](int from, int to) {
            on_device([&] { copy_slot(buffers_.state_slots, from, to); });
          }),
      pinned_(*memory_) {
  if (lent_) buffers_.take_delegate_memory(graph, limits, *memory_);
}

void PlannedProgram::run(const Batch& batch) {
  on_device([&] {
    sequences_.extend(batch);
    bucket_ = writer_.write(batch, sequences_);
    wanted_rows_ = batch.count(RowSet::wanted);
    logits_rows_ = batch.count(RowSet::logits);
    pieces_.clear();
    pinned_.clear();
    send(buffers_.step_words, writer_.words().data(), writer_.words().size_bytes());
    for (size_t index = 0; !batch.inputs.empty() && index < graph_.nodes.size(); ++index) {
      const auto* input = std::get_if<op::Input>(&graph_.nodes[index].op);
      if (input == nullptr) continue;
      const std::span<const float> rows = batch.inputs[input->index];
      send(buffers_.rows[index], rows.data(), rows.size_bytes());
    }
    run_step(batch);
  });
}

std::span<const float> PlannedProgram::output(int index, int wanted_row) {
  // Outputs come to the host in pieces of about this size, which the wait for each hardly slows.
  constexpr int kPieceFloats = 1 << 17;
  const int node = graph_.outputs[index];
  const size_t width = graph_.nodes[node].width;
  const int together = divide_up(kPieceFloats, graph_.nodes[node].width);
  const int first = wanted_row / together * together;
  const float*& piece = pieces_[{node, first}];
  if (piece == nullptr) {
    const int rows = graph_.nodes[node].rows == RowSet::logits ? logits_rows_ : wanted_rows_;
    const size_t count = std::min(together, rows - first) * width;
    float* room = nullptr;
    on_device([&] {
      room = pinned_.take<float>(count);
      copy(room, buffers_.rows[node] + first * width, count * sizeof(float));
    });
    piece = memory_->on_host(room);
  }
  return {piece + (wanted_row - first) * width, width};
}

std::vector<Logprobs> PlannedProgram::logprobs(std::span<const ChosenToken> rows, int top_count) {
  if (top_count > kMostRanked) return {};
  const int node = graph_.outputs[0];
  TokenLogprob* out = nullptr;
  on_device([&] {
    auto* chosen = pinned_.take<ChosenToken>(rows.size());
    std::ranges::copy(rows, memory_->on_host(chosen));
    out = pinned_.take<TokenLogprob>(rows.size() * (1 + top_count));
    queue_logprobs({buffers_.rows[node], graph_.nodes[node].width, chosen,
                    static_cast<int>(rows.size()), top_count, out});
  });
  std::vector<Logprobs> found;
  for (const auto* row = memory_->on_host(out); found.size() < rows.size(); row += 1 + top_count)
    found.push_back({*row, {row + 1, row + 1 + top_count}});
  return found;
}

std::optional<HashedDraw> PlannedProgram::drawn(int wanted_row) const {
  if (!bucket_.draws) return std::nullopt;
  const DrawOutcome& outcome = memory_->on_host(buffers_.outcomes)[wanted_row];
  if (outcome.token < 0) return std::nullopt;
  return HashedDraw{outcome.hash, outcome.token};
}

void PlannedProgram::copy_slot(const Buffers::Slots& slots, int from, int to) {
  if (slots.bytes > 0)
    copy(slots.start + to * slots.bytes, slots.start + from * slots.bytes, slots.bytes);
}

std::optional<HostWork> PlannedProgram::host_work(const Call& call) const {
  const auto* host = std::get_if<call::Host>(&call);
  return host != nullptr ? std::optional(HostWork(graph_.nodes[host->node])) : std::nullopt;
}

void PlannedProgram::end_leg(const std::optional<HostWork>& work, const Batch& batch) {
  if (!work) return;
  await();
  work->compute(batch, buffers_, *memory_);
}

std::vector<PlannedProgram::Leg> PlannedProgram::capture_legs(std::span<const Call> calls) {
  std::vector<Leg> legs;
  for (size_t first = 0, end = 1; end <= calls.size(); ++end) {
    std::optional<HostWork> then = host_work(calls[end - 1]);
    if (!then && end < calls.size()) continue;
    legs.push_back({capture(calls.subspan(first, end - first)), std::move(then)});
    first = end;
  }
  return legs;
}

void PlannedProgram::run_step(const Batch& batch) {
  constexpr size_t kMostSteps = 64;
  auto found = std::ranges::find(steps_, bucket_, &CapturedStep::first);
  if (found == steps_.end()) {
    const bool borrows = lent_ && choose_experts(graph_, *lent_, bucket_, link_bytes_per_s());
    const std::vector<Call> calls =
        Planner::plan(graph_, buffers_, bucket_, setup_.tensor_cores, setup_.always_gates_long);
    if (borrows) {
      start_borrowing(batch);
      for (const Call& call : calls) {
        queue_in_turn(call);
        end_leg(host_work(call), batch);
      }
      return;
    }
    if (steps_.size() == kMostSteps) steps_.clear();
    found = steps_.emplace(steps_.end(), bucket_, capture_legs(calls));
  }
  for (const auto& [calls, then] : found->second) {
    calls->queue();
    end_leg(then, batch);
  }
}

}  // namespace isobit::gpu
