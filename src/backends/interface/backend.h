#pragma once

#include <memory>
#include <optional>
#include <string>

#include "graph/batch.h"
#include "isobit/logprobs.h"
#include "isobit/options.h"
#include "numerics/attention.h"

namespace isobit {

// The state that a program keeps for each sequence, in whatever form suits its backend.
class SequenceStore {
 public:
  virtual ~SequenceStore() = default;

  virtual SequenceId open() = 0;
  virtual void close(SequenceId sequence) = 0;
  // A copy that shares what it can. A checkpoint is a fork that nothing is added to.
  virtual SequenceId fork(SequenceId source) = 0;
  // Keeps the first `length` tokens and forgets the rest. Returns how many it kept, which is none
  // if the state cannot go back that far.
  virtual int commit(SequenceId sequence, int length) = 0;
  // Whether commit would keep that many.
  virtual bool can_keep(SequenceId sequence, int length) const = 0;

  // Memory is counted in pages of kTileKeys tokens.
  virtual int free_pages() const = 0;
  virtual int pages_to_add(SequenceId sequence, int rows) const = 0;
};

inline KvNarrow kv_narrow(const FunctionOptions& function) {
  return {function.keys == KvWidth::int8, function.values == KvWidth::int8};
}

struct HashedDraw {
  uint64_t row_hash;
  Token token;
};

struct ChosenToken {
  int wanted_row;
  Token token;
};

// A graph loaded on a backend, with its weights, buffers and sequences.
class Program {
 public:
  virtual ~Program() = default;

  virtual SequenceStore& sequences() = 0;
  virtual void run(const Batch& batch) = 0;
  // One of the graph's outputs for one wanted row of the last run. It lasts until the next run.
  virtual std::span<const float> output(int index, int wanted_row) = 0;
  // The result of one of the last run's draws, from a backend that makes them where its logits are.
  // Without one, and for any draw that fails, the host reads the logits and draws.
  virtual std::optional<HashedDraw> drawn(int /*wanted_row*/) const { return std::nullopt; }
  // What logprobs_of gives for each of some rows of the last run's logits. If this gives nothing,
  // the host reads the logits and calls that.
  virtual std::vector<Logprobs> logprobs(std::span<const ChosenToken> /*rows*/, int /*top_count*/) {
    return {};
  }
  // A matmul's weight, if the program holds it in the host's memory as cpu/packed_layout.h says.
  virtual Bytes panels(int /*weight*/) const { return {}; }
};

struct MemoryEstimate {
  uint64_t needed;
  uint64_t available;
};

class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::string name() const = 0;
  virtual std::string device() const = 0;
  // Whether it gives the reference backend's bytes.
  virtual bool exact() const = 0;
  // Whether it compiles for fixed shapes, and so pays at every step for all that it reserves.
  virtual bool has_fixed_shapes() const { return false; }
  // The limits to load a graph with, where they were not given in `schedule`.
  virtual Limits narrow(const Graph& /*graph*/, const ScheduleOptions& /*schedule*/,
                        Limits limits) const {
    return limits;
  }
  // What a program would reserve of the host's memory for keys, values and recurrent states.
  virtual uint64_t host_state_bytes(const Graph& /*graph*/, const FunctionOptions& /*function*/,
                                    const Limits& /*limits*/) const {
    return 0;
  }
  // For a backend with memory of its own, without allocating any.
  virtual std::optional<MemoryEstimate> estimate(const Graph& /*graph*/,
                                                 const FunctionOptions& /*function*/,
                                                 const Limits& /*limits*/) const {
    return std::nullopt;
  }
  // Throws, naming the op, if it cannot run the graph. The weights must outlive the program.
  virtual std::unique_ptr<Program> load(Graph graph, const FunctionOptions& function,
                                        const Limits& limits) const = 0;
};

}  // namespace isobit
