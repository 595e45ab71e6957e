#include "backends/cpu/cpu_program.h"

#include <algorithm>

#include "backends/cpu/kv_memory.h"
#include "backends/cpu/packed_weights.h"
#include "base/float_mode.h"
#include "formats/formats.h"
#include "graph/host_values.h"

namespace isobit::cpu {
namespace {

int widest_matmul_input(const Graph& graph) {
  int widest = 0;
  for (const Weight& weight : graph.weights) widest = std::max(widest, weight.columns);
  return widest;
}

class CpuProgram final : public Program {
 public:
  CpuProgram(Graph graph, const FunctionOptions& function, const Limits& limits,
             const Kernels& kernels, int threads)
      : graph_(std::move(graph)),
        function_(function),
        kernels_(kernels),
        pool_(threads),
        values_(graph_, limits),
        kv_(graph_, limits),
        weights_(graph_, pool_) {
    const int columns = widest_matmul_input(graph_);
    groups_ =
        ReservedMemory(sizeof(WideGroup) * (columns / kGroupSize) * limits.rows, "activations");
    scratch_bytes_ =
        std::max(matmul_scratch_bytes(columns, limits.rows), AttendTask::kScratchBytes);
    scratch_ = ReservedMemory(scratch_bytes_ * threads, "scratch space");
    for (const RopeTable& table : graph_.rope_tables) {
      rotations_.emplace_back(static_cast<size_t>(limits.rows) * table.pairs());
    }
    row_blocks_.reserve(limits.rows);
  }

  SequenceStore& sequences() override { return kv_.sequences(); }

  void run(const Batch& batch) override {
    const StandardFloatMode float_mode;
    kv_.sequences().extend(batch);
    batch_ = &batch;
    quantized_node_ = -1;
    compute_rotations();
    for (index_ = 0; index_ < std::ssize(graph_.nodes); ++index_) {
      if (row_count() > 0) std::visit([this](const auto& op) { this->compute(op); }, node().op);
    }
  }

  std::span<const float> output(int index, int wanted_row) override {
    return values_.row(graph_.outputs[index], wanted_row);
  }

 private:
  struct RowBlock {
    int first;
    int count;
  };

  // These describe the node being computed.
  const Node& node() const { return graph_.nodes[index_]; }
  int row_count() const { return batch_->count(node().rows); }
  const Row& row(int index) const { return batch_->row(node().rows, index); }
  const float* in(int input, int index) const {
    return values_.row(node().inputs[input], index).data();
  }
  float* out(int index) const { return values_.row(index_, index).data(); }

  uint8_t* scratch(int thread) const { return scratch_.data() + thread * scratch_bytes_; }

  // Shares out runs of `count` things. A few runs a thread even out the finish; `least` keeps a run
  // worth handing over.
  template <class Work>
  void for_each_run(int count, int least, const Work& work) {
    constexpr int kRunsPerThread = 16;
    const int length = round_up(divide_up(count, kRunsPerThread * pool_.size()), least);
    pool_.for_each(divide_up(count, length), [&](int item, int thread) {
      work(item * length, std::min(count, (item + 1) * length), thread);
    });
  }

  template <class Work>
  void for_each_row(int count, const Work& work) {
    for_each_run(count, kTileTokens, [&](int first, int last, int /*thread*/) {
      for (int index = first; index < last; ++index) work(index);
    });
  }

  void compute_rotations() {
    for (size_t index = 0; index < rotations_.size(); ++index) {
      const RopeTable& table = graph_.rope_tables[index];
      for_each_row(batch_->count(RowSet::all), [&](int at) {
        const Row& rotated = batch_->rows[at];
        table.rotations(rotated.position, rotated.long_rope,
                        &rotations_[index][at * table.pairs()]);
      });
    }
  }

  void compute(const op::Input& op) {
    std::copy_n(batch_->inputs[op.index].data(), static_cast<size_t>(row_count()) * node().width,
                out(0));
  }

  void compute(const op::Embed& op) {
    for_each_row(row_count(), [&](int index) {
      weights_.decode_row(op.weight, row(index).token, values_.row(index_, index));
    });
  }

  // Neighbouring matmuls often share their input, which is then quantized once.
  MatMulInput prepare_input(const PackedMatrix& matrix) {
    MatMulInput input = {{}, matrix.columns, row_count(), in(0, 0), groups_.data()};
    visit_format(matrix.type, [&]<class Format>(Format) {
      input.form = input_form<Format>(function_.activations);
    });
    const bool ready = quantized_node_ == node().inputs[0] && quantized_form_ == input.form;
    if (ready || input.form == InputForm::floats) return input;
    const float bound = function_.activations == ActivationWidth::int8 ? kInt8Bound : kInt16Bound;
    for_each_row(input.tokens, [&](int token) { kernels_.quantize(input, bound, token); });
    quantized_node_ = node().inputs[0];
    quantized_form_ = input.form;
    return input;
  }

