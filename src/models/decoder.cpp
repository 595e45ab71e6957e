#include "models/decoder.h"

#include "base/fail.h"
#include "numerics/attention.h"

namespace isobit {
namespace {

constexpr int kMaxLayers = 1024;
constexpr int kMaxWidth = 1 << 18;
constexpr int kMaxHeads = 1024;
// Keeps every angle within the range that rotation_at reduces exactly.
constexpr float kSmallestRopeFactor = 1e-3f;

double linear_rope_factor(const ModelFile& file) {
  const std::string_view type = file.text("rope.scaling.type", "linear");
  if (type == "none" || type == "longrope") return 1;
  if (type != "linear") {
    fail("key ", quote(file.full_key("rope.scaling.type")),
         ": expected none, linear or longrope, found ", quote(type));
  }
  const float older_key = file.real("rope.scale_linear", 0, 1e6f, 0);
  const float factor = file.real("rope.scaling.factor", 0, 1e6f, older_key);
  return factor == 0 ? 1 : file.real("rope.scaling.factor", kSmallestRopeFactor, 1e6f, factor);
}

}  // namespace

DecoderShape::DecoderShape(const ModelFile& file)
    : layers(file.integer("block_count", 1, kMaxLayers)),
      width(file.integer("embedding_length", 1, kMaxWidth)),
      ffn_width(file.integer("feed_forward_length", 1, kMaxWidth)),
      heads(file.integer("attention.head_count", 1, kMaxHeads)),
      kv_heads(file.integer("attention.head_count_kv", 1, heads, heads)),
      head_size(file.integer("attention.key_length", 2, kMaxHeadSize, width / heads)),
      query_width(heads * head_size),
      kv_width(kv_heads * file.integer("attention.value_length", head_size, head_size, head_size)),
      rope_pairs(file.integer("rope.dimension_count", 2, head_size, head_size) / 2),
      vocabulary(file.vocabulary()),
      context(file.integer("context_length", 1, kMaxContext)),
      epsilon(file.real("attention.layer_norm_rms_epsilon", 0, 1)) {
  const auto require_multiple = [&](std::string_view key, int value, int divisor) {
    if (value % divisor == 0) return;
    fail("key ", quote(file.full_key(key)), ": expected a multiple of ", divisor, ", found ",
         value);
  };
  require_multiple("attention.head_count", heads, kv_heads);
  require_multiple("attention.key_length", head_size, 2);
  require_multiple("rope.dimension_count",
                   file.integer("rope.dimension_count", 2, head_size, head_size), 2);
  file.integer("expert_count", 0, 0, 0);
}

void Decoder::begin_layer(int layer) {
  graph_.set_layer(layer);
  prefix_ = layer < 0 ? "" : concat("blk.", layer, ".");
}

Weight Decoder::matrix(std::string_view name, int rows, int columns) {
  return file_.matrix(concat(prefix_, name, ".weight"), rows, columns);
}

std::vector<double> Decoder::rope_turns(const std::string& factors_tensor) {
  const int pairs = shape_.rope_pairs;
  const double base = file_.real("rope.freq_base", 1, 1e12f, 10000);
  const double linear_factor = linear_rope_factor(file_);
  const std::vector<float> factors = file_.has_tensor(factors_tensor)
                                         ? file_.vector(factors_tensor, pairs)
                                         : std::vector<float>(pairs, 1);
  std::vector<double> turns(pairs);
  for (int pair = 0; pair < pairs; ++pair) {
    if (factors[pair] < kSmallestRopeFactor) {
      fail("tensor ", quote(factors_tensor), ": expected factors of at least ", kSmallestRopeFactor,
           ", found ", factors[pair]);
    }
    const double frequency = fractional_power(base, -static_cast<double>(pair) / pairs);
    turns[pair] = frequency / (factors[pair] * linear_factor) / kTwoPi;
  }
  return turns;
}

Value Decoder::embed() {
  return graph_.embed(matrix("token_embd", shape_.vocabulary, shape_.width));
}

Value Decoder::norm(Value x, std::string_view name) {
  return graph_.rms_norm(x, file_.vector(concat(prefix_, name, ".weight"), shape_.width),
                         shape_.epsilon);
}

Value Decoder::attention(Value x, const AttentionWeights& weights, int rope_table, int window) {
  const int head_size = shape_.head_size;
  Value keys = graph_.matmul(weights.key, x);
  const Value values = graph_.matmul(weights.value, x);
  Value queries = graph_.matmul(weights.query, x);
  keys = graph_.rope(keys, rope_table, head_size);
  const int cache = graph_.store_kv(keys, values, head_size, window);
  queries = graph_.rope(queries, rope_table, head_size);
  const float scale = 1.0f / square_root(static_cast<float>(head_size));
  return graph_.matmul(weights.output, graph_.attend(queries, cache, scale));
}

Value Decoder::gated_mlp(Value x, const Weight& gate, const Weight& up, const Weight& down) {
  const Value gates = graph_.matmul(gate, x);
  const Value ups = graph_.matmul(up, x);
  return graph_.matmul(down, graph_.swiglu(gates, ups));
}

Model Decoder::finish(Value x) {
  begin_layer(-1);
  const char* name = file_.has_tensor("output.weight") ? "output" : "token_embd";
  const Weight output = matrix(name, shape_.vocabulary, shape_.width);
  const Value logits = graph_.matmul(output, norm(x, "output_norm"));
  return {file_.family(), graph_.finish({logits}), shape_.vocabulary, shape_.context};
}

}  // namespace isobit
