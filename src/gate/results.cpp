#include "gate/results.h"

#include <algorithm>

#include "base/fail.h"

namespace isobit::gate {

int PhaseResult::count(Status wanted) const {
  return static_cast<int>(std::ranges::count(cases, wanted, &CaseResult::status));
}

Status PhaseResult::status() const {
  if (count(Status::failed) > 0) return Status::failed;
  if (!error.empty()) return Status::could_not_run;
  return count(Status::passed) > 0 ? Status::passed : Status::failed;
}

std::string PhaseResult::verdict() const {
  const int passed = count(Status::passed);
  const int failed = count(Status::failed);
  const int skipped = count(Status::skipped);
  if (failed > 0) {
    const CaseResult& first = *std::ranges::find(cases, Status::failed, &CaseResult::status);
    return concat(failed, " of ", passed + failed, " cases, first ", first.name, ": ",
                  first.detail);
  }
  if (!error.empty()) return error;
  if (passed == 0) return "it checked nothing";
  return concat(passed, passed == 1 ? " case" : " cases",
                skipped > 0 ? concat(", and ", skipped, " skipped") : "");
}

std::vector<std::string> Results::problems(Status kind) const {
  std::vector<std::string> lines;
  for (const ModelResult& model : models) {
    const std::string label = models.size() > 1 ? model.name + ": " : "";
    if (kind == Status::could_not_run && !model.error.empty()) lines.push_back(label + model.error);
    for (const PhaseResult& phase : model.phases) {
      if (phase.status() != kind) continue;
      lines.push_back(concat(label, phase_name(phase.phase), ": ", phase.verdict()));
    }
  }
  return lines;
}

Status Results::status() const {
  if (!stopped.empty()) return Status::could_not_run;
  if (!problems(Status::failed).empty()) return Status::failed;
  return problems(Status::could_not_run).empty() ? Status::passed : Status::could_not_run;
}

std::string_view status_name(Status status) {
  constexpr std::array kNames = {"passed", "skipped", "failed", "could not run"};
  return kNames[static_cast<size_t>(status)];
}

}  // namespace isobit::gate
