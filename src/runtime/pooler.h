#pragma once

#include <span>
#include <vector>

#include "isobit/embedding.h"

namespace isobit {

// Makes one text's embedding from the rows of its positions, which it takes in order.
class Pooler {
 public:
  Pooler(Pooling pooling, bool normalize, int length, bool causal);

  // It still needs the rows from `next` up to `end`.
  int next() const { return first_ + taken_; }
  int end() const { return first_ + count_; }
  bool takes_scores() const { return pooling_ == Pooling::rank; }

  void take(std::span<const float> row);
  // Throws if the embedding is not finite.
  std::vector<float> finish();

 private:
  Pooling pooling_;
  bool normalize_;
  int first_;
  int count_;
  int taken_ = 0;
  std::vector<float> sum_;
};

}  // namespace isobit
