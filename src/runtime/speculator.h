#pragma once

#include <memory>

#include "runtime/drafter.h"
#include "runtime/step_costs.h"

namespace isobit {

// Decides how many tokens each sequence guesses in a step: as many as give the most tokens a
// second, by the guesses' chances and the measured costs of making and checking them.
class Speculator {
 public:
  struct Costs {
    double row;       // see StepCosts
    bool recomputes;  // whether a wrong guess has the right ones before it computed again
  };

  Speculator(std::unique_ptr<Drafter> drafter, const DraftOptions& options, const Costs& costs);

  Drafter& drafter() const { return *drafter_; }
  StepCosts& step_costs() { return step_costs_; }
  int most() const { return most_; }

  // Each job comes with the most guesses that it can take, and gets its guesses. The step has
  // `rows` already, of which `drawing` give a token, and room for `spare_rows` more.
  void fill(std::vector<DraftJob>& jobs, int rows, int drawing, int spare_rows);

 private:
  struct Candidate {
    float chance;  // that it and all the guesses before it are right
    int job;
    int depth;
  };

  size_t worth_checking(int rows, int drawing) const;

  std::unique_ptr<Drafter> drafter_;
  int most_;
  bool adaptive_;
  bool recomputes_;
  StepCosts step_costs_;
  double guess_cost_ = 0;  // of one more guess for every job, in steps of one row
  std::vector<Candidate> candidates_;
};

}  // namespace isobit
