#pragma once

#include "backends/gpu/plan/calls.h"
#include "backends/gpu/plan/delegates.h"
#include "backends/gpu/plan/logprobs.h"
#include "backends/gpu/plan/program_memory.h"
#include "backends/gpu/plan/step_writer.h"
#include "backends/interface/lent_experts.h"

namespace isobit::gpu {

// What every GPU's program does. It captures each bucket's step once: whole, or else each stretch
// between Delegates.
class PlannedProgram : public Program {
 public:
  SequenceStore& sequences() final { return sequences_; }
  void run(const Batch& batch) final;
  std::span<const float> output(int index, int wanted_row) final;
  std::vector<Logprobs> logprobs(std::span<const ChosenToken> rows, int top_count) final;
  std::optional<HashedDraw> drawn(int wanted_row) const final;

 protected:
  struct Setup {
    size_t slice_floats;             // see Buffers
    bool tensor_cores;               // see Planner
    bool by_depth;                   // see StepWriter
    bool always_gates_long = false;  // see Planner
  };

  struct Captured {
    virtual ~Captured() = default;
    virtual void queue() const = 0;
  };

  PlannedProgram(Graph graph, const FunctionOptions& function, const Limits& limits, Setup setup,
                 std::unique_ptr<ProgramMemory> memory);

  const Graph& graph() const { return graph_; }
  const Buffers& buffers() const { return buffers_; }
  const LentExperts* lent() const { return lent_.get(); }

 private:
  // Calls, and then what the host does when they have ended. This thread does that itself, since a
  // driver's callback would have to wake another.
  struct Leg {
    std::unique_ptr<Captured> calls;
    std::optional<HostWork> then;
  };
  using CapturedStep = std::pair<Bucket, std::vector<Leg>>;

  // Queues work and waits for it. If that fails, whatever was queued has still ended on return.
  virtual void on_device(const std::function<void()>& work) = 0;
  // The rest are called within on_device.
  virtual void await() = 0;
  virtual void copy(void* to, const void* from, size_t bytes) = 0;
  // From any memory of the host.
  virtual void send(void* to, const void* from, size_t bytes) = 0;
  virtual void queue_logprobs(const LogprobArgs& args) = 0;
  virtual std::unique_ptr<Captured> capture(std::span<const Call> calls) = 0;
  // These are only for a graph with lent experts. The host feeds a step that borrows as it
  // goes, so that cannot be captured.
  virtual double link_bytes_per_s() const { return 0; }
  virtual void start_borrowing(const Batch& /*batch*/) {}
  virtual void queue_in_turn(const Call& /*call*/) {}

  void copy_slot(const Buffers::Slots& slots, int from, int to);
  std::optional<HostWork> host_work(const Call& call) const;
  void end_leg(const std::optional<HostWork>& work, const Batch& batch);
  std::vector<Leg> capture_legs(std::span<const Call> calls);
  void run_step(const Batch& batch);

  std::shared_ptr<const LentExperts> lent_;  // may be null
  Graph graph_;
  Setup setup_;
  std::unique_ptr<ProgramMemory> memory_;
  Buffers buffers_;
  StepWriter writer_;
  PagedSequences sequences_;
  std::vector<CapturedStep> steps_;

  // Of the last run. A piece of an output is copied to the host when it is first read.
  Bucket bucket_{};
  int wanted_rows_ = 0;
  int logits_rows_ = 0;
  PinnedRoom pinned_;
  std::map<std::pair<int, int>, const float*> pieces_;  // by node and first row
};

}  // namespace isobit::gpu
