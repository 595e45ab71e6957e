#include <cmath>
#include <numbers>

#include "store/decoder.h"
#include "store/limits.h"

namespace isobit::store {
namespace {

// What Llama 3 divides each frequency by. The steps round to float as PyTorch's do, where a number
// over a tensor is a reciprocal and a product, so that the bytes are those of other converters.
std::vector<float> llama3_factors(const Decoder& model) {
  const Field& parameters = model.rope.parameters;
  const float factor = parameters["factor"].positive();
  const double low = parameters["low_freq_factor"].positive();
  const double high = parameters["high_freq_factor"].positive();
  if (high <= low) parameters["high_freq_factor"].expected("more than low_freq_factor");
  const float original = model.rope.original_context.integer(1, kMaxContext);
  const double base = static_cast<float>(model.rope.base);

  std::vector<float> factors;
  for (int64_t i = 0; i < model.head_size; i += 2) {
    const double exponent = static_cast<float>(i) / static_cast<float>(model.head_size);
    const float frequency = 1 / static_cast<float>(std::pow(base, exponent));
    const float wavelength = 1 / frequency * (2 * std::numbers::pi_v<float>);
    if (wavelength < original / high) {
      factors.push_back(1);
    } else if (wavelength > original / low) {
      factors.push_back(factor);
    } else {
      const float blend =
          (1 / wavelength * original - static_cast<float>(low)) / static_cast<float>(high - low);
      factors.push_back(1 / ((1 - blend) / factor + blend));
    }
  }
  return factors;
}

void describe_rope(Decoder& model) {
  const Rope& rope = model.rope;
  if (rope.rotated_share.positive(1) != 1) rope.rotated_share.unsupported();
  model.set_count("rope.dimension_count", model.head_size);
  if (rope.type_name == "llama3") {
    model.add_vector("rope_freqs", llama3_factors(model));
  } else if (rope.type_name == "linear") {
    model.set_text("rope.scaling.type", "linear");
    model.set_real("rope.scaling.factor", rope.parameters["factor"].positive());
  } else if (rope.type_name != "default") {
    rope.type.unsupported("the known types for llama are default, linear and llama3");
  }
}

}  // namespace

void describe_llama(Decoder& model) {
  model.set_norm_epsilon(1e-6);
  describe_rope(model);
  const int64_t head = model.head_size;
  const std::vector<int64_t> query_shape = {model.heads * head, model.width};
  const std::vector<int64_t> kv_shape = {model.kv_heads * head, model.width};
  // transformers rotates dimension i with i + head / 2; a GGUF llama rotates neighbours.
  model.add_to_layers({"self_attn.q_proj", "attn_q", query_shape, false, head});
  model.add_to_layers({"self_attn.k_proj", "attn_k", kv_shape, false, head});
  model.add_to_layers({"self_attn.v_proj", "attn_v", kv_shape});
  model.add_to_layers({"mlp.gate_proj", "ffn_gate", {model.mlp_width, model.width}});
  model.add_to_layers({"mlp.up_proj", "ffn_up", {model.mlp_width, model.width}});
}

// Mistral is llama as long as its window hides nothing.
void describe_mistral(Decoder& model) {
  constexpr int64_t kDefaultWindow = 4096;
  const Field window = model.config["sliding_window"];
  if (!model.config.has("sliding_window") && kDefaultWindow < model.context) {
    window.expected("null, since Mistral's default window is not supported");
  }
  if (window && window.integer(1, kMaxContext) < model.context) {
    window.unsupported("it must be null or at least max_position_embeddings");
  }
  describe_llama(model);
}

}  // namespace isobit::store
