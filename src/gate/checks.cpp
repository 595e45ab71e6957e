#include "gate/checks.h"

#include "base/fail.h"
#include "base/stopwatch.h"

namespace isobit::gate {
namespace {

constexpr const char* kStarted = "started";
constexpr const char* kFinished = "finished";
constexpr const char* kNote = "note";
constexpr const char* kGolden = "golden";

Message finished(const CaseResult& result) {
  return {kFinished, result.name, std::to_string(static_cast<int>(result.status)), result.detail,
          std::to_string(result.seconds)};
}

}  // namespace

CaseResult Checks::run_repeatedly(const Case& work) const {
  const int runs = subject_->options.repeat;
  CaseResult result = {.status = Status::passed};
  for (int run = 1; run <= runs; ++run) {
    try {
      result.detail = work();
    } catch (const DeviceError&) {
      throw;
    } catch (const Error& error) {
      const std::string when = runs > 1 ? concat("in run ", run, " of ", runs, ", ") : "";
      return {.status = Status::failed, .detail = when + error.what()};
    }
  }
  return result;
}

CaseResult Checks::rerun_flaky(const std::string& name, const Case& work,
                               const CaseResult& first) const {
  constexpr int kReruns = 3;
  int passes = 0;
  for (int run = 0; run < kReruns; ++run) passes += run_repeatedly(work).status == Status::passed;
  const std::string story =
      concat("failed (", first.detail, "), then passed ", passes, " of ", kReruns, " reruns");
  note(concat("flaky: ", name, " ", story));
  return {.status = 2 * passes > kReruns ? Status::passed : Status::failed, .detail = story};
}

void Checks::check(const std::string& name, const Case& work) const {
  outbox_->send({kStarted, name});
  const Stopwatch clock;
  CaseResult result = run_repeatedly(work);
  // Where the bits are promised, nothing may be flaky.
  if (!subject_->device.exact && subject_->options.flaky.contains(full_name(phase_, name))) {
    if (result.status == Status::failed) {
      result = rerun_flaky(name, work, result);
    } else {
      note(concat("flaky: ", name, " passed at once"));
    }
  }
  outbox_->send(finished({name, result.status, result.detail, clock.seconds()}));
}

void Checks::skip(const std::string& name, const std::string& reason) const {
  outbox_->send(finished({name, Status::skipped, reason}));
}

void Checks::note(const std::string& text) const { outbox_->send({kNote, text}); }

bool Checks::has_room(const std::string& name, size_t tokens) const {
  const size_t context = subject_->context();
  if (tokens > context) skip(name, concat("it needs a context of ", tokens, ", not ", context));
  return tokens <= context;
}

std::string Checks::require_same(const Reply& expected, const Reply& reply) const {
  if (!subject_->device.exact) {
    return require_close(expected, reply, subject_->options.tolerances, subject_->tokenizer);
  }
  require_same_bits(expected, reply);
  return "";
}

std::string Checks::require_golden(const std::string& name, const Reply& reply) const {
  Goldens& goldens = subject_->goldens;
  if (subject_->recording && goldens.find(name) == nullptr) {
    goldens.add(name, reply);
    outbox_->send({kGolden, name, golden_text(reply)});
  }
  return require_same(goldens.get(name), reply);
}

PhaseResult collect(Phase phase, const StepOutcome& outcome, Goldens& goldens) {
  PhaseResult result = {.phase = phase, .error = outcome.error, .times = outcome.times};
  constexpr const char* kBetweenCases = "setting up";
  std::string running = kBetweenCases;
  for (const Message& message : outcome.messages) {
    if (message[0] == kStarted) running = message[1];
    if (message[0] == kNote) result.notes.push_back(message[1]);
    if (message[0] == kGolden) goldens.add(message[1], parse_golden(message[2]));
    if (message[0] != kFinished) continue;
    result.cases.push_back({message[1], static_cast<Status>(std::stoi(message[2])), message[3],
                            std::stod(message[4])});
    running = kBetweenCases;
  }
  if (!outcome.crash.empty()) result.cases.push_back({running, Status::failed, outcome.crash});
  if (!outcome.stopped.empty()) result.error = "stopped: " + outcome.stopped;
  return result;
}

std::string full_name(Phase phase, const std::string& name) {
  return concat(phase_name(phase), '/', name);
}

}  // namespace isobit::gate
