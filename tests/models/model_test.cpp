#include "models/model.h"

#include "support/random_model.h"
#include "support/testing.h"

namespace isobit::test {
namespace {

void load(const gguf::Writer& writer) {
  const std::vector<uint8_t> bytes = writer.to_bytes();
  load_model(gguf::File(bytes, "m.gguf"));
}

void load_with(const char* key, uint32_t value) {
  gguf::Writer writer = random_model_writer({});
  writer.set_u32(key, value);
  load(writer);
}

TEST(Model, NamesTheKeyAtFault) {
  EXPECT_NO_THROW(load_with("llama.vocab_size", 300));
  EXPECT_FAILS(load_with("llama.vocab_size", 301),
               "m.gguf: key 'llama.vocab_size': expected 300, found 301");
  EXPECT_FAILS(load_with("llama.block_count", 0), "'llama.block_count': expected a value from 1");
  EXPECT_FAILS(load_with("llama.attention.head_count_kv", 3), "expected a multiple of 3, found 4");
  EXPECT_FAILS(load_with("llama.attention.value_length", 8), "expected 16, found 8");
  EXPECT_FAILS(load_with("llama.rope.dimension_count", 18), "from 2 to 16, found 18");
  EXPECT_FAILS(load_with("llama.rope.freq_base", 1), "expected float, found integer");
  EXPECT_FAILS(load_with("llama.expert_count", 8), "'llama.expert_count': expected 0, found 8");

  gguf::Writer writer = random_model_writer({});
  writer.set_text("llama.rope.scaling.type", "yarn");
  EXPECT_FAILS(load(writer), "found 'yarn'");
  writer.set_texts("tokenizer.ggml.tokens", {"a"});
  EXPECT_FAILS(load(writer), "'tokenizer.ggml.tokens': expected 300 items");
  writer.set_text("general.architecture", "mamba");
  EXPECT_FAILS(load(writer), "family 'mamba' is not supported");
}

TEST(Model, NamesTheTensorAtFault) {
  EXPECT_FAILS(load_with("llama.feed_forward_length", 128),
               "tensor 'blk.0.ffn_gate.weight': expected the shape [64, 128], found [64, 96]");
  EXPECT_FAILS(load_with("llama.block_count", 1), "tensor 'blk.1.attn_k.weight' has no place");
  EXPECT_FAILS(load(random_model_writer({.leave_out = "blk.1.ffn_down.weight"})),
               "tensor 'blk.1.ffn_down.weight' is missing");
  EXPECT_FAILS(
      load(random_model_writer(
          {.family = "phi3", .long_rope_from = 9, .leave_out = "rope_factors_long.weight"})),
      "tensor 'rope_factors_long.weight' is missing");
}

}  // namespace
}  // namespace isobit::test
