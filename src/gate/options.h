#pragma once

// What the gate is asked to do. docs/gate.md describes each option.

#include <array>
#include <filesystem>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "isobit/options.h"

namespace isobit::gate {

using Facts = std::vector<std::pair<std::string, std::string>>;

// In the order in which they run.
enum class Phase { ops, attention, placement, answers, needle, kld, invariance, serving, speed };
inline constexpr std::array<std::string_view, 9> kPhaseNames = {
    "ops", "attention", "placement", "answers", "needle", "kld", "invariance", "serving", "speed"};

inline std::string_view phase_name(Phase phase) { return kPhaseNames[static_cast<size_t>(phase)]; }

// How far an inexact backend or another server may stray. An exact backend gets no leeway.
struct Tolerances {
  int same_tokens = 8;  // how many of a reply's first tokens must be the golden's
  double logprob = 0.5;
  double op_error = 0.03;
  double mean_kld = 0.01;
  double p99_kld = 0.2;
  double same_top = 0.95;
};

// One model's options: the command line's, or a row of the table.
struct ModelOptions {
  std::string model;
  std::string name;  // of its row, and of its folder among the goldens; empty without a table
  EngineOptions engine;
  std::set<Phase> phases;  // empty: all that can run
  bool short_form = false;
  int repeat = 1;
  std::filesystem::path kld_text;  // empty: the built-in one
  bool base_logits = false;

  Tolerances tolerances;
  std::set<std::string> flaky;  // each PHASE/CASE
  double least_prefill_tps = 5;
  double least_decode_tps = 1;

  std::string url;  // of a server to check in place of a backend
  std::string served_name;
  std::filesystem::path api_key_file;
};

struct SharingOptions {
  std::filesystem::path queue = "/tmp/isobit-gate.lock";
  std::filesystem::path site_lock;
  std::filesystem::path owner_file;
  int most_wait_s = 3600;
  int most_step_s = 3600;

  std::filesystem::path memory_file = "/proc/meminfo";
  int start_memory_mib = 1024;
  int least_memory_mib = 256;
  std::filesystem::path temperature_file;  // empty: the machine's sensors
  int start_celsius = 85;
  int most_celsius = 100;
};

struct Options {
  std::vector<ModelOptions> models;
  std::filesystem::path goldens;
  bool record = false;
  bool force = false;
  SharingOptions sharing;
};

}  // namespace isobit::gate
