#pragma once

#include <string>
#include <vector>

#include "gguf/writer.h"
#include "support/random_weights.h"

namespace isobit::test {

struct ModelShape {
  std::string family = "llama";
  TensorType type = TensorType::q8_0;
  int layers = 2;
  int width = 64;
  int ffn_width = 96;
  int heads = 4;
  int kv_heads = 2;
  int vocabulary = 300;
  int context = 2048;
  bool tied = true;
  int long_rope_from = 0;  // phi3 only; 0: no LongRoPE
  std::string leave_out;   // a tensor not to write
};

// A model with seeded random weights and no tokenizer.
gguf::Writer random_model_writer(const ModelShape& shape);
std::vector<uint8_t> random_model(const ModelShape& shape);

}  // namespace isobit::test
