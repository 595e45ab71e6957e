#pragma once

#include <array>

namespace isobit {

// How a step's time grows with its rows, learned from steps that follow each other: those share
// their depth and whatever else the machine is doing.
class StepCosts {
 public:
  static constexpr int kMostRows = 64;

  // `row_cost` is what a second row is expected to add to a step of one.
  explicit StepCosts(double row_cost) { slopes_.fill(row_cost); }

  // In steps of one row.
  double of(int rows) const;
  // 0 until a step was seen.
  double one_row_seconds() const { return one_row_seconds_; }

  void observe(int rows, double seconds);
  // The next step is not comparable with the last.
  void interrupt() { last_rows_ = 0; }

 private:
  // Of the cost from 1 row to 4, and on to 8, 16, 32 and 64.
  std::array<double, 5> slopes_{};
  int last_rows_ = 0;
  double last_seconds_ = 0;
  double one_row_seconds_ = 0;
};

}  // namespace isobit
