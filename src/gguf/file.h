#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/mapped_file.h"
#include "formats/tensor_type.h"
#include "gguf/metadata.h"

namespace isobit::gguf {

struct Tensor {
  std::string_view name;
  TensorType type;
  std::vector<int64_t> shape;  // the row length first
  Bytes data;
};

// A GGUF file of version 2 or 3, read in place. Once constructed, every value and tensor is known
// to lie within the file.
class File {
 public:
  explicit File(const std::filesystem::path& path);
  // Reads from memory that the caller keeps alive.
  File(Bytes bytes, std::string name);

  // The path, for messages.
  const std::string& name() const { return name_; }
  const Metadata& metadata() const { return metadata_; }
  const std::map<std::string_view, Tensor>& tensors() const { return tensors_; }
  // Null when reading from memory.
  const MappedFile* mapping() const { return mapping_.get(); }

 private:
  void parse(Bytes bytes);

  std::string name_;
  std::unique_ptr<MappedFile> mapping_;
  Metadata metadata_;
  std::map<std::string_view, Tensor> tensors_;
};

}  // namespace isobit::gguf
