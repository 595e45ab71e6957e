#pragma once

#include <string>
#include <vector>

#include "gate/step.h"

namespace isobit::gate {

enum class Status { passed, skipped, failed, could_not_run };

struct CaseResult {
  std::string name;
  Status status;
  std::string detail;
  double seconds = 0;
};

struct PhaseResult {
  int count(Status wanted) const;
  // One that checked nothing has failed.
  Status status() const;
  // One line: the first thing that went wrong, or how many cases passed.
  std::string verdict() const;

  Phase phase;
  std::vector<CaseResult> cases;
  std::vector<std::string> notes;
  std::string error;  // why it could not run to its end
  double seconds = 0;
  StepTimes times;
};

struct DeviceFacts {
  std::string backend = "unknown";
  std::string device = "unknown";
  std::string driver = "unknown";
  bool exact = false;
};

struct ModelResult {
  std::string name;
  std::string weights = "unknown";
  DeviceFacts device;
  bool short_form = false;
  std::vector<PhaseResult> phases;
  std::string error;  // why it was refused
};

struct Results {
  // A stop outranks a failure, which outranks anything else that could not run.
  Status status() const;
  // One line for each thing that failed or could not run.
  std::vector<std::string> problems(Status kind) const;

  bool recorded = false;
  std::vector<ModelResult> models;
  std::string stopped;
};

std::string_view status_name(Status status);

}  // namespace isobit::gate
