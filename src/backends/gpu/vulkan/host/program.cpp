#include "backends/gpu/vulkan/host/program.h"

#include "backends/gpu/plan/planned_program.h"
#include "backends/gpu/vulkan/calls.h"
#include "backends/gpu/vulkan/host/commands.h"
#include "backends/gpu/vulkan/host/upload.h"

namespace isobit::gpu::vulkan {
namespace {

class VulkanProgram final : public PlannedProgram {
 public:
  VulkanProgram(Graph graph, const FunctionOptions& function, const Limits& limits,
                const std::shared_ptr<Gpu>& gpu, std::vector<size_t> blocks)
      : PlannedProgram(std::move(graph), function, limits,
                       {.slice_floats = slice_sums_floats(gpu->card().device),
                        .tensor_cores = true,
                        .by_depth = true,
                        .always_gates_long = true},
                       std::make_unique<DeviceMemory>(
                           std::shared_ptr<Allocator>(gpu, &gpu->allocator()), std::move(blocks))),
        stream_(*gpu) {
    upload(this->graph(), buffers(), *gpu);
  }

 private:
  struct Recorded final : Captured {
    Recorded(Stream& on, const Recorder& recorder) : stream(on), recording(on, recorder) {}
    void queue() const override { stream.play(recording); }

    Stream& stream;
    Recording recording;
  };

  void on_device(const std::function<void()>& work) override {
    attempt("running a step", [&] { stream_.run(work); });
  }
  void await() override { stream_.await(); }
  void copy(void* to, const void* from, size_t bytes) override { stream_.copy(to, from, bytes); }
  void send(void* to, const void* from, size_t bytes) override { stream_.send(to, from, bytes); }

  // A stream's steps ask for the same again and again.
  void queue_logprobs(const LogprobArgs& args) override {
    const auto asked = std::tuple(args.rows, args.count, args.top_count, args.out);
    if (!logprobs_ || asked != logprobs_asked_) {
      Recorder recorder = stream_.gpu().recorder();
      record(recorder, args);
      logprobs_ = std::make_unique<Recorded>(stream_, recorder);
      logprobs_asked_ = asked;
    }
    logprobs_->queue();
  }

  std::unique_ptr<Captured> capture(std::span<const Call> calls) override {
    // Pages that the step has copied must arrive, even if a shader then refuses it.
    stream_.await();
    Recorder recorder = stream_.gpu().recorder();
    for (const Call& call : calls) {
      std::visit(
          [&](const auto& each) {
            if constexpr (requires { record(recorder, each); }) record(recorder, each);
          },
          call);
    }
    return std::make_unique<Recorded>(stream_, recorder);
  }

  Stream stream_;
  std::unique_ptr<Recorded> logprobs_;
  std::tuple<const ChosenToken*, int, int, TokenLogprob*> logprobs_asked_;
};

}  // namespace

std::vector<size_t> program_blocks(const Graph& graph, const FunctionOptions& function,
                                   const Limits& limits, Gpu& gpu) {
  CountedMemory memory(gpu.allocator());
  const Buffers counted(graph, function, limits, slice_sums_floats(gpu.card().device), memory);
  return memory.blocks;
}

std::unique_ptr<Program> make_program(Graph graph, const FunctionOptions& function,
                                      const Limits& limits, const std::shared_ptr<Gpu>& gpu) {
  // Only the host can pack, and that takes longer than computing the experts there.
  graph.lent_experts.reset();
  return attempt("loading the model", [&] {
    gpu->probe();
    std::vector<size_t> blocks = program_blocks(graph, function, limits, *gpu);
    return std::make_unique<VulkanProgram>(std::move(graph), function, limits, gpu,
                                           std::move(blocks));
  });
}

}  // namespace isobit::gpu::vulkan
