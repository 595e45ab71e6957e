#include "eval/statistics.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <utility>

namespace isobit {
namespace {

template <class Measure>
std::vector<double> each(std::span<const PositionScore> scores, const Measure& measure) {
  std::vector<double> values;
  values.reserve(scores.size());
  for (const PositionScore& score : scores) values.push_back(std::invoke(measure, score));
  return values;
}

Estimate exponential(Estimate power) {
  const double value = std::exp(power.value);
  return {value, value * power.uncertainty};
}

}  // namespace

double PositionScore::probability_change() const { return std::exp(-loss) - std::exp(-base_loss); }

Estimate mean_of(std::span<const double> values) {
  const auto count = static_cast<double>(values.size());
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / count;
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return {mean, count > 1 ? std::sqrt(squares / count / (count - 1)) : 0};
}

Sample::Sample(std::vector<double> values) : sorted_(std::move(values)) {
  std::sort(sorted_.begin(), sorted_.end());
}

double Sample::percentile(double percent) const {
  const double place = percent / 100 * static_cast<double>(sorted_.size() - 1);
  const auto below = static_cast<size_t>(place);
  const double share = place - static_cast<double>(below);
  // Written so that an infinite neighbour gives infinity, not NaN.
  return share == 0 ? sorted_[below] : (1 - share) * sorted_[below] + share * sorted_[below + 1];
}

Estimate perplexity_of(std::span<const PositionScore> scores) {
  return exponential(mean_of(each(scores, &PositionScore::loss)));
}

Estimate mean_kld_of(std::span<const PositionScore> scores) {
  return mean_of(each(scores, &PositionScore::kld));
}

DivergenceStatistics::DivergenceStatistics(std::span<const PositionScore> scores)
    : kld(each(scores, &PositionScore::kld)),
      probability_change(each(scores, &PositionScore::probability_change)) {
  using Score = const PositionScore&;
  const auto mean = [scores](const auto& measure) { return mean_of(each(scores, measure)); };
  const Estimate loss = mean(&PositionScore::loss);
  const Estimate base_loss = mean(&PositionScore::base_loss);
  perplexity = exponential(loss);
  base_perplexity = exponential(base_loss);
  // Both models saw the same tokens, so the uncertainties are those of paired differences.
  log_ratio = mean([](Score s) { return s.loss - s.base_loss; });
  ratio = exponential(log_ratio);
  difference = mean(
      [&](Score s) { return perplexity.value * s.loss - base_perplexity.value * s.base_loss; });
  difference.value = perplexity.value - base_perplexity.value;

  const Estimate covariance =
      mean([&](Score s) { return (s.loss - loss.value) * (s.base_loss - base_loss.value); });
  correlation = covariance.value / static_cast<double>(scores.size() - 1) /
                (loss.uncertainty * base_loss.uncertainty);

  const Estimate square = mean([](Score s) { return std::pow(s.probability_change(), 2); });
  const double root = std::sqrt(square.value);
  rms_probability_change = {root, root > 0 ? square.uncertainty / (2 * root) : 0};
  same_top = mean([](Score s) { return s.top == s.base_top ? 1.0 : 0.0; });
}

}  // namespace isobit
