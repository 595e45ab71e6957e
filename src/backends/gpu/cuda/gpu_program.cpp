#include "backends/gpu/cuda/gpu_program.h"

#include "backends/gpu/cuda/borrower.h"
#include "backends/gpu/cuda/logprobs.h"
#include "backends/gpu/cuda/upload.h"
#include "backends/gpu/plan/borrowing.h"
#include "backends/gpu/plan/planned_program.h"

namespace isobit::gpu {
namespace {

size_t slice_floats([[maybe_unused]] const Card& card) {
  if constexpr (kIsHip) {
    return 0;
  } else {
    return slice_sums_floats(card.multiprocessors);
  }
}

// The card must be selected when it is made.
class GpuProgram final : public PlannedProgram {
 public:
  GpuProgram(Graph model, const FunctionOptions& function, const Limits& limits, const Card& card)
      : PlannedProgram(std::move(model), function, limits,
                       {slice_floats(card), card.kernels != KernelSet::portable},
                       std::make_unique<DeviceMemory>()),
        device_(card.index),
        queue_{stream_.get(), card.multiprocessors, card.kernels} {
    if (lent() != nullptr) borrower_ = std::make_unique<Borrower>(*lent(), buffers(), queue_);
    upload(graph(), buffers(), queue_);
  }

 private:
  struct Kernels final : Captured {
    Kernels(ExecutableGraph captured, cudaStream_t on) : graph(std::move(captured)), stream(on) {}
    void queue() const override { check(cudaGraphLaunch(graph.get(), stream), "starting a step"); }

    ExecutableGraph graph;
    cudaStream_t stream;
  };

  void await() override { check(cudaStreamSynchronize(queue_.stream), "running a step"); }

  void on_device(const std::function<void()>& work) override {
    try {
      check(cudaSetDevice(device_), "selecting the device");
      work();
      await();
    } catch (const DeviceError&) {
      static_cast<void>(cudaStreamSynchronize(queue_.stream));
      throw;
    }
  }

  void copy(void* to, const void* from, size_t bytes) override {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, queue_.stream), "copying memory");
  }
  void send(void* to, const void* from, size_t bytes) override { copy(to, from, bytes); }

  void queue_logprobs(const LogprobArgs& args) override { compute_logprobs(queue_, args); }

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

  std::unique_ptr<Captured> capture(std::span<const Call> calls) override {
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
    return std::make_unique<Kernels>(ExecutableGraph(executable), queue_.stream);
  }

  double link_bytes_per_s() const override { return borrower_->link_bytes_per_s(); }
  void start_borrowing(const Batch& batch) override { borrower_->start_step(batch); }
  // Such a step's kernels must not read their weights early.
  void queue_in_turn(const Call& call) override { queue_call(queue_.in_turn(), call); }

  int device_;
  Stream stream_ = make_stream();
  Queue queue_;
  std::unique_ptr<Borrower> borrower_;  // null unless experts are lent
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
  check(cudaSetDevice(card.index), "selecting the device");
  return std::make_unique<GpuProgram>(std::move(graph), function, limits, card);
}

}  // namespace isobit::gpu
