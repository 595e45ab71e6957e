#pragma once

// A model as backends see it: a list of coarse ops. Each node yields one f32 row per token.

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/tensor_type.h"
#include "graph/ops.h"
#include "numerics/rope.h"
#include "os/mapped_file.h"

namespace isobit {

class WeightLoader;
struct LentExperts;

// A matrix as it lies in the model's file.
struct Weight {
  std::string name;
  TensorType type;
  int rows;
  int columns;
  const uint8_t* data;
  const MappedFile* mapping = nullptr;
  // If set, `data` is of this type, and a backend must requantize it: see weights/requantize.h.
  std::optional<TensorType> file_type;
  bool is_lent = false;  // if so, it has no data: see LentExperts

  TensorType stored_type() const { return file_type.value_or(type); }
  const uint8_t* row(int index) const { return data + index * row_bytes(stored_type(), columns); }
  // Part of a fused matrix.
  Weight slice(int first_row, int count) const;
  // Frees the memory that holds these rows, for a backend that has made its own copy.
  void release(int first_row, int count) const;
};

struct RopeTable {
  RopePairing pairing;
  std::vector<double> turns;       // per position, for each pair
  std::vector<double> long_turns;  // for rows with `long_rope` set
  RopeMagnitude magnitude = {};

  int pairs() const { return static_cast<int>(turns.size()); }
  void rotations(int position, bool long_rope, Rotation* out) const;
};

struct KvCache {
  int heads;
  int head_size;
  int window;  // how many keys a row sees; 0: all
};

// Which of a batch's rows a node is computed for. Each set holds the next. The rows of `logits` are
// the first of `wanted`, so a node of that set reads the others' rows in place.
enum class RowSet { all, wanted, logits };

struct Node {
  Op op;
  std::vector<int> inputs;  // earlier nodes
  int width;
  int layer;  // -1 outside the layers
  RowSet rows = RowSet::all;
  std::vector<float> gain;
  std::vector<float> bias;

  std::string_view op_name() const;
  // The weight of a MatMul or an ExpertMatMul, or else -1.
  int multiplied_weight() const;
};

struct Graph {
  int layer_count() const;
  // Whether a sequence overwrites some of its state as it goes. Such a state cannot always be cut
  // back, and takes memory for each sequence rather than for each token.
  bool forgets() const;

  std::vector<Weight> weights;
  std::vector<RopeTable> rope_tables;
  std::vector<KvCache> caches;
  std::vector<int> states;  // the floats that each recurrent op keeps for a sequence
  std::vector<Node> nodes;
  std::vector<int> outputs;  // nodes whose rows the caller can read after a run
  bool causal = true;        // if not, a row sees its whole sequence, which must come in one batch
  bool staged = false;       // if so, a run computes only the batch's stage, which is one layer
  std::shared_ptr<WeightLoader> loader;             // may be null
  std::shared_ptr<const LentExperts> lent_experts;  // likewise
};

[[noreturn]] void refuse_op(std::string_view backend, const Node& node,
                            std::string_view detail = "");

// Throws, naming the first op for which has(op) is false.
template <class Has>
void require_ops(const Graph& graph, std::string_view backend, const Has& has) {
  for (const Node& node : graph.nodes) {
    if (!std::visit(has, node.op)) refuse_op(backend, node);
  }
}

// Null if there are none.
inline const float* data_or_null(const std::vector<float>& values) {
  return values.empty() ? nullptr : values.data();
}

}  // namespace isobit
