#include "support/random_model.h"

#include <cstring>

#include "base/fail.h"

namespace isobit::test {
namespace {

void add_keys(gguf::Writer& writer, const ModelShape& shape) {
  const auto set = [&](const char* key, int value) {
    writer.set_u32(shape.family + "." + key, value);
  };
  writer.set_text("general.architecture", shape.family);
  set("block_count", shape.layers);
  set("embedding_length", shape.width);
  set("feed_forward_length", shape.ffn_width);
  set("attention.head_count", shape.heads);
  set("attention.head_count_kv", shape.kv_heads);
  set("context_length", shape.context);
  writer.set_f32(shape.family + ".attention.layer_norm_rms_epsilon", 1e-5f);
  if (shape.family == "phi3") set("rope.dimension_count", shape.width / shape.heads * 3 / 4);
  if (shape.long_rope_from > 0) set("rope.scaling.original_context_length", shape.long_rope_from);
}

}  // namespace

gguf::Writer random_model_writer(const ModelShape& shape) {
  gguf::Writer writer;
  add_keys(writer, shape);
  Random random(1);
  const auto add = [&](const std::string& name, TensorType type, const std::vector<int64_t>& dims,
                       const std::vector<uint8_t>& bytes) {
    if (name + ".weight" == shape.leave_out) return;
    writer.add_tensor(name + ".weight", type, dims, [bytes](const auto& sink) { sink(bytes); });
  };
  const auto matrix = [&](const std::string& name, int rows, int columns) {
    add(name, shape.type, {columns, rows}, random_weights(random, shape.type, rows, columns));
  };
  const auto vector = [&](const std::string& name, int length, float low, float high) {
    std::vector<uint8_t> bytes(length * sizeof(float));
    for (size_t at = 0; at < bytes.size(); at += sizeof(float)) {
      const float value = uniform(random, low, high);
      std::memcpy(&bytes[at], &value, sizeof value);
    }
    add(name, TensorType::f32, {length}, bytes);
  };

  const int head_size = shape.width / shape.heads;
  const int kv_width = shape.kv_heads * head_size;
  matrix("token_embd", shape.vocabulary, shape.width);
  vector("output_norm", shape.width, 0.5f, 1.5f);
  if (!shape.tied) matrix("output", shape.vocabulary, shape.width);
  if (shape.long_rope_from > 0) {
    vector("rope_factors_short", head_size * 3 / 8, 1, 1.5f);
    vector("rope_factors_long", head_size * 3 / 8, 2, 30);
  }
  for (int layer = 0; layer < shape.layers; ++layer) {
    const std::string block = concat("blk.", layer, ".");
    vector(block + "attn_norm", shape.width, 0.5f, 1.5f);
    vector(block + "ffn_norm", shape.width, 0.5f, 1.5f);
    if (shape.family == "phi3") {
      matrix(block + "attn_qkv", shape.width + 2 * kv_width, shape.width);
      matrix(block + "ffn_up", 2 * shape.ffn_width, shape.width);
    } else {
      matrix(block + "attn_q", shape.width, shape.width);
      matrix(block + "attn_k", kv_width, shape.width);
      matrix(block + "attn_v", kv_width, shape.width);
      matrix(block + "ffn_gate", shape.ffn_width, shape.width);
      matrix(block + "ffn_up", shape.ffn_width, shape.width);
    }
    matrix(block + "attn_output", shape.width, shape.width);
    matrix(block + "ffn_down", shape.width, shape.ffn_width);
  }
  return writer;
}

std::vector<uint8_t> random_model(const ModelShape& shape) {
  return random_model_writer(shape).to_bytes();
}

}  // namespace isobit::test
