#include "backends/gpu/cuda/gpu_program.h"

#include <utility>

#include "backends/gpu/cuda/borrower.h"
#include "backends/gpu/cuda/logprobs.h"
#include "backends/gpu/cuda/pinned_room.h"
#include "backends/gpu/cuda/upload.h"
#include "backends/gpu/plan/borrowing.h"
#include "backends/gpu/plan/delegates.h"
#include "backends/gpu/plan/planner.h"

namespace isobit::gpu {
namespace {

// Outputs come to the host in pieces of about this size, which the wait for each hardly slows.
constexpr int kPieceFloats = 1 << 17;

Stream make_stream_on(const Card& card) {
  check(cudaSetDevice(card.index), "selecting the device");
  return make_stream();
}

size_t slice_floats([[maybe_unused]] const Card& card) {
  if constexpr (kIsHip) {
    return 0;
  } else {
    return slice_sums_floats(card.multiprocessors);
  }
}

class GpuProgram final : public Program {
 public:
  GpuProgram(Graph graph, const FunctionOptions& function, const Limits& limits, const Card& card)
      : lent_(graph.lent_experts),
        graph_(lent_ ? Graph(lent_->whole) : std::exchange(graph, {})),
        device_(card.index),
        stream_(make_stream_on(card)),
        queue_{stream_.get(), card.multiprocessors, card.kernels},
        buffers_(graph_, function, limits, slice_floats(card), memory_),
        writer_(graph_, function.activations, limits, buffers_.written_words),
        sequences_(
            graph_, limits,
            [this](Pool pool, int from, int to) { copy_slot(buffers_.pages[pool], from, to); },
            [this](int from, int to) {
              on_device([&] { copy_slot(buffers_.state_slots, from, to); });
            }) {
    if (lent_) {
      buffers_.take_delegate_memory(graph, limits, memory_);
      borrower_ = std::make_unique<Borrower>(*lent_, buffers_, queue_);
    }
    upload(graph_, buffers_, queue_);
  }

  SequenceStore& sequences() override { return sequences_; }

  void run(const Batch& batch) override {
    on_device([&] {
      sequences_.extend(batch);
      bucket_ = writer_.write(batch, sequences_);
      wanted_rows_ = batch.count(RowSet::wanted);
      logits_rows_ = batch.count(RowSet::logits);
      pieces_.clear();
      pinned_.clear();
      copy(buffers_.step_words, writer_.words().data(), writer_.words().size_bytes());
      for (size_t index = 0; !batch.inputs.empty() && index < graph_.nodes.size(); ++index) {
        const auto* input = std::get_if<op::Input>(&graph_.nodes[index].op);
        if (input == nullptr) continue;
        const std::span<const float> rows = batch.inputs[input->index];
        copy(buffers_.rows[index], rows.data(), rows.size_bytes());
      }
      run_step(batch);
    });
  }

  std::span<const float> output(int index, int wanted_row) override {
    const int node = graph_.outputs[index];
    const size_t width = graph_.nodes[node].width;
    const int together = divide_up(kPieceFloats, graph_.nodes[node].width);
    const int first = wanted_row / together * together;
    std::span<float>& piece = pieces_[{node, first}];
    if (piece.empty()) {
      const int rows = graph_.nodes[node].rows == RowSet::logits ? logits_rows_ : wanted_rows_;
      on_device([&] {
        piece = pinned_.take<float>(std::min(together, rows - first) * width);
        copy(piece.data(), buffers_.rows[node] + first * width, piece.size_bytes());
      });
    }
    return piece.subspan((wanted_row - first) * width, width);
  }

  std::vector<Logprobs> logprobs(std::span<const ChosenToken> rows, int top_count) override {
    if (top_count > kMostRanked) return {};
    const int node = graph_.outputs[0];
    std::span<TokenLogprob> out;
    on_device([&] {
      const std::span<ChosenToken> chosen = pinned_.take<ChosenToken>(rows.size());
      std::ranges::copy(rows, chosen.begin());
      out = pinned_.take<TokenLogprob>(rows.size() * (1 + top_count));
      compute_logprobs(queue_, {buffers_.rows[node], graph_.nodes[node].width, chosen.data(),
                                static_cast<int>(rows.size()), top_count, out.data()});
    });
    std::vector<Logprobs> found;
    for (auto row = out.begin(); row != out.end(); row += 1 + top_count)
      found.push_back({*row, {row + 1, row + 1 + top_count}});
    return found;
  }

  std::optional<HashedDraw> drawn(int wanted_row) const override {
    const DrawOutcome& outcome = buffers_.outcomes[wanted_row];
    if (!bucket_.draws || outcome.token < 0) return std::nullopt;
    return HashedDraw{outcome.hash, outcome.token};
  }

 private:
  // Kernels, and then what the host does when they have ended. This thread does that itself, since
  // a driver's callback would have to wake another.
  struct Leg {
    ExecutableGraph kernels;
    std::optional<HostWork> then;
  };
  using CapturedStep = std::pair<Bucket, std::vector<Leg>>;

  void await() const { check(cudaStreamSynchronize(queue_.stream), "running a step"); }

