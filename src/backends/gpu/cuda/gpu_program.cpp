#include "backends/gpu/cuda/gpu_program.h"

#include "backends/gpu/cuda/resources.h"
#include "backends/gpu/cuda/upload.h"
#include "backends/gpu/plan/delegates.h"
#include "backends/gpu/plan/planner.h"

namespace isobit::gpu {
namespace {

Stream make_stream(const Card& card) {
  check(cudaSetDevice(card.index), "selecting the device");
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
  return Stream(stream);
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
      : graph_(std::move(graph)),
        device_(card.index),
        stream_(make_stream(card)),
        queue_{stream_.get(), card.multiprocessors, card.kernels},
        buffers_(graph_, function, limits, slice_floats(card), memory_),
        writer_(graph_, function.activations, limits, buffers_.written_words),
        delegates_(graph_, buffers_),
        sequences_(
            graph_, limits,
            [this](Pool pool, int from, int to) { copy_slot(buffers_.pages[pool], from, to); },
            [this](int from, int to) {
              on_device([&] { copy_slot(buffers_.state_slots, from, to); });
            }),
        host_outputs_(graph_.outputs.size()) {
    upload(graph_, buffers_, queue_);
  }

  SequenceStore& sequences() override { return sequences_; }

  void run(const Batch& batch) override {
    on_device([&] {
      sequences_.extend(batch);
      bucket_ = writer_.write(batch, sequences_);
      wanted_rows_ = batch.count(RowSet::wanted);
      logits_rows_ = batch.count(RowSet::logits);
      for (std::vector<float>& output : host_outputs_) output.clear();
      copy(buffers_.step_words, writer_.words().data(), writer_.words().size_bytes());
      for (size_t index = 0; !batch.inputs.empty() && index < graph_.nodes.size(); ++index) {
        const auto* input = std::get_if<op::Input>(&graph_.nodes[index].op);
        if (input == nullptr) continue;
        const std::span<const float> rows = batch.inputs[input->index];
        copy(buffers_.rows[index], rows.data(), rows.size_bytes());
      }
      delegates_.begin_step(batch);
      check(cudaGraphLaunch(graph_of_bucket(), queue_.stream), "starting a step");
    });
    delegates_.end_step();
  }

  std::span<const float> output(int index, int wanted_row) override {
    const int node = graph_.outputs[index];
    const size_t width = graph_.nodes[node].width;
    std::vector<float>& rows = host_outputs_[index];
    if (rows.empty()) {
      const bool is_logits = graph_.nodes[node].rows == RowSet::logits;
      rows.resize((is_logits ? logits_rows_ : wanted_rows_) * width);
      on_device([&] { copy(rows.data(), buffers_.rows[node], rows.size() * sizeof(float)); });
    }
    return std::span(rows).subspan(wanted_row * width, width);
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

  void queue_call(const auto& call) { enqueue(queue_, call); }
  void queue_call(const call::Host& call) {
    check(cudaLaunchHostFunc(queue_.stream, Delegates::compute, delegates_.argument_for(call.node)),
          "queueing work for the host");
  }

  CapturedGraph capture() {
    check(cudaStreamBeginCapture(queue_.stream, cudaStreamCaptureModeThreadLocal),
          "capturing a step");
    cudaGraph_t captured = nullptr;
    try {
      for (const Call& call : Planner::plan(graph_, buffers_, bucket_))
        std::visit([&](const auto& each) { this->queue_call(each); }, call);
    } catch (...) {
      if (cudaStreamEndCapture(queue_.stream, &captured) == cudaSuccess)
        static_cast<void>(cudaGraphDestroy(captured));
      throw;
    }
    check(cudaStreamEndCapture(queue_.stream, &captured), "capturing a step");
    return CapturedGraph(captured);
  }

  cudaGraphExec_t graph_of_bucket() {
    constexpr size_t kMostGraphs = 64;
    for (const auto& [bucket, executable] : graphs_) {
      if (bucket == bucket_) return executable.get();
    }
    if (graphs_.size() == kMostGraphs) graphs_.clear();
    cudaGraphExec_t executable = nullptr;
    check(cudaGraphInstantiate(&executable, capture().get(), 0), "preparing a step");
    return graphs_.emplace_back(bucket_, executable).second.get();
  }

  Graph graph_;
  int device_;
  Stream stream_;
  Queue queue_;
  DeviceMemory memory_;
  Buffers buffers_;
  StepWriter writer_;
  Delegates delegates_;
  PagedSequences sequences_;
  std::vector<std::pair<Bucket, ExecutableGraph>> graphs_;

  // Of the last run. An output is copied to the host when it is first read.
  Bucket bucket_{};
  int wanted_rows_ = 0;
  int logits_rows_ = 0;
  std::vector<std::vector<float>> host_outputs_;
};

}  // namespace

uint64_t program_bytes(const Graph& graph, const FunctionOptions& function, const Limits& limits,
                       const Card& card) {
  CountedMemory memory;
  const Buffers counted(graph, function, limits, slice_floats(card), memory);
  return memory.total;
}

std::unique_ptr<Program> make_program(Graph graph, const FunctionOptions& function,
                                      const Limits& limits, const Card& card) {
  return std::make_unique<GpuProgram>(std::move(graph), function, limits, card);
}

}  // namespace isobit::gpu
