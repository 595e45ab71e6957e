#include "gate/gate.h"

#include "backends/providers/registry.h"
#include "base/log.h"
#include "base/stopwatch.h"
#include "eval/base_file.h"
#include "gate/api_client.h"
#include "gate/goldens_folder.h"
#include "gate/phases.h"
#include "io/disk.h"
#include "os/shared_library.h"

namespace isobit::gate {
namespace {

// It ends the device's listing.
std::string vulkan_driver(const Backend& backend) {
  for (const DeviceListing& row : list_devices()) {
    constexpr std::string_view kBefore = ", driver ";
    if (row.backend == backend.name() && backend.device().starts_with(row.device + ':'))
      return row.detail.substr(row.detail.rfind(kBefore) + kBefore.size());
  }
  return "";
}

// For CUDA, the version in the name of the driver's library, which this process has loaded.
std::string driver_version(const Backend& backend) {
  std::string version = backend.name() == "cuda" ? loaded_library_version("cuda") : "";
  if (backend.name() == "vulkan") version = vulkan_driver(backend);
  return version.empty() ? "unknown" : version;
}

// A pass on the CPU must not be taken for the card's.
void require_no_fallback(const ScheduleOptions& schedule, const Backend& chosen) {
  const bool asks_for_cpu = schedule.gpu_layers == 0 || schedule.isa != "auto";
  if (schedule.backend != "auto" || asks_for_cpu || chosen.name() != "cpu") return;
  std::string problem = why_not_gpu();
  if (problem.empty() && list_devices().front().backend != "cpu") problem = "it did not start";
  if (problem.empty()) return;
  fail("a GPU is present but cannot be used: ", problem, "; --backend cpu gates the CPU");
}

DeviceFacts identify_device(const Subject& subject, const SharingOptions& sharing) {
  if (subject.is_remote()) {
    return {concat(ApiClient(subject.options).served_name(), " at ", subject.options.url)};
  }
  const auto identify = [&](const Outbox& outbox) {
    const auto backend = make_backend(subject.options.engine.schedule);
    require_no_fallback(subject.options.engine.schedule, *backend);
    outbox.send({"device", backend->name(), backend->device(), driver_version(*backend),
                 backend->exact() ? "exact" : ""});
  };
  const StepOutcome outcome = run_step({.work = identify}, sharing);
  const std::string problem = outcome.error + outcome.crash + outcome.stopped;
  if (!problem.empty()) fail(problem);
  const Message& facts = outcome.messages.at(0);
  return {facts[1], facts[2], facts[3], !facts[4].empty()};
}

std::set<Phase> choose_phases(const Subject& subject) {
  const std::set<Phase> local_only = {Phase::ops, Phase::attention, Phase::placement, Phase::kld};
  std::set<Phase> phases = subject.options.phases;
  for (size_t i = 0; i < kPhaseNames.size(); ++i) {
    const auto phase = static_cast<Phase>(i);
    const bool can_run = !subject.is_remote() || !local_only.contains(phase);
    if (!can_run && phases.contains(phase)) {
      fail("an API does not allow the phase ", phase_name(phase));
    }
    if (can_run && subject.options.phases.empty()) phases.insert(phase);
  }
  // Serving is held to one of the answers' goldens.
  if (subject.recording && phases.contains(Phase::serving)) phases.insert(Phase::answers);
  return phases;
}

// Before any phase runs, so that a refusal costs nobody the device.
void require_goldens(Subject& subject, const std::set<Phase>& phases) {
  Goldens& goldens = subject.goldens;
  goldens.load();
  for (const Phase phase : phases) {
    for (const std::string& name : goldens_for(phase, subject)) {
      const Reply& golden = goldens.get(name);
      if (name != Goldens::kBase) continue;
      const std::string path = goldens.base_path();
      if (file_hash(path) != golden.digest) fail(path, " has changed since it was recorded");
      if (BaseReader(path).chunks().count() < subject.texts.chunks.count()) {
        fail(path, " was recorded with --short");
      }
    }
  }
}

PhaseWork prepare(Phase phase, const Subject& subject) {
  if (phase == Phase::ops) return prepare_ops(subject);
  const std::map<Phase, PhaseWork> work = {{Phase::attention, check_attention},
                                           {Phase::placement, check_placement},
                                           {Phase::answers, check_answers},
                                           {Phase::needle, check_needles},
                                           {Phase::kld, check_kld},
                                           {Phase::invariance, check_invariance},
                                           {Phase::serving, check_serving},
                                           {Phase::speed, check_speed}};
  return work.at(phase);
}

void note_unknown_flaky_cases(const Subject& subject, PhaseResult& result) {
  std::set<std::string> unmatched = subject.options.flaky;
  for (const CaseResult& one : result.cases) unmatched.erase(full_name(result.phase, one.name));
  for (const std::string& name : unmatched) {
    if (!name.starts_with(full_name(result.phase, ""))) continue;
    result.notes.push_back(concat("flaky: no case is named ", quote(name)));
  }
}

void run_phases(Subject& subject, const std::set<Phase>& phases, const SharingOptions& sharing,
                Results& results) {
  ModelResult& model = results.models.back();
  for (const Phase phase : phases) {
    const Stopwatch clock;
    const PhaseWork work = prepare(phase, subject);
    const Step step = {
        concat(phase_name(phase), " of ", std::filesystem::path(model.name).filename().string()),
        subject.is_remote() ? "" : subject.device.backend,
        [&](const Outbox& outbox) { work(Checks(subject, phase, outbox)); }};
    const StepOutcome outcome = run_step(step, sharing);
    PhaseResult& result = model.phases.emplace_back(collect(phase, outcome, subject.goldens));
    result.seconds = clock.seconds();
    note_unknown_flaky_cases(subject, result);
    if (!outcome.stopped.empty()) {
      results.stopped = concat(phase_name(phase), ": ", result.error);
      return;
    }
    log_line(step.purpose, ": ", status_name(result.status()));
  }
}

void save_goldens(Subject& subject, const ModelResult& model) {
  for (const PhaseResult& phase : model.phases) {
    if (phase.status() == Status::passed) continue;
    return log_line("nothing was recorded, since ", phase_name(phase.phase), " did not pass");
  }
  subject.goldens.save({{"isobit", ISOBIT_VERSION},
                        {"revision", revision()},
                        {"backend", subject.device.backend},
                        {"device", subject.device.device},
                        {"driver", subject.device.driver}});
}

void gate_model(const ModelOptions& row, const Options& options, const Resolver& resolve,
                Results& results) {
  ModelResult& model = results.models.back();
  const std::filesystem::path folder =
      row.name.empty() ? options.goldens : options.goldens / row.name;
  if (options.record && !row.url.empty()) fail("goldens are recorded on a backend, not on --url");
  Subject subject(row, resolve(row.model), folder, options.record);
  model.weights = subject.weights_hash;
  const std::set<Phase> phases = choose_phases(subject);
  model.device = subject.device = identify_device(subject, options.sharing);
  // No later step may fall back to another backend.
  if (!subject.is_remote()) subject.options.engine.schedule.backend = subject.device.backend;
  if (!options.record) {
    require_goldens(subject, phases);
  } else if (subject.device.exact) {
    subject.goldens.start_recording(row.base_logits && phases.contains(Phase::kld), options.force);
  } else {
    fail("goldens are recorded on an exact backend, which ", subject.device.backend, " is not");
  }
  run_phases(subject, phases, options.sharing, results);
  if (options.record) save_goldens(subject, model);
}

}  // namespace

Results run_gate(const Options& options, const Resolver& resolve) {
  Results results = {.recorded = options.record};
  for (const ModelOptions& row : options.models) {
    if (!results.stopped.empty()) break;
    results.models.push_back(
        {.name = row.name.empty() ? row.model : row.name, .short_form = row.short_form});
    try {
      with_file_errors([&] { gate_model(row, options, resolve, results); });
    } catch (const Error& error) {
      results.models.back().error = error.what();
    }
  }
  return results;
}

}  // namespace isobit::gate
