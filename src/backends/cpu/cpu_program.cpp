#include "backends/cpu/cpu_program.h"

#include <algorithm>

#include "backends/cpu/attender.h"
#include "backends/cpu/multiplier.h"
#include "backends/cpu/packed_weights.h"
#include "backends/cpu/row_drawer.h"
#include "backends/cpu/sequence_memory.h"
#include "backends/interface/logprobs.h"
#include "base/float_mode.h"
#include "graph/host_values.h"
#include "numerics/experts.h"

namespace isobit::cpu {
namespace {

class CpuProgram final : public Program {
 public:
  CpuProgram(Graph graph, const FunctionOptions& function, const Limits& limits,
             const Kernels& kernels, const LogitKernels& logit_kernels, int threads)
      : graph_(std::move(graph)),
        function_(function),
        kernels_(kernels),
        pool_(threads),
        values_(graph_, limits),
        memory_(graph_, limits, kv_narrow(function)),
        weights_(graph_, kernels_.long_sums, pool_),
        multiplier_(graph_, limits, kernels_, pool_),
        attender_(kernels_, pool_, memory_),
        drawer_(logit_kernels, pool_) {
    for (const RopeTable& table : graph_.rope_tables) {
      rotations_.emplace_back(static_cast<size_t>(limits.rows) * table.pairs());
    }
    row_blocks_.reserve(limits.rows);
  }

  template <class Op>
  static constexpr bool computes() {
    return requires(CpuProgram & self, const Op& op) { self.compute(op); };
  }

  SequenceStore& sequences() override { return memory_.sequences(); }

  void run(const Batch& batch) override {
    const StandardFloatMode float_mode;
    memory_.sequences().extend(batch);
    batch_ = &batch;
    multiplier_.forget_source();
    compute_rotations();
    for (index_ = 0; index_ < std::ssize(graph_.nodes); ++index_) {
      if (row_count() == 0) continue;
      std::visit(
          [this]<class Op>(const Op& op) {
            if constexpr (computes<Op>()) this->compute(op);
          },
          node().op);
    }
    drawer_.draw(batch.draws, [this](int wanted_row) { return output(0, wanted_row); });
  }

  std::optional<HashedDraw> drawn(int wanted_row) const override {
    return drawer_.drawn(wanted_row);
  }

  std::span<const float> output(int index, int wanted_row) override {
    return values_.row(graph_.outputs[index], wanted_row);
  }

  std::vector<Logprobs> logprobs(std::span<const ChosenToken> rows, int top_count) override {
    std::vector<Logprobs> found(rows.size());
    pool_.for_each(static_cast<int>(rows.size()), [&](int index, int /*thread*/) {
      found[index] = logprobs_of(output(0, rows[index].wanted_row), rows[index].token, top_count,
                                 kernels_.sum_masses);
    });
    return found;
  }

  Bytes panels(int weight) const override {
    const PackedMatrix& matrix = weights_.matrix(weight);
    return {matrix.data, divide_up(matrix.rows, kPanelRows) * matrix.panel_bytes};
  }

 private:
  // These describe the node being computed.
  const Node& node() const { return graph_.nodes[index_]; }
  int row_count() const { return batch_->count(graph_, node()); }
  const Row& row(int index) const { return batch_->row(node().rows, index); }
  const float* in(int input, int index) const {
    return values_.row(node().inputs[input], index).data();
  }
  int input_width(int input) const { return graph_.nodes[node().inputs[input]].width; }
  float* out(int index) const { return values_.row(index_, index).data(); }

  template <class Work>
  void for_each_row(int count, const Work& work) {
    for_each_run(pool_, count, kTileTokens, [&](int first, int last, int /*thread*/) {
      for (int index = first; index < last; ++index) work(index);
    });
  }

