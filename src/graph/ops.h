#pragma once

// The ops that a graph is made of. Each comment starts with the op's inputs. Fields named weight,
// table, cache and state are indices into the Graph's lists. `gain` and `bias` are the node's.

#include <functional>
#include <span>
#include <string_view>
#include <variant>

#include "numerics/activation.h"

namespace isobit {
namespace op {

struct Input {  // rows given with the batch
  static constexpr std::string_view kName = "input";
  int index;
};
struct Embed {  // one row of a weight
  static constexpr std::string_view kName = "embed";
  enum class By { token, position, segment };
  int weight;
  By by;
};
struct MatMul {  // (x), plus any bias
  static constexpr std::string_view kName = "matmul";
  int weight;
};
struct RmsNorm {  // (x), in pieces as long as the gain
  static constexpr std::string_view kName = "rms_norm";
  float epsilon;
};
struct LayerNorm {  // (x), with a gain and a bias
  static constexpr std::string_view kName = "layer_norm";
  float epsilon;
};
struct Scale {  // (x) times the gain, which has one element or a whole row
  static constexpr std::string_view kName = "scale";
};
struct Columns {  // (x): from every `period` elements, the `count` that start at `first`
  static constexpr std::string_view kName = "columns";
  int first;
  int count;
  int period;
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
struct Attend {  // (queries); any bias is each head's sink
  static constexpr std::string_view kName = "attend";
  int cache;
  float scale;
};
struct Activate {  // (x) or (x, up); beside `up`, x may be a single element
  static constexpr std::string_view kName = "activate";
  Activation kind;
  float limit;
};
struct Add {  // (a, b)
  static constexpr std::string_view kName = "add";
};
struct Route {  // (logits), to a route as in numerics/experts.h; any gain is for each expert
  static constexpr std::string_view kName = "route";
  int chosen;
};
// (x, route), to each chosen expert's product plus its part of any bias. The weight is the experts'
// matrices, one under another. x is one input for all, or one for each.
struct ExpertMatMul {
  static constexpr std::string_view kName = "expert_matmul";
  int weight;
  int experts;
  int chosen;
};
struct MixExperts {  // (each chosen expert's row, route)
  static constexpr std::string_view kName = "mix_experts";
  int chosen;
};
struct Convolve {  // (x), causally, then SiLU; the gain is [tap][channel], oldest tap first
  static constexpr std::string_view kName = "convolve";
  int state;
  int taps;
};
// (queries, keys and values in one row, alpha, beta). The gain is each value head's decay rate, and
// the bias is added to alpha. Value head h uses key head h mod key_heads.
struct DeltaNet {
  static constexpr std::string_view kName = "delta_net";
  int state;
  int key_heads;
  int key_size;
  int value_size;
  float epsilon;
};
struct SelectWanted {  // (x), from all rows to the wanted ones
  static constexpr std::string_view kName = "select_wanted";
};
struct Delegate {  // (any), computed by the host, which gets every row at once
  static constexpr std::string_view kName = "delegate";
  std::function<void(int rows, std::span<const float* const> inputs, float* out)> compute;
};

}  // namespace op

using Op = std::variant<op::Input, op::Embed, op::MatMul, op::RmsNorm, op::LayerNorm, op::Scale,
                        op::Columns, op::Rope, op::StoreKv, op::Attend, op::Activate, op::Add,
                        op::Route, op::ExpertMatMul, op::MixExperts, op::Convolve, op::DeltaNet,
                        op::SelectWanted, op::Delegate>;

}  // namespace isobit
