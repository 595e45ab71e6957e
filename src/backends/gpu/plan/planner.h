#pragma once

#include <map>

#include "backends/gpu/plan/buffers.h"
#include "backends/gpu/plan/calls.h"
#include "backends/gpu/plan/step_writer.h"

namespace isobit::gpu {

// Turns a graph into the calls for one step of a bucket, fusing neighbouring nodes by their
// pattern. An output is always written as floats, but it changes no fusion.
class Planner {
 public:
  // Throws, naming the first op that no call computes.
  static void require_known_ops(const Graph& graph, std::string_view backend);
  static std::vector<Call> plan(const Graph& graph, const Buffers& buffers, const Bucket& bucket,
                                bool tensor_cores = true, bool always_gates_long = false);

 private:
  struct Grouping {
    bool operator==(const Grouping&) const = default;
    int route;
    int block_places;
    bool padded;
  };
  struct Spread {
    std::vector<int> inputs;
    bool in_places;  // or else in the order of the pairs
  };

  Planner(const Graph& graph, const Buffers& buffers, const Bucket& bucket);

  int node_count() const { return static_cast<int>(graph_.nodes.size()); }
  const Node& node(int index) const { return graph_.nodes[index]; }
  Rows rows(int index) const { return bucket_.rows(node(index).rows, buffers_.step_words); }
  float* floats(int index) const { return buffers_.rows[index]; }
  const float* input(int index, int which) const { return floats(node(index).inputs[which]); }
  int input_width(int index, int which) const { return node(node(index).inputs[which]).width; }

  // Only nodes that are computed for the same rows can share a call.
  bool has_same_rows(int a, int b) const {
    return bucket_.stored_as(node(a).rows) == bucket_.stored_as(node(b).rows);
  }
  // The node at `index`, if there is one and it is an Op whose first input is `source`.
  template <class Op>
  const Op* reader(int index, int source) const {
    const Op* op = index < node_count() ? std::get_if<Op>(&node(index).op) : nullptr;
    return op != nullptr && node(index).inputs[0] == source && has_same_rows(index, source)
               ? op
               : nullptr;
  }

  // planner.cpp
  void add_step();
  void borrow_weights(size_t first_call);
  MapArgs map_args(int index);
  NormArgs norm_args(int index);
  call::Copy& copy(int index, const float* from, int width, const MapOutput& to);
  bool normalizes_heads(int index) const;
  static void add(const op::Input& /*op*/, int /*index*/) {}
  void add(const op::Embed& op, int index);
  void add(const op::RmsNorm& op, int index);
  void add(const op::LayerNorm& op, int index);
  void add(const op::Scale& op, int index);
  void add(const op::Columns& op, int index);
  void add(const op::Activate& op, int index);
  void add(const op::Add& op, int index);
  void add(const op::Convolve& op, int index);
  void add(const op::DeltaNet& op, int index);
  void add(const op::SelectWanted& op, int index);
  void add(const op::Delegate& op, int index);

  // plan_matmuls.cpp
  const InputForm& form_of(int matmul) const;
  bool multiplies_quantized(int index) const;
  bool reads_plain_rows(int index) const;
  RowOutput output(int index);
  MapOutput map_output(int index);
  QuantizedRows claim_quantized(int source, const InputForm& form);
  MatMulArgs::Part part(int index) const;
  QuantizedRows prepare_input(int index);
  void add_siblings(int index, MatMulArgs& args);
  void multiply_floats(int index, MatMulArgs args);
  call::MultiplyQuantized* last_plain_matmul();
  void announce(const DeviceMatrix& matrix);
  bool gate_in_matmul(const call::Activate& activation, int index);
  void multiply(int index);
  void add(const op::MatMul& /*op*/, int index) { multiply(index); }
  void add(const op::ExpertMatMul& /*op*/, int index) { multiply(index); }

  // plan_experts.cpp
  bool has_lone_pairs(int index) const;
  bool has_few_pairs(int index) const;
  bool groups_by_expert(int index) const;
  ExpertRouting routing(int index) const;
  ExpertRouting group(int matmul, int block_places, bool padded);
  MapOutput claim_spread(int matmul);
  QuantizedRows prepare_spread(int matmul);
  void fuse_gating(int index, call::MultiplyExperts& call);
  void fuse_mixing(int index, call::MultiplyExperts& call);
  void multiply_few_pairs(int index, const MatMulArgs& args);
  call::MixExperts* mix_added_by(int sum);
  void add(const op::Route& op, int index);
  void add(const op::MixExperts& op, int index);

  // plan_long_sums.cpp
  using LongInput = std::pair<int, ptrdiff_t>;  // a node, and the calls up to its grouping
  bool multiplies_long(int index) const;
  bool groups_long(int matmul) const;
  ExpertRouting long_routing(int matmul);
  LongInput long_input_of(int matmul) const;
  call::QuantizeLong claim_long(int matmul);
  std::pair<int, float*> long_reader(int index) const;
  // These two return false, and plan nothing, unless they can quantize for a matmul too.
  bool normalize_long(int index, int sum = -1);
  bool activate_long(const op::Activate& op, int index);
  void multiply_long(int index);

  // plan_heads.cpp
  int head_size_of(int index) const;
  bool is_left_to_its_reader(int index) const;
  HeadJob read_heads(int source, int head_size);
  void add_heads(int index);
  HeadJob query_job(int attend);
  void add(const op::Rope& /*op*/, int index) { add_heads(index); }
  void add(const op::StoreKv& op, int index);
  void add(const op::Attend& op, int index);

  const Graph& graph_;
  const Buffers& buffers_;
  const Bucket& bucket_;
  bool tensor_cores_ = true;
  bool always_gates_long_ = false;  // or else only for many columns
  std::vector<Call> calls_;
  std::vector<int> readers_;
  std::vector<bool> planned_;
  std::vector<int> borrowers_;  // the nodes with lent weights that are still to be planned
  // By form: whose rows the plain buffer holds, and which inputs the experts' buffer does.
  std::map<InputForm, int> quantized_node_;
  std::map<InputForm, Spread> spread_inputs_;
  std::map<InputForm, LongInput> long_inputs_;
  Grouping grouping_ = {-1};
  int queries_node_ = -1;  // the Attend whose queries are ready
};

}  // namespace isobit::gpu