  void compute_rotations() {
    for (size_t index = 0; index < rotations_.size(); ++index) {
      const RopeTable& table = graph_.rope_tables[index];
      for_each_row(batch_->count(RowSet::all), [&](int at) {
        const Row& rotated = batch_->rows[at];
        table.rotations(rotated.rope_position(), rotated.long_rope,
                        &rotations_[index][at * table.pairs()]);
      });
    }
  }

  void compute(const op::Input& op) {
    std::copy_n(batch_->inputs[op.index].data(), static_cast<size_t>(row_count()) * node().width,
                out(0));
  }

  void compute(const op::Embed& op) {
    const auto embed = [&](int index) {
      weights_.decode_row(op.weight, row(index).index_for(op.by), values_.row(index_, index));
    };
    if (weights_.matrix(op.weight).data != nullptr) return for_each_row(row_count(), embed);
    // On this thread, since a row that is requantized here may be refused.
    for (int index = 0; index < row_count(); ++index) embed(index);
  }

  Multiplier::Job matmul_job(int index) const {
    const Node& matmul = graph_.nodes[index];
    const int weight = matmul.multiplied_weight();
    return {weights_.matrix(weight),       input_encoding(graph_.weights[weight].type, function_),
            data_or_null(matmul.bias),     values_.row(matmul.inputs[0], 0).data(),
            batch_->count(graph_, matmul), values_.row(index, 0).data()};
  }

  // For an op that a matmul usually follows, which then takes each row as it is made.
  template <class Work>
  void make_matmul_rows(const Work& work) {
    const Node* next = index_ + 1 < std::ssize(graph_.nodes) ? &node() + 1 : nullptr;
    if (next != nullptr && std::holds_alternative<op::MatMul>(next->op) &&
        next->inputs[0] == index_ && batch_->count(graph_, *next) == row_count()) {
      multiplier_.make_input(matmul_job(index_ + 1), index_, std::cref(work));
    } else {
      for_each_row(row_count(), work);
    }
  }

  void compute(const op::MatMul& /*op*/) {
    multiplier_.multiply(matmul_job(index_), node().inputs[0]);
  }

  void compute(const op::ExpertMatMul& op) {
    multiplier_.multiply_experts(matmul_job(index_), op, in(1, 0),
                                 input_width(0) == graph_.weights[op.weight].columns);
  }

  void compute(const op::Route& op) {
    for_each_row(row_count(), [&](int index) {
      route_row(in(0, index), input_width(0), op.chosen, data_or_null(node().gain), out(index));
    });
  }

  void compute(const op::MixExperts& op) {
    for_each_row(row_count(), [&](int index) {
      kernels_.mix_experts(in(0, index), in(1, index), op.chosen, node().width, out(index));
    });
  }

  void compute(const op::RmsNorm& op) {
    const auto length = static_cast<int>(node().gain.size());
    make_matmul_rows([&](int index) {
      for (int at = 0; at < node().width; at += length) {
        kernels_.rms_norm(in(0, index) + at, node().gain.data(), length, op.epsilon,
                          out(index) + at);
      }
    });
  }

  void compute(const op::LayerNorm& op) {
    make_matmul_rows([&](int index) {
      kernels_.layer_norm(in(0, index), node().gain.data(), node().bias.data(), node().width,
                          op.epsilon, out(index));
    });
  }

  void compute(const op::Scale& /*op*/) {
    for_each_row(row_count(), [&](int index) {
      kernels_.scale(in(0, index), node().gain.data(), node().gain.size() == 1, node().width,
                     out(index));
    });
  }

  void compute(const op::Columns& op) {
    for_each_row(row_count(), [&](int index) {
      for (int piece = 0; piece < node().width / op.count; ++piece) {
        std::copy_n(in(0, index) + piece * op.period + op.first, op.count,
                    out(index) + piece * op.count);
      }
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
      const int count = row_count();
      for (int index = 0; index < count; ++index) {
        // A head's rows are too far apart for the CPU to see them coming.
        const int ahead = std::min(index + 4, count - 1);
        for (int i = at; i < at + cache.head_size; i += kLineWords) {
          __builtin_prefetch(in(0, ahead) + i);
          __builtin_prefetch(in(1, ahead) + i);
        }
        kernels_.store_kv(memory_.history(op.cache, head, row(index).sequence), row(index).position,
                          in(0, index) + at, in(1, index) + at);
      }
    });
  }

