#include "runtime/step_costs.h"

#include <algorithm>
#include <utility>

namespace isobit {
namespace {

constexpr int kEdges[] = {1, 4, 8, 16, 32, StepCosts::kMostRows};
constexpr double kLearningRate = 0.2;
// A step can stall for reasons of its own.
constexpr double kLargestSurprise = 0.3;
constexpr double kLeastSlope = 0.002;

int rows_within(size_t segment, int rows) {
  return std::clamp(rows, kEdges[segment], kEdges[segment + 1]) - kEdges[segment];
}

}  // namespace

double StepCosts::of(int rows) const {
  double cost = 1;
  for (size_t i = 0; i < slopes_.size(); ++i) cost += slopes_[i] * rows_within(i, rows);
  return cost;
}

void StepCosts::observe(int rows, double seconds) {
  one_row_seconds_ = seconds / of(rows);
  const auto [few, many] = std::minmax(
      {std::pair(std::exchange(last_rows_, rows), std::exchange(last_seconds_, seconds)),
       std::pair(rows, seconds)});
  if (few.first == 0 || few.first == many.first || few.second <= 0) return;

  const double expected = of(many.first);
  const double surprise = many.second / few.second * of(few.first) / expected - 1;
  const double error = std::clamp(surprise, -kLargestSurprise, kLargestSurprise) * expected;
  std::array<double, 5> added{};
  // Two steps of nearly one size say little.
  double squares = 1;
  for (size_t i = 0; i < added.size(); ++i) {
    added[i] = rows_within(i, many.first) - rows_within(i, few.first);
    squares += added[i] * added[i];
  }
  for (size_t i = 0; i < added.size(); ++i) {
    slopes_[i] =
        std::clamp(slopes_[i] + kLearningRate * error * added[i] / squares, kLeastSlope, 1.0);
  }
}

}  // namespace isobit