  void compute(const op::MatMul& op) {
    const PackedMatrix& matrix = weights_.matrix(op.weight);
    const MatMulInput input = prepare_input(matrix);
    // A new run starts its prefetching from cold, which matters only when memory is the limit.
    constexpr size_t kLeastBytes = 64 << 10;
    const int least = static_cast<int>(divide_up(kLeastBytes, matrix.panel_bytes * input.tokens));
    for_each_run(divide_up(matrix.rows, kPanelRows), least, [&](int first, int last, int thread) {
      kernels_.matmul(matrix, first, last, input, out(0), scratch(thread));
    });
  }

  void compute(const op::RmsNorm& op) {
    for_each_row(row_count(), [&](int index) {
      kernels_.rms_norm(in(0, index), op.gain.data(), node().width, op.epsilon, out(index));
    });
  }

  void compute(const op::Rope& op) {
    const RopeTable& table = graph_.rope_tables[op.table];
    for_each_row(row_count(), [&](int index) {
      const Rotation* rotations =
          &rotations_[op.table][(&row(index) - batch_->rows.data()) * table.pairs()];
      for (int at = 0; at < node().width; at += op.head_size) {
        kernels_.rotate_head(in(0, index) + at, op.head_size, rotations, table.pairs(),
                             table.pairing, out(index) + at);
      }
    });
  }

  // By head, since neighbouring rows share cache lines.
  void compute(const op::StoreKv& op) {
    const KvCache& cache = graph_.caches[op.cache];
    pool_.for_each(cache.heads, [&](int head, int /*thread*/) {
      const int at = head * cache.head_size;
      for (int index = 0; index < row_count(); ++index) {
        kernels_.store_kv(kv_.history(op.cache, head, row(index).sequence), row(index).position,
                          in(0, index) + at, in(1, index) + at);
      }
    });
  }

  // Cuts the rows into blocks of adjacent positions in one sequence.
  void find_row_blocks(int most_rows) {
    row_blocks_.clear();
    for (int first = 0; first < row_count(); first += row_blocks_.back().count) {
      row_blocks_.push_back({first, batch_->run_length(node().rows, first, most_rows)});
    }
  }

  void compute(const op::Attend& op) {
    const KvCache& cache = graph_.caches[op.cache];
    const int sharing = node().width / (cache.heads * cache.head_size);
    const int task_heads = std::min(sharing, AttendTask::kMaxQueries);
    const int parts = divide_up(sharing, task_heads);
    find_row_blocks(AttendTask::kMaxQueries / task_heads);
    const int blocks = static_cast<int>(row_blocks_.size());
    pool_.for_each(cache.heads * parts * blocks, [&](int item, int thread) {
      // Late rows take longest, so they go first.
      const RowBlock block = row_blocks_[blocks - 1 - item % blocks];
      const int kv_head = item / blocks / parts;
      const int skipped = item / blocks % parts * task_heads;
      const int at = (kv_head * sharing + skipped) * cache.head_size;
      const Row& first = row(block.first);
      kernels_.attend(
          {kv_.history(op.cache, kv_head, first.sequence), in(0, block.first) + at,
           out(block.first) + at, node().width, block.count,
           std::min(task_heads, sharing - skipped), first.position, op.window, op.scale},
          scratch(thread));
    });
  }

  void compute(const op::SwiGlu& /*op*/) {
    for_each_row(row_count(), [&](int index) {
      kernels_.swiglu(in(0, index), in(1, index), node().width, out(index));
    });
  }

  void compute(const op::Add& /*op*/) {
    for_each_row(row_count(), [&](int index) {
      kernels_.add(in(0, index), in(1, index), node().width, out(index));
    });
  }

  void compute(const op::SelectWanted& /*op*/) {
    for (int index = 0; index < row_count(); ++index) {
      std::copy_n(in(0, batch_->wanted[index]), node().width, out(index));
    }
  }

  Graph graph_;
  FunctionOptions function_;
  const Kernels& kernels_;
  ThreadPool pool_;
  HostValues values_;
  KvMemory kv_;
  PackedWeights weights_;
  ReservedMemory groups_;
  ReservedMemory scratch_;
  size_t scratch_bytes_;
  std::vector<std::vector<Rotation>> rotations_;  // for each table, [row][pair]
  std::vector<RowBlock> row_blocks_;

  const Batch* batch_ = nullptr;
  int index_ = 0;
  int quantized_node_ = -1;  // whose rows `groups_` holds
  InputForm quantized_form_ = InputForm::floats;
};

}  // namespace

std::unique_ptr<Program> make_program(Graph graph, const FunctionOptions& function,
                                      const Limits& limits, const Kernels& kernels, int threads) {
  return std::make_unique<CpuProgram>(std::move(graph), function, limits, kernels, threads);
}

}  // namespace isobit::cpu
