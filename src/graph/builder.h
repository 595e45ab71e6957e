#pragma once

#include "graph/graph.h"

namespace isobit {

// A node's result, while the graph is being built.
struct Value {
  int node;
};

// Builds a Graph, checking every shape, so that backends need not.
class GraphBuilder {
 public:
  // Labels the nodes that follow.
  void set_layer(int layer) { layer_ = layer; }

  int add_rope_table(RopeTable table);

  Value input(int width);
  Value embed(const Weight& table);
  Value matmul(const Weight& weight, Value x);
  Value rms_norm(Value x, std::vector<float> gain, float epsilon);
  Value rope(Value heads, int table, int head_size);
  // Returns the new cache, which any later attend may read.
  int store_kv(Value keys, Value values, int head_size);
  Value attend(Value queries, int cache, float scale, int window = 0);
  Value swiglu(Value gate, Value up);
  Value add(Value a, Value b);

  // Outputs are given for the wanted rows alone, and whatever only they depend on is computed for
  // those rows alone.
  Graph finish(const std::vector<Value>& outputs);

 private:
  int width(Value value) const { return graph_.nodes[value.node].width; }
  int add_weight(const Weight& weight);
  Value append(Op op, const std::vector<Value>& inputs, int width);

  Graph graph_;
  int layer_ = -1;
  int input_count_ = 0;
};

}  // namespace isobit
