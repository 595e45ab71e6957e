#pragma once

#include <optional>
#include <set>

#include "gguf/file.h"
#include "graph/graph.h"

namespace isobit {

// A GGUF file as a family reads it: keys within their bounds, tensors of the expected shapes.
// Keys are given without the family's prefix.
class ModelFile {
 public:
  explicit ModelFile(const gguf::File& file);

  const std::string& family() const { return family_; }
  std::string full_key(std::string_view key) const;

  int integer(std::string_view key, int lowest, int highest,
              std::optional<int> fallback = std::nullopt) const;
  float real(std::string_view key, float lowest, float highest,
             std::optional<float> fallback = std::nullopt) const;
  std::string_view text(std::string_view key, std::string_view fallback) const;

  // The rows of the embedding table, checked against the metadata and the tokenizer.
  int vocabulary() const;

  bool has_tensor(std::string_view name) const { return file_.tensors().contains(name); }
  Weight matrix(const std::string& name, int rows, int columns);
  // Every element must be finite.
  std::vector<float> vector(const std::string& name, int length);

  // A tensor that nothing reads means the file computes something other than what we would.
  void require_all_used() const;

 private:
  const gguf::Tensor& find(std::string_view name) const;
  const gguf::Tensor& take(const std::string& name, const std::vector<int64_t>& shape);

  const gguf::File& file_;
  std::string family_;
  std::set<std::string_view> used_;
};

}  // namespace isobit
