#pragma once

#include <string>

#include "store/field.h"

namespace isobit::store {

class Decoder;

// The rotary settings, in either spelling: rope_scaling beside rope_theta, or rope_parameters.
// Where they differ between layers, these are the full layers'.
struct Rope {
  explicit Rope(const Field& config);

  Field parameters;
  Field type;
  std::string type_name;
  Field rotated_share;
  Field original_context;
  double base;
};

// What loaders assume of a family's YaRN.
struct YarnHabits {
  bool whole_ramp = true;
  double log_multiplier = 0;
};

// Plans the keys of linear scaling or YaRN, and refuses any other kind.
void describe_scaling(Decoder& model, const YarnHabits& habits = {});

}  // namespace isobit::store