  void compute(const op::Attend& op) {
    attender_.attend({op, node(), graph_.caches[op.cache], *batch_, in(0, 0), out(0)});
  }

  // Calls work(rows, state, part) for `parts` parts of each sequence, whose state starts as zeros.
  template <class Work>
  void for_each_sequence(int state, int parts, const Work& work) {
    row_blocks_.clear();
    for (int first = 0; first < row_count(); first += row_blocks_.back().count) {
      row_blocks_.push_back({first, batch_->run_length(node().rows, first, row_count())});
    }
    for (const RowBlock block : row_blocks_) {
      const Row& first = row(block.first);
      if (first.position == 0)
        std::fill_n(memory_.state(state, first.sequence), graph_.states[state], 0.0f);
    }
    pool_.for_each(static_cast<int>(row_blocks_.size()) * parts, [&](int item, int /*thread*/) {
      const RowBlock block = row_blocks_[item / parts];
      work(block, memory_.state(state, row(block.first).sequence), item % parts);
    });
  }

  void compute(const op::Convolve& op) {
    constexpr int kChannels = 512;
    const int width = node().width;
    for_each_sequence(op.state, divide_up(width, kChannels),
                      [&](RowBlock block, float* state, int part) {
                        const int at = part * kChannels;
                        kernels_.convolve({in(0, block.first) + at, &node().gain[at], state + at,
                                           out(block.first) + at, width,
                                           std::min(kChannels, width - at), block.count, op.taps});
                      });
  }

  void compute(const op::DeltaNet& op) {
    const int heads = input_width(1);
    const int key_width = op.key_heads * op.key_size;
    for_each_sequence(op.state, heads, [&](RowBlock block, float* state, int head) {
      const float* qkv = in(0, block.first);
      const float* queries = qkv + head % op.key_heads * op.key_size;
      const int at = head * op.value_size;
      kernels_.delta_net({op, queries, queries + key_width, qkv + 2 * key_width + at,
                          in(1, block.first) + head, in(2, block.first) + head, node().gain[head],
                          node().bias[head], state + at * op.key_size, out(block.first) + at,
                          input_width(0), heads, block.count});
    });
  }

  void compute(const op::Activate& op) {
    make_matmul_rows([&](int index) {
      kernels_.activate(op, in(0, index), input_width(0) < node().width,
                        node().inputs.size() > 1 ? in(1, index) : nullptr, node().width,
                        out(index));
    });
  }

  void compute(const op::Delegate& op) {
    std::vector<const float*> inputs(node().inputs.size());
    for (int i = 0; i < std::ssize(inputs); ++i) inputs[i] = in(i, 0);
    op.compute(row_count(), inputs, out(0));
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
  const Kernels kernels_;
  ThreadPool pool_;
  HostValues values_;
  SequenceMemory memory_;
  PackedWeights weights_;
  Multiplier multiplier_;
  Attender attender_;
  RowDrawer drawer_;
  std::vector<std::vector<Rotation>> rotations_;  // for each table, [row][pair]
  std::vector<RowBlock> row_blocks_;

  const Batch* batch_ = nullptr;
  int index_ = 0;
};

}  // namespace

std::unique_ptr<Program> make_program(Graph graph, const FunctionOptions& function,
                                      const Limits& limits, const Kernels& kernels,
                                      const LogitKernels& logit_kernels, int threads) {
  require_ops(graph, "cpu", []<class Op>(const Op&) { return CpuProgram::computes<Op>(); });
  return std::make_unique<CpuProgram>(std::move(graph), function, limits, kernels, logit_kernels,
                                      threads);
}

}  // namespace isobit::cpu
