#include "base/fail.h"
#include "models/decoder.h"
#include "models/families.h"

namespace isobit {

Model build_phi3(ModelFile& file) {
  Decoder decoder(file);
  const DecoderShape& shape = decoder.shape();
  GraphBuilder& graph = decoder.graph();

  const std::string short_factors = "rope_factors_short.weight";
  const std::string long_factors = "rope_factors_long.weight";
  const bool long_rope = file.has_tensor(long_factors);
  if (long_rope != file.has_tensor(short_factors)) {
    fail("tensor ", quote(long_rope ? short_factors : long_factors), " is missing");
  }
  const int rope = graph.add_rope_table({RopePairing::halves,
                                         decoder.rope_turns(short_factors),
                                         decoder.rope_turns(long_factors),
                                         {file.real("rope.scaling.attn_factor", 1e-3f, 1e3f, 1)}});
  const int window = file.integer("attention.sliding_window", 0, kMaxContext, 0);

  Value x = decoder.embed();
  for (int layer = 0; layer < shape.layers; ++layer) {
    decoder.begin_layer(layer);
    const int queries = shape.query_width;
    const int keys = shape.kv_width;
    const Weight qkv = decoder.matrix("attn_qkv", queries + 2 * keys, shape.width);
    const AttentionWeights attention = {qkv.slice(0, queries), qkv.slice(queries, keys),
                                        qkv.slice(queries + keys, keys),
                                        decoder.matrix("attn_output", shape.width, queries)};
    x = graph.add(x, decoder.attention(decoder.norm(x, "attn_norm"), attention, rope, window));

    const int ffn = shape.ffn_width;
    const Weight gate_up = decoder.matrix("ffn_up", 2 * ffn, shape.width);
    const Weight down = decoder.matrix("ffn_down", shape.width, ffn);
    x = graph.add(x, decoder.gated_mlp(decoder.norm(x, "ffn_norm"), gate_up.slice(0, ffn),
                                       gate_up.slice(ffn, ffn), down));
  }

  Model model = decoder.finish(x);
  if (long_rope) {
    model.long_rope_from = file.integer("rope.scaling.original_context_length", 1, kMaxContext);
  }
  return model;
}

}  // namespace isobit
