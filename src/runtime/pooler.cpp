#include "runtime/pooler.h"

#include <algorithm>

#include "base/fail.h"
#include "numerics/reduce.h"

namespace isobit {
namespace {

// Leaves a vector of zeros as it is.
constexpr float kLeastLength = 1e-12f;

// A classifier reads a token that has seen the whole text: an encoder's first, a decoder's last.
bool reads_last(Pooling pooling, bool causal) {
  return pooling == Pooling::last || (pooling == Pooling::rank && causal);
}

}  // namespace

Pooler::Pooler(Pooling pooling, bool normalize, int length, bool causal)
    : pooling_(pooling),
      normalize_(normalize && pooling_ != Pooling::rank),
      first_(reads_last(pooling_, causal) ? length - 1 : 0),
      count_(pooling_ == Pooling::mean ? length : 1) {}

void Pooler::take(std::span<const float> row) {
  if (taken_++ == 0) return sum_.assign(row.begin(), row.end());
  for (size_t i = 0; i < sum_.size(); ++i) sum_[i] += row[i];
}

std::vector<float> Pooler::finish() {
  for (float& value : sum_) value /= static_cast<float>(count_);
  const float length = square_root(sum_of_squares(sum_.data(), static_cast<int>(sum_.size())));
  if (!is_finite(length)) fail("the embedding is not finite; the model's weights may be damaged");
  if (normalize_) {
    for (float& value : sum_) value /= std::max(length, kLeastLength);
  }
  return std::move(sum_);
}

}  // namespace isobit
