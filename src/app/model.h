#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "app/configured_model.h"
#include "app/fingerprinter.h"
#include "grammar/compiler.h"
#include "io/json_fwd.h"

namespace isobit::app {

class Worker;
struct Counters;

// A loaded model with the thread that runs it. Any number of threads may use it at once.
class Model : public ConfiguredModel {
 public:
  Model(const ModelFile& file, const ModelOptions& options, Counters& counters);
  ~Model();

  const EngineInfo& info() const;
  // What a job that asks for `wanted` gets: see Job::context.
  int context_for(int wanted) const;
  double load_s() const { return load_s_; }

  // Plans a chat that is to be answered. A prompt far beyond the context is refused, as
  // PromptTooLong, before it is all tokenized. See ChatPlanner::plan_to_fit for `fit_tokens`.
  ChatPlan plan_chat(Json request, size_t fit_tokens = SIZE_MAX) const;

  // These wait for the weights' hash, which is begun at load.
  Json fingerprint() const;
  // "fp_" and 16 hexadecimal digits of the fingerprint's hash.
  std::string system_fingerprint() const;
  const Fingerprinter& fingerprinter() const { return fingerprinter_; }

  // Whether its file has changed or its cached weights are damaged, so that it answers no more.
  bool is_stale() const;

  // For Jobs, which compiles each constraint.
  GrammarCompiler& grammars() const { return grammars_; }
  Worker& worker() const { return *worker_; }

 private:
  Fingerprinter fingerprinter_;
  mutable GrammarCompiler grammars_;
  std::unique_ptr<Worker> worker_;
  double load_s_;
};

// Keeps a model loaded for as long as a copy of it lives. It must not outlive its pool.
using Lease = std::shared_ptr<const Model>;

// For a program that embeds one model: it is in no pool, and any number of requests may wait.
Lease load_alone(const ModelFile& file, ModelOptions options);

}  // namespace isobit::app
