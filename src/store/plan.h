#pragma once

#include <string>
#include <vector>

#include "gguf/writer.h"
#include "store/source_files.h"

namespace isobit::store {

// Where one tensor of the GGUF comes from.
struct TensorRule {
  std::string source;
  std::string target;
  std::vector<int64_t> shape;  // the row length last
  bool optional = false;
  // If not 0, rows come in heads of this size, whose two halves are to be interleaved.
  int64_t interleaved_head = 0;
};

// All that a folder's small files decide. Making one needs no weights, so a model that we cannot
// convert is refused before they are downloaded.
struct Plan {
  gguf::Writer writer;  // holds the metadata, and the tensors that are computed from the config
  std::vector<TensorRule> rules;
};

Plan plan_conversion(const SourceFiles& files);

}  // namespace isobit::store
