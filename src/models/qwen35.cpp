#include "models/decoder.h"
#include "models/families.h"
#include "numerics/recurrence.h"

namespace isobit {
namespace {

bool is_recurrent(const ModelFile& file, int layer) {
  const int interval = file.integer("full_attention_interval", 1, kMaxLayers, 4);
  return file.layer_integer("attention.recurrent_layers", layer, 0, 1,
                            (layer + 1) % interval != 0) != 0;
}

// Each head of attn_q is a query and then its output's gate.
Value gated_attention(Decoder& decoder, Value x, const Attention& attention) {
  GraphBuilder& graph = decoder.graph();
  const int size = attention.head_size;
  const auto [keys, values, both] =
      decoder.project_heads(x, 2 * decoder.heads() * size, decoder.kv_heads() * size);
  const Value queries = graph.columns(both, 0, size, 2 * size);
  const Value gates = graph.columns(both, size, size, 2 * size);
  const Value attended = decoder.attend(queries, decoder.store(keys, values, attention), attention);
  const Value gated = graph.activate(Activation::sigmoid, gates, attended);
  return decoder.project(gated, "attn_output", decoder.shape().width);
}

// The file keeps each channel's taps together, and the op each tap's channels.
std::vector<float> read_taps(Decoder& decoder, int taps, int channels) {
  const std::vector<float> stored = decoder.vector("ssm_conv1d.weight", taps, channels);
  std::vector<float> by_tap(stored.size());
  for (size_t i = 0; i < stored.size(); ++i) by_tap[i % taps * channels + i / taps] = stored[i];
  return by_tap;
}

Value gated_delta_net(Decoder& decoder, const ModelFile& file, Value x) {
  GraphBuilder& graph = decoder.graph();
  const int heads = file.integer("ssm.time_step_rank", 1, kMaxHeads);
  const int value_width = file.integer("ssm.inner_size", heads, heads * kMaxDeltaSize);
  const DeltaNetShape shape = {file.integer("ssm.group_count", 1, heads),
                               file.integer("ssm.state_size", 1, kMaxDeltaSize),
                               value_width / heads, decoder.shape().epsilon};
  const int channels = 2 * shape.key_heads * shape.key_size + value_width;

  Value qkv = decoder.project(x, "attn_qkv", channels);
  const Value gates = decoder.project(x, "attn_gate", value_width);
  const Value alpha = decoder.project(x, "ssm_alpha", heads);
  const Value beta = decoder.project(x, "ssm_beta", heads);
  qkv = graph.convolve(qkv,
                       read_taps(decoder, file.integer("ssm.conv_kernel", 2, kMaxTaps), channels));
  const std::vector<float> rates = decoder.vector("ssm_a", heads);
  const Value recalled =
      graph.delta_net(qkv, alpha, beta, shape, rates, decoder.vector("ssm_dt.bias", heads));
  const Value gated = graph.swiglu(gates, decoder.norm(recalled, "ssm_norm", shape.value_size));
  return decoder.project(gated, "ssm_out", decoder.shape().width);
}

// Beside qwen35moe's routed experts is one that every token uses, behind a gate.
Value feed_forward(Decoder& decoder, const ModelFile& file, Value x) {
  const Value fed = decoder.feed_forward(x);
  if (decoder.shape().experts == 0) return fed;
  const int width = file.integer("expert_shared_feed_forward_length", 1, kMaxWidth,
                                 file.row_length(decoder.full_name("ffn_down_shexp.weight")));
  const Value gate = decoder.project(x, "ffn_gate_inp_shexp", 1);
  const Value shared = decoder.mlp(x, width, {}, "_shexp");
  return decoder.graph().add(fed, decoder.graph().activate(Activation::sigmoid, gate, shared));
}

}  // namespace

// Also qwen35moe. Text has one position, so the sections of the rotary table all turn alike.
Model build_qwen35(ModelFile& file) {
  Decoder decoder(file);
  const DecoderShape& shape = decoder.shape();
  GraphBuilder& graph = decoder.graph();
  file.refuse_false("ssm.v_head_reordered");
  const int rope = graph.add_rope_table(Rope(file, shape.head_size).table(RopePairing::halves));
  const Attention attention = {.head_size = shape.head_size, .rope = rope, .normed = true};

  Value x = decoder.embed();
  for (int layer = 0; layer < shape.layers; ++layer) {
    decoder.begin_layer(layer);
    const Value normed = decoder.norm(x, "attn_norm");
    x = graph.add(x, is_recurrent(file, layer) ? gated_delta_net(decoder, file, normed)
                                               : gated_attention(decoder, normed, attention));
    x = graph.add(x, feed_forward(decoder, file, decoder.norm(x, "post_attention_norm")));
  }
  return decoder.finish(x);
}

}  // namespace isobit
