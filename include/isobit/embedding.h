#pragma once

#include <climits>
#include <optional>

namespace isobit {

// How the hidden states of a text's tokens become one vector.
enum class Pooling {
  mean,
  cls,   // the first token's
  last,  // the last token's
  rank,  // the outputs of the model's classifier
};

struct EmbeddingOptions {
  std::optional<Pooling> pooling;  // the model's own if not given
  bool normalize = true;           // to a length of 1; a classifier's outputs never are
  int second_text = INT_MAX;       // where it starts in the prompt, if that is a pair of texts
};

}  // namespace isobit
