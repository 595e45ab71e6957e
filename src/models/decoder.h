#pragma once

#include "graph/builder.h"
#include "models/model.h"
#include "models/model_file.h"

namespace isobit {

struct DecoderShape {
  explicit DecoderShape(const ModelFile& file);

  int layers;
  int width;
  int ffn_width;
  int heads;
  int kv_heads;
  int head_size;
  int query_width;
  int kv_width;
  int rope_pairs;
  int vocabulary;
  int context;
  float epsilon;
};

struct AttentionWeights {
  Weight query;
  Weight key;
  Weight value;
  Weight output;
};

// The blocks that decoder families are written from.
class Decoder {
 public:
  explicit Decoder(ModelFile& file) : file_(file), shape_(file) {}

  const DecoderShape& shape() const { return shape_; }
  GraphBuilder& graph() { return graph_; }

  // Names passed to `matrix` and `norm` are then within this layer.
  void begin_layer(int layer);
  Weight matrix(std::string_view name, int rows, int columns);

  // Turns per position for each rotary pair, each divided by its factor if the tensor exists.
  std::vector<double> rope_turns(const std::string& factors_tensor);

  Value embed();
  Value norm(Value x, std::string_view name);
  Value attention(Value x, const AttentionWeights& weights, int rope_table, int window = 0);
  Value gated_mlp(Value x, const Weight& gate, const Weight& up, const Weight& down);
  // Adds the final norm and the output matrix, which may be tied to the embedding.
  Model finish(Value x);

 private:
  ModelFile& file_;
  DecoderShape shape_;
  GraphBuilder graph_;
  std::string prefix_;
};

}  // namespace isobit
