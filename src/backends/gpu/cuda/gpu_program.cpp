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
        delegates_(graph_, buffers_),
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
      delegates_.begin_step(batch);
      start_step();
    });
    delegates_.end_step();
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
  // Queues work and waits for it. If that fails, whatever was queued has still ended on return.
  template <class Work>
  void on_device(const Work& work) {
    try {
      check(cudaSetDevice(device_), "selecting the device");
      work();
      check(cudaStreamSynchronize(queue_.stream), "running a step");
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

  static void queue_call(const Queue& queue, const auto& call) { enqueue(queue, call); }
  void queue_call(const Queue& queue, const call::Host& call) {
    check(cudaLaunchHostFunc(queue.stream, Delegates::compute,
                             delegates_.argument_for(graph_, call.node)),
          "queueing work for the host");
  }
  void queue_call(const Queue& /*queue*/, const call::Borrow& call) {
    borrower_->borrow(call.weight);
  }
  void queue_call(const Queue& /*queue*/, const call::GiveBack& call) {
    borrower_->give_back(call.weight);
  }

  void queue_step(const Queue& queue) {
    const bool tensor_cores = queue.kernels != KernelSet::portable;
    for (const Call& call : Planner::plan(graph_, buffers_, bucket_, tensor_cores))
      std::visit([&](const auto& each) { this->queue_call(queue, each); }, call);
  }

  CapturedGraph capture() {
    check(cudaStreamBeginCapture(queue_.stream, cudaStreamCaptureModeThreadLocal),
          "capturing a step");
    cudaGraph_t captured = nullptr;
    try {
      queue_step(queue_);
    } catch (...) {
      if (cudaStreamEndCapture(queue_.stream, &captured) == cudaSuccess)
        static_cast<void>(cudaGraphDestroy(captured));
      throw;
    }
    check(cudaStreamEndCapture(queue_.stream, &captured), "capturing a step");
    return CapturedGraph(captured);
  }

  void start_step() {
    constexpr size_t kMostGraphs = 64;
    auto found = std::ranges::find(graphs_, bucket_, &BucketGraph::first);
    if (found == graphs_.end()) {
      // The host feeds such a step as it goes, so it cannot be captured. Its kernels must not read
      // their weights early.
      if (lent_ && choose_experts(graph_, *lent_, bucket_, borrower_->link_bytes_per_s()))
        return queue_step(queue_.in_turn());
      if (graphs_.size() == kMostGraphs) graphs_.clear();
      cudaGraphExec_t executable = nullptr;
      check(cudaGraphInstantiate(&executable, capture().get(), 0), "preparing a step");
      found = graphs_.emplace(graphs_.end(), bucket_, executable);
    }
    check(cudaGraphLaunch(found->second.get(), queue_.stream), "starting a step");
  }

  using BucketGraph = std::pair<Bucket, ExecutableGraph>;

  std::shared_ptr<const LentExperts> lent_;  // may be null, and then so is `borrower_`
  Graph graph_;
  int device_;
  Stream stream_;
  Queue queue_;
  DeviceMemory memory_;
  Buffers buffers_;
  StepWriter writer_;
  Delegates delegates_;
  PagedSequences sequences_;
  std::unique_ptr<Borrower> borrower_;
  std::vector<BucketGraph> graphs_;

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
