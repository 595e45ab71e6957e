#pragma once

// llama-perplexity's statistics.

#include <span>
#include <vector>

#include "eval/distribution.h"

namespace isobit {

// What is kept of one predicted token. The members after the first need a base.
struct PositionScore {
  double loss = 0;  // minus the token's logprob, as docs/numerics.md defines it
  double base_loss = 0;
  double kld = 0;
  Token top = 0;
  Token base_top = 0;

  // The model's probability of the token, less the base's.
  double probability_change() const;
};

struct Estimate {
  double value = 0;
  double uncertainty = 0;  // one standard error
};

// Of at least one value.
Estimate mean_of(std::span<const double> values);

// At least one value, in order.
class Sample {
 public:
  explicit Sample(std::vector<double> values);

  Estimate mean() const { return mean_of(sorted_); }
  // Interpolates between neighbours. 0 gives the minimum and 100 the maximum.
  double percentile(double percent) const;

 private:
  std::vector<double> sorted_;
};

// Of at least one position, like all that follows.
Estimate perplexity_of(std::span<const PositionScore> scores);
Estimate mean_kld_of(std::span<const PositionScore> scores);

// A model against its base. Probabilities and shares are fractions, not percentages.
struct DivergenceStatistics {
  explicit DivergenceStatistics(std::span<const PositionScore> scores);

  Sample kld;
  Sample probability_change;
  Estimate perplexity;
  Estimate base_perplexity;
  Estimate log_ratio;  // of the perplexities, as are the next two
  Estimate ratio;
  Estimate difference;
  double correlation;  // of the losses; NaN if either never varies
  Estimate rms_probability_change;
  Estimate same_top;
};

}  // namespace isobit
