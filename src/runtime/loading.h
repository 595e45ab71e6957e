#pragma once

#include "backends/placement/placement.h"
#include "runtime/scheduler.h"
#include "weights/weight_watch.h"

namespace isobit {

inline constexpr int kMostKvTokens = 1 << 30;

// A model on a backend, ready for a scheduler.
struct LoadedModel {
  PlacedProgram placed;
  ModelTraits traits;
  Reserved reserved;
  std::vector<LoadStep> profile;
  std::shared_ptr<WeightWatch> watch;
  FunctionOptions function;  // with the model's default
};

// Sizes the model's buffers and sequences for the options, and places it.
LoadedModel load_program(Model model, EngineOptions options);

}  // namespace isobit
