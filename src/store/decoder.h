#pragma once

// What the families' converters share.

#include "store/plan.h"

namespace isobit::store {

// The rotary settings, in either spelling: rope_scaling beside rope_theta, or rope_parameters.
struct Rope {
  explicit Rope(const Field& config);

  Field parameters;
  Field type;
  std::string type_name;
  Field rotated_share;
  Field original_context;
  double base;
};

// A pre-norm transformer with a gated SiLU MLP. Constructing it reads the sizes, refuses what no
// family carries, and plans the keys and tensors that all have. A family adds its own.
class Decoder {
 public:
  Decoder(std::string_view architecture, const Field& model_config, Plan& plan);

  // Keys are given without the architecture's prefix.
  void set_count(std::string_view key, int64_t value);
  void set_real(std::string_view key, double value);
  void set_text(std::string_view key, std::string_view value);
  // From the config, or else the family's `usual` one.
  void set_norm_epsilon(double usual);
  // Adds a tensor to every layer. Names are given without the layer's prefix and ".weight".
  void add_to_layers(const TensorRule& rule);
  void add_vector(std::string_view name, const std::vector<float>& values);

  const Field config;
  const Rope rope;
  const int64_t vocabulary_size;
  const int64_t context;
  const int64_t layers;
  const int64_t width;
  const int64_t mlp_width;
  const int64_t heads;
  const int64_t kv_heads;
  const int64_t head_size;

 private:
  std::string key_prefix_;
  Plan& plan_;
};

void describe_llama(Decoder& model);
void describe_mistral(Decoder& model);
void describe_phi3(Decoder& model);

}  // namespace isobit::store
