#include "store/decoder.h"

#include "base/fail.h"
#include "gguf/limits.h"
#include "store/limits.h"

namespace isobit::store {
namespace {

int64_t dimension(const Field& field) { return field.integer(1, gguf::kMaxDimension); }

int64_t read_head_size(const Field& config, int64_t width, int64_t heads) {
  if (const Field given = config["head_dim"]) return given.integer(2, kMaxHeadSize);
  if (width % heads != 0 || width / heads > kMaxHeadSize) {
    config["num_attention_heads"].expected(
        concat("a count that splits hidden_size ", width, " into heads of at most ", kMaxHeadSize));
  }
  return width / heads;
}

// A key that is left out has its default, but transformers cannot run with a null one.
double number_or_default(const Field& object, std::string_view key, double usual) {
  return object.has(key) ? object[key].positive() : usual;
}

void refuse_other_functions(const Field& config) {
  if (const Field quantization = config["quantization_config"]) {
    quantization["quant_method"]
        .otherwise(quantization)
        .unsupported("convert the unquantized model instead");
  }
  for (const char* key : {"attention_bias", "mlp_bias", "lm_head_bias", "rope_interleaved"}) {
    if (config[key].flag(false)) config[key].unsupported();
  }
  const std::string activation = config["hidden_act"].text("silu");
  if (activation != "silu" && activation != "swish")
    config["hidden_act"].unsupported("only silu is");
  config["layer_types"].for_each_item([](const Field& type) {
    if (type.text() != "full_attention") type.unsupported();
  });
}

}  // namespace

// Where a setting is in two places, the one that transformers obeys comes first.
Rope::Rope(const Field& config)
    : parameters(config["rope_scaling"].otherwise(config["rope_parameters"])),
      type(parameters["rope_type"].otherwise(parameters["type"])),
      type_name(type.text("default")),
      rotated_share(parameters["partial_rotary_factor"].otherwise(config["partial_rotary_factor"])),
      original_context(config["original_max_position_embeddings"].otherwise(
          parameters["original_max_position_embeddings"])),
      base(number_or_default(parameters.has("rope_theta") ? parameters : config, "rope_theta",
                             1e4)) {
  if (const Field per_layer = parameters["full_attention"]) per_layer.unsupported();
}

Decoder::Decoder(std::string_view architecture, const Field& model_config, Plan& plan)
    : config(model_config),
      rope(config),
      vocabulary_size(config["vocab_size"].integer(1, kMaxVocabulary)),
      context(config["max_position_embeddings"].integer(1, kMaxContext)),
      layers(config["num_hidden_layers"].integer(1, kMaxLayers)),
      width(dimension(config["hidden_size"])),
      mlp_width(dimension(config["intermediate_size"])),
      heads(dimension(config["num_attention_heads"])),
      kv_heads(dimension(config["num_key_value_heads"].otherwise(config["num_attention_heads"]))),
      head_size(read_head_size(config, width, heads)),
      key_prefix_(concat(architecture, ".")),
      plan_(plan) {
  refuse_other_functions(config);
  if (heads % kv_heads != 0) {
    config["num_key_value_heads"].expected(concat("a divisor of num_attention_heads ", heads));
  }
  if (head_size % 2 != 0) fail("config.json: expected an even head size, found ", head_size);

  plan.writer.set_text("general.architecture", architecture);
  set_count("vocab_size", vocabulary_size);
  set_count("context_length", context);
  set_count("block_count", layers);
  set_count("embedding_length", width);
  set_count("feed_forward_length", mlp_width);
  set_count("attention.head_count", heads);
  set_count("attention.head_count_kv", kv_heads);
  set_count("attention.key_length", head_size);
  set_count("attention.value_length", head_size);
  set_real("rope.freq_base", rope.base);

  const bool tied = config["tie_word_embeddings"].flag(false);
  plan.rules = {{"model.embed_tokens.weight", "token_embd.weight", {vocabulary_size, width}},
                {"model.norm.weight", "output_norm.weight", {width}},
                {"lm_head.weight", "output.weight", {vocabulary_size, width}, tied}};
  add_to_layers({"input_layernorm", "attn_norm", {width}});
  add_to_layers({"self_attn.o_proj", "attn_output", {width, heads * head_size}});
  add_to_layers({"post_attention_layernorm", "ffn_norm", {width}});
  add_to_layers({"mlp.down_proj", "ffn_down", {width, mlp_width}});
}

void Decoder::set_count(std::string_view key, int64_t value) {
  plan_.writer.set_u32(concat(key_prefix_, key), value);
}

void Decoder::set_real(std::string_view key, double value) {
  plan_.writer.set_f32(concat(key_prefix_, key), value);
}

void Decoder::set_text(std::string_view key, std::string_view value) {
  plan_.writer.set_text(concat(key_prefix_, key), value);
}

void Decoder::set_norm_epsilon(double usual) {
  set_real("attention.layer_norm_rms_epsilon", number_or_default(config, "rms_norm_eps", usual));
}

void Decoder::add_to_layers(const TensorRule& rule) {
  for (int64_t layer = 0; layer < layers; ++layer) {
    TensorRule& added = plan_.rules.emplace_back(rule);
    added.source = concat("model.layers.", layer, ".", rule.source, ".weight");
    added.target = concat("blk.", layer, ".", rule.target, ".weight");
  }
}

void Decoder::add_vector(std::string_view name, const std::vector<float>& values) {
  plan_.writer.add_tensor(
      concat(name, ".weight"), TensorType::f32, {std::ssize(values)},
      [values](const gguf::ByteSink& sink) {
        sink({reinterpret_cast<const uint8_t*>(values.data()), values.size() * sizeof(float)});
      });
}

}  // namespace isobit::store
