#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "formats/tensor_type.h"
#include "gguf/metadata.h"

namespace isobit::gguf {

using ByteSink = std::function<void(Bytes)>;

// Writes GGUF version 3. Tensors are produced one at a time while writing, so a model need not fit
// in memory. Setting a key again replaces its value.
class Writer {
 public:
  void set_u32(std::string_view key, uint32_t value);
  void set_f32(std::string_view key, float value);
  void set_flag(std::string_view key, bool value);
  void set_text(std::string_view key, std::string_view value);
  void set_flags(std::string_view key, const std::vector<bool>& values);
  void set_i32s(std::string_view key, const std::vector<int32_t>& values);
  void set_f32s(std::string_view key, const std::vector<float>& values);
  void set_texts(std::string_view key, const std::vector<std::string>& values);
  // A value of another file, as it is.
  void set_value(std::string_view key, const Value& value);

  // `shape` has the row length first. `produce` hands the sink all the bytes, in any pieces.
  void add_tensor(std::string name, TensorType type, std::vector<int64_t> shape,
                  std::function<void(const ByteSink&)> produce);

  // The file appears whole or not at all. `approve`, if given, may throw once all is written.
  void save(const std::filesystem::path& path, const std::function<void()>& approve = {}) const;
  std::vector<uint8_t> to_bytes() const;

 private:
  struct Key {
    std::string name;
    std::string encoded;
  };
  struct PendingTensor {
    std::string name;
    TensorType type;
    std::vector<int64_t> shape;
    size_t size;
    std::function<void(const ByteSink&)> produce;
  };

  void set(std::string_view key, std::string encoded);
  std::string header() const;
  void write(const ByteSink& sink) const;

  std::vector<Key> keys_;
  std::vector<PendingTensor> tensors_;
};

}  // namespace isobit::gguf
