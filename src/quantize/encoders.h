#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/tensor_type.h"
#include "gguf/writer.h"

namespace isobit {
class ThreadPool;
}

namespace isobit {

// A weight format that conversion can write.
struct Encoder {
  std::string_view name;  // of a file made mostly of it, such as Q4_K_M; empty if there is none
  TensorType type;
  uint32_t file_type;  // the value of general.file_type
  // Encodes one block of finite weights. Returns false if they are too large for the format.
  bool (*encode_block)(const float* weights, uint8_t* block);

  // Encodes whole blocks. Throws if a weight is not finite or too large.
  void encode(std::span<const float> weights, uint8_t* bytes) const;
};

// By name, in either case. Null if we cannot write it.
const Encoder* find_encoder(std::string_view name);

// As find_encoder, but throws, listing the known names.
const Encoder& encoder_named(std::string_view name);

const Encoder& encoder_of(TensorType type);

// Gives each tensor of a model its format, in a file that is mostly `wanted`.
class TypeMix {
 public:
  // `names` are those of all the model's tensors in the GGUF.
  TypeMix(const Encoder& wanted, const std::vector<std::string>& names);

  // Whether a tensor is too small or too sensitive to quantize, as norms and routers are.
  static bool stays_exact(std::string_view name, size_t dimensions);

  const Encoder& encoder_for(std::string_view name, size_t dimensions, int64_t row_length) const;

 private:
  bool deserves_more_bits(std::string_view name) const;

  const Encoder& wanted_;
  int layers_ = 0;
  bool is_tied_ = true;
};

// Encodes a tensor's rows on every core. The bytes do not depend on how many there are. The sink
// may be called on any thread, but on one at a time.
class RowEncoder {
 public:
  RowEncoder(const Encoder& encoder, const gguf::ByteSink& sink);
  ~RowEncoder();

  // Throws as Encoder::encode does, perhaps for an earlier row.
  void add(std::span<const float> row);
  // Hands the sink the rows that are still waiting.
  void flush();

 private:
  void encode_waiting();

  const Encoder& encoder_;
  const gguf::ByteSink& sink_;
  std::unique_ptr<ThreadPool> pool_;
  std::vector<float> waiting_;
  std::vector<uint8_t> encoded_;
  std::vector<uint8_t> unsent_;
};

}  // namespace isobit