  // Queues work and waits for it. If that fails, whatever was queued has still ended on return.
  template <class Work>
  void on_device(const Work& work) {
    try {
      check(cudaSetDevice(device_), "selecting the device");
      work();
      await();
    } catch (const DeviceError&) {
      static_cast<void>(cudaStreamSynchronize(queue_.stream));
      throw;
    }
  }

  void copy(void* to, const void* from, size_t bytes) const {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, queue_.stream), "copying memory");
  }

  void copy_slot(const Buffers::Slots& slots, int from, int to) const {
    if (slots.bytes > 0)
      copy(slots.start + to * slots.bytes, slots.start + from * slots.bytes, slots.bytes);
  }

  void queue_call(const Queue& queue, const Call& call) {
    std::visit(
        [&]<class Kind>(const Kind& each) {
          if constexpr (std::is_same_v<Kind, call::Borrow>) {
            borrower_->borrow(each.weight);
          } else if constexpr (std::is_same_v<Kind, call::GiveBack>) {
            borrower_->give_back(each.weight);
          } else if constexpr (!std::is_same_v<Kind, call::Host>) {
            enqueue(queue, each);
          }
        },
        call);
  }

  std::optional<HostWork> host_work(const Call& call) const {
    const auto* host = std::get_if<call::Host>(&call);
    return host != nullptr ? std::optional(HostWork(graph_.nodes[host->node])) : std::nullopt;
  }

  void end_leg(const std::optional<HostWork>& work, const Batch& batch) const {
    if (!work) return;
    await();
    work->compute(batch, buffers_);
  }

  ExecutableGraph capture(std::span<const Call> calls) {
    check(cudaStreamBeginCapture(queue_.stream, cudaStreamCaptureModeThreadLocal),
          "capturing a step");
    cudaGraph_t captured = nullptr;
    try {
      for (const Call& call : calls) queue_call(queue_, call);
    } catch (...) {
      if (cudaStreamEndCapture(queue_.stream, &captured) == cudaSuccess)
        static_cast<void>(cudaGraphDestroy(captured));
      throw;
    }
    check(cudaStreamEndCapture(queue_.stream, &captured), "capturing a step");
    const CapturedGraph owned(captured);
    cudaGraphExec_t executable = nullptr;
    check(cudaGraphInstantiate(&executable, captured, 0), "preparing a step");
    return ExecutableGraph(executable);
  }

  std::vector<Leg> capture_legs(std::span<const Call> calls) {
    std::vector<Leg> legs;
    for (size_t first = 0, end = 1; end <= calls.size(); ++end) {
      std::optional<HostWork> then = host_work(calls[end - 1]);
      if (!then && end < calls.size()) continue;
      legs.push_back({capture(calls.subspan(first, end - first)), std::move(then)});
      first = end;
    }
    return legs;
  }

  // The host feeds such a step as it goes, so it cannot be captured. Its kernels must not read
  // their weights early.
  void run_borrowing(std::span<const Call> calls, const Batch& batch) {
    for (const Call& call : calls) {
      queue_call(queue_.in_turn(), call);
      end_leg(host_work(call), batch);
    }
  }

  void run_step(const Batch& batch) {
    constexpr size_t kMostGraphs = 64;
    auto found = std::ranges::find(graphs_, bucket_, &CapturedStep::first);
    if (found == graphs_.end()) {
      const bool borrows =
          lent_ && choose_experts(graph_, *lent_, bucket_, borrower_->link_bytes_per_s());
      const std::vector<Call> calls =
          Planner::plan(graph_, buffers_, bucket_, queue_.kernels != KernelSet::portable);
      if (borrows) return run_borrowing(calls, batch);
      if (graphs_.size() == kMostGraphs) graphs_.clear();
      found = graphs_.emplace(graphs_.end(), bucket_, capture_legs(calls));
    }
    for (const auto& [kernels, then] : found->second) {
      check(cudaGraphLaunch(kernels.get(), queue_.stream), "starting a step");
      end_leg(then, batch);
    }
  }

  std::shared_ptr<const LentExperts> lent_;  // may be null, and then so is `borrower_`
  Graph graph_;
  int device_;
  Stream stream_;
  Queue queue_;
  DeviceMemory memory_;
  Buffers buffers_;
  StepWriter writer_;
  PagedSequences sequences_;
  std::unique_ptr<Borrower> borrower_;
  std::vector<CapturedStep> graphs_;

  // Of the last run. A piece of an output is copied to the host when it is first read.
  Bucket bucket_{};
  int wanted_rows_ = 0;
  int logits_rows_ = 0;
  PinnedRoom pinned_;
  std::map<std::pair<int, int>, std::span<float>> pieces_;  // by node and first row
};

}  // namespace

uint64_t program_bytes(const Graph& graph, const FunctionOptions& function, const Limits& limits,
                       const Card& card) {
  CountedMemory memory;
  const Buffers counted(with_experts(graph), function, limits, slice_floats(card), memory);
  return memory.total;
}

std::unique_ptr<Program> make_program(Graph graph, const FunctionOptions& function,
                                      const Limits& limits, const Card& card) {
  return std::make_unique<GpuProgram>(std::move(graph), function, limits, card);
}

}  // namespace isobit::gpu
