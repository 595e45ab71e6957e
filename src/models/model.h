#pragma once

#include <climits>
#include <string>

#include "gguf/file.h"
#include "graph/graph.h"

namespace isobit {

inline constexpr int kMaxContext = 1 << 24;

struct Model {
  std::string family;
  Graph graph;  // its first output is the logits
  int vocabulary;
  int trained_context;
  // Logits from this position on are those of a pass in which every row has `long_rope` set.
  int long_rope_from = INT_MAX;
};

// The values of general.architecture that load_model takes.
std::vector<std::string_view> family_names();

// Resolves and checks every tensor and key, or throws naming the file and the one at fault. The
// model points into the file.
Model load_model(const gguf::File& file);

}  // namespace isobit
