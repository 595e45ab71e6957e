#pragma once

#include <optional>

#include "isobit/token.h"

namespace isobit {

// The tokens that go around a whole text, such as BERT's [CLS] and [SEP].
struct Frame {
  std::optional<Token> first;
  std::optional<Token> last;
};

}  // namespace isobit
