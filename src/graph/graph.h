#pragma once

// A model as backends see it: a list of coarse ops. Each node yields one f32 row per token.

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/mapped_file.h"
#include "formats/tensor_type.h"
#include "numerics/rope.h"

namespace isobit {

// A matrix as it lies in the model's file.
struct Weight {
  std::string name;
  TensorType type;
  int rows;
  int columns;
  const uint8_t* data;
  const MappedFile* mapping = nullptr;

  const uint8_t* row(int index) const { return data + index * row_bytes(type, columns); }
  // Part of a fused matrix.
  Weight slice(int first_row, int count) const;
  // Frees the memory that holds these rows, for a backend that has made its own copy.
  void release(int first_row, int count) const;
};

struct RopeTable {
  RopePairing pairing;
  std::vector<double> turns;       // per position, for each pair
  std::vector<double> long_turns;  // for rows with `long_rope` set
  float magnitude = 1;

  int pairs() const { return static_cast<int>(turns.size()); }
  void rotations(int position, bool long_rope, Rotation* out) const;
};

struct KvCache {
  int heads;
  int head_size;
};

namespace op {

// Fields named weight, table and cache are indices into the Graph's lists.

struct Input {  // rows given with the batch
  static constexpr std::string_view kName = "input";
  int index;
};
struct Embed {  // each token's row of a weight
  static constexpr std::string_view kName = "embed";
  int weight;
};
struct MatMul {  // (x)
  static constexpr std::string_view kName = "matmul";
  int weight;
};
struct RmsNorm {  // (x)
  static constexpr std::string_view kName = "rms_norm";
  std::vector<float> gain;
  float epsilon;
};
struct Rope {  // (heads)
  static constexpr std::string_view kName = "rope";
  int table;
  int head_size;
};
struct StoreKv {  // (keys, values); yields nothing
  static constexpr std::string_view kName = "store_kv";
  int cache;
};
struct Attend {  // (queries), over the keys up to each row's own position
  static constexpr std::string_view kName = "attend";
  int cache;
  float scale;
  int window;  // how many keys a row sees; 0: all
};
struct SwiGlu {  // (gate, up)
  static constexpr std::string_view kName = "swiglu";
};
struct Add {  // (a, b)
  static constexpr std::string_view kName = "add";
};
struct SelectWanted {  // (x), from all rows to the wanted ones
  static constexpr std::string_view kName = "select_wanted";
};

}  // namespace op

using Op = std::variant<op::Input, op::Embed, op::MatMul, op::RmsNorm, op::Rope, op::StoreKv,
                        op::Attend, op::SwiGlu, op::Add, op::SelectWanted>;

// Which of a batch's rows a node is computed for.
enum class RowSet { all, wanted };

struct Node {
  Op op;
  std::vector<int> inputs;  // earlier nodes
  int width;
  int layer;  // -1 outside the layers
  RowSet rows = RowSet::all;

  std::string_view op_name() const;
};

struct Graph {
  std::vector<Weight> weights;
  std::vector<RopeTable> rope_tables;
  std::vector<KvCache> caches;
  std::vector<Node> nodes;
  std::vector<int> outputs;  // nodes whose rows the caller can read after a run
};

}  // namespace isobit
