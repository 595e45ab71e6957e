#include "models/model_file.h"

#include "base/fail.h"

namespace isobit {
namespace {

template <class Number, class Bound>
Bound within(const std::string& key, Number value, Bound lowest, Bound highest) {
  require_within("key " + quote(key), value, lowest, highest);
  return static_cast<Bound>(value);
}

}  // namespace

ModelFile::ModelFile(const gguf::File& file)
    : file_(file), family_(file.metadata().text("general.architecture")) {}

std::string ModelFile::full_key(std::string_view key) const { return concat(family_, ".", key); }

int ModelFile::integer(std::string_view key, int lowest, int highest,
                       std::optional<int> fallback) const {
  const std::string name = full_key(key);
  const gguf::Metadata& metadata = file_.metadata();
  return within(name, fallback ? metadata.integer(name, *fallback) : metadata.integer(name), lowest,
                highest);
}

float ModelFile::real(std::string_view key, float lowest, float highest,
                      std::optional<float> fallback) const {
  const std::string name = full_key(key);
  const gguf::Metadata& metadata = file_.metadata();
  return within(name, fallback ? metadata.real(name, *fallback) : metadata.real(name), lowest,
                highest);
}

std::string_view ModelFile::text(std::string_view key, std::string_view fallback) const {
  return file_.metadata().text(full_key(key), fallback);
}

int ModelFile::vocabulary() const {
  const int rows = static_cast<int>(find("token_embd.weight").shape.back());
  const auto& values = file_.metadata().values();
  const auto tokens = values.find("tokenizer.ggml.tokens");
  if (tokens != values.end() && tokens->second.count != static_cast<uint64_t>(rows)) {
    fail("key 'tokenizer.ggml.tokens': expected ", rows,
         " items, one for each row of 'token_embd.weight', found ", tokens->second.count);
  }
  return integer("vocab_size", rows, rows, rows);
}

const gguf::Tensor& ModelFile::find(std::string_view name) const {
  const auto found = file_.tensors().find(name);
  if (found == file_.tensors().end()) fail("tensor ", quote(name), " is missing");
  return found->second;
}

const gguf::Tensor& ModelFile::take(const std::string& name, const std::vector<int64_t>& shape) {
  const gguf::Tensor& tensor = find(name);
  tensor.require_supported();
  std::vector<int64_t> actual = tensor.shape;
  while (actual.size() > shape.size() && actual.back() == 1) actual.pop_back();
  if (actual != shape) {
    fail("tensor ", quote(name), ": expected the shape [", join(shape), "], found [",
         join(tensor.shape), "]");
  }
  used_.insert(tensor.name);
  return tensor;
}

Weight ModelFile::matrix(const std::string& name, int rows, int columns) {
  const gguf::Tensor& tensor = take(name, {columns, rows});
  return {name, tensor.type, rows, columns, tensor.data.data(), tensor.mapping};
}

std::vector<float> ModelFile::vector(const std::string& name, int length) {
  const gguf::Tensor& tensor = take(name, {length});
  std::vector<float> values(length);
  decode_row(tensor.type, tensor.data.data(), values);
  if (tensor.mapping != nullptr) tensor.mapping->release(tensor.data);
  for (const float value : values) {
    if (!is_finite(value)) fail("tensor ", quote(name), ": expected finite values, found ", value);
  }
  return values;
}

void ModelFile::require_all_used() const {
  for (const auto& entry : file_.tensors()) {
    if (!used_.contains(entry.first)) {
      fail("tensor ", quote(entry.first), " has no place in a ", family_, " model of this shape");
    }
  }
}

}  // namespace isobit
