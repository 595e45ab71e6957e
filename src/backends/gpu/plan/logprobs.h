#pragma once

#include "backends/interface/backend.h"

namespace isobit::gpu {

// The most of a row's best tokens that a block can rank.
inline constexpr int kMostRanked = 128;

struct LogprobArgs {
  const float* logits;
  int vocabulary;
  const ChosenToken* rows;
  int count;
  int top_count;      // at most kMostRanked, and the vocabulary
  TokenLogprob* out;  // for each row, the chosen token and then the top ones
};

}  // namespace isobit::gpu
