#pragma once

#include "gate/checks.h"

namespace isobit::gate {

using PhaseWork = std::function<void(const Checks&)>;

// Runs the reference backend, which needs no lock, and returns the rest of the phase.
PhaseWork prepare_ops(const Subject& subject);
void check_attention(const Checks& checks);
void check_placement(const Checks& checks);
void check_answers(const Checks& checks);
void check_needles(const Checks& checks);
void check_kld(const Checks& checks);
void check_invariance(const Checks& checks);
void check_serving(const Checks& checks);
void check_speed(const Checks& checks);

// The goldens that the phase reads.
std::vector<std::string> goldens_for(Phase phase, const Subject& subject);

inline std::string chunk_name(int index) { return "chunk " + std::to_string(index + 1); }

}  // namespace isobit::gate
