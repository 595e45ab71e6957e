#include "models/decoder.h"
#include "models/families.h"

namespace isobit {

Model build_llama(ModelFile& file) {
  Decoder decoder(file);
  const DecoderShape& shape = decoder.shape();
  GraphBuilder& graph = decoder.graph();
  // Llama 3's scaling comes as a factor for each pair.
  const int rope =
      graph.add_rope_table({RopePairing::adjacent, decoder.rope_turns("rope_freqs.weight")});

  Value x = decoder.embed();
  for (int layer = 0; layer < shape.layers; ++layer) {
    decoder.begin_layer(layer);
    const AttentionWeights attention = {
        decoder.matrix("attn_q", shape.query_width, shape.width),
        decoder.matrix("attn_k", shape.kv_width, shape.width),
        decoder.matrix("attn_v", shape.kv_width, shape.width),
        decoder.matrix("attn_output", shape.width, shape.query_width)};
    x = graph.add(x, decoder.attention(decoder.norm(x, "attn_norm"), attention, rope));

    const Weight gate = decoder.matrix("ffn_gate", shape.ffn_width, shape.width);
    const Weight up = decoder.matrix("ffn_up", shape.ffn_width, shape.width);
    const Weight down = decoder.matrix("ffn_down", shape.width, shape.ffn_width);
    x = graph.add(x, decoder.gated_mlp(decoder.norm(x, "ffn_norm"), gate, up, down));
  }
  return decoder.finish(x);
}

}  // namespace isobit
