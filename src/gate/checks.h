#pragma once

#include <functional>
#include <string>

#include "gate/subject.h"

namespace isobit::gate {

// Runs a phase's cases, within its step, and reports them to the gate.
class Checks {
 public:
  Checks(Subject& subject, Phase phase, const Outbox& outbox)
      : subject_(&subject), phase_(phase), outbox_(&outbox) {}

  const Subject& subject() const { return *subject_; }

  // A case fails by throwing an Error, and passes by returning what it measured.
  using Case = std::function<std::string()>;
  // Runs it as often as --repeat and --flaky say.
  void check(const std::string& name, const Case& work) const;
  void skip(const std::string& name, const std::string& reason) const;
  void note(const std::string& text) const;
  // Whether that many tokens fit in the context. If not, the case is skipped.
  bool has_room(const std::string& name, size_t tokens) const;

  // Throws unless they have the same bits or, if those are not promised, are close.
  std::string require_same(const Reply& expected, const Reply& reply) const;
  // Likewise against a golden, which a recording takes from the first reply that it sees.
  std::string require_golden(const std::string& name, const Reply& reply) const;

 private:
  CaseResult run_repeatedly(const Case& work) const;
  CaseResult rerun_flaky(const std::string& name, const Case& work, const CaseResult& first) const;

  Subject* subject_;
  Phase phase_;
  const Outbox* outbox_;
};

// The gate's side: what a step's checks reported. Any goldens that they recorded are added.
PhaseResult collect(Phase phase, const StepOutcome& outcome, Goldens& goldens);

// PHASE/CASE.
std::string full_name(Phase phase, const std::string& name);

}  // namespace isobit::gate
