#pragma once

#include <span>
#include <vector>

#include "isobit/engine.h"

namespace isobit {

// Throws, naming the option and its range.
void validate(const SamplingOptions& options, int vocabulary);

// The hash of a row of logits. Throws if one of them is not finite.
uint64_t checked_row_hash(std::span<const float> logits);

// Draws tokens. A draw depends on its arguments alone: the members are only room to work in.
class Sampler {
 public:
  explicit Sampler(int vocabulary);

  // `context` is every token so far; its first `prompt_length` were not generated.
  Token draw(std::span<const float> logits, const SamplingOptions& options,
             std::span<const Token> context, size_t prompt_length, TokenMask* mask = nullptr);

 private:
  void penalize(const SamplingOptions& options, std::span<const Token> context,
                size_t prompt_length);
  void keep_top_k(std::span<const float> logits, int count);
  void keep_likely(float top_logit, float top_p, float min_p);

  std::vector<float> adjusted_;
  std::vector<int> counts_;           // all zero between draws
  std::vector<uint64_t> candidates_;  // rank keys
};

}  // namespace isobit
