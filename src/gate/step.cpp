#include "gate/step.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>
#include <iomanip>
#include <thread>

#include "base/log.h"
#include "gate/device_lock.h"
#include "gate/sensors.h"

namespace isobit::gate {
namespace {

using namespace std::chrono_literals;

// The last message of a step whose work threw starts with one of these.
constexpr const char* kError = "error";
constexpr const char* kCrash = "crash";

volatile std::sig_atomic_t caught_signal = 0;

// While one exists, a request to end sets a flag, so that the owner file can be removed.
class SignalCatcher {
 public:
  SignalCatcher() {
    for (size_t i = 0; i < kSignals.size(); ++i) {
      previous_[i] = std::signal(kSignals[i], [](int number) { caught_signal = number; });
      if (previous_[i] == SIG_IGN) std::signal(kSignals[i], SIG_IGN);
    }
  }
  SignalCatcher(const SignalCatcher&) = delete;
  SignalCatcher& operator=(const SignalCatcher&) = delete;
  ~SignalCatcher() {
    for (size_t i = 0; i < kSignals.size(); ++i) std::signal(kSignals[i], previous_[i]);
  }

  static std::string caught() {
    return caught_signal == 0 ? "" : concat("got the signal ", quote(strsignal(caught_signal)));
  }

 private:
  static constexpr std::array kSignals = {SIGINT, SIGTERM, SIGHUP};
  std::array<sighandler_t, kSignals.size()> previous_{};
};

// Returns why it gave up, or nothing.
std::string wait_for_turn(DeviceLock& lock, Sensors& sensors, int most_s) {
  const Stopwatch clock;
  for (std::string told; caught_signal == 0; std::this_thread::sleep_for(50ms)) {
    // The last holder is the likeliest cause of heat and of scarce memory, so the lock comes first.
    std::string awaited = lock.try_to_take();
    if (awaited.empty()) awaited = sensors.awaited();
    if (awaited.empty()) return "";
    if (clock.seconds() >= most_s)
      return concat("gave up after ", most_s, " s of waiting for ", awaited);
    if (awaited != std::exchange(told, awaited)) log_line("waiting for ", awaited);
  }
  return SignalCatcher::caught();
}

[[noreturn]] void do_work(const Step& step, const Outbox& outbox) noexcept {
  try {
    step.work(outbox);
  } catch (const DeviceError& error) {
    outbox.send({kCrash, error.what()});
  } catch (const std::exception& error) {
    outbox.send({kError, error.what()});
  }
  _exit(0);
}

std::vector<Message> parse_messages(const std::string& text) {
  std::vector<Message> messages;
  std::istringstream stream(text);
  for (size_t count = 0; stream >> count;) {
    Message message(count);
    for (std::string& field : message) stream >> std::quoted(field);
    if (stream) messages.push_back(std::move(message));
  }
  return messages;
}

// `overrun` says why the work must stop, or nothing.
void supervise(const Step& step, const std::function<std::string()>& overrun,
               StepOutcome& outcome) {
  const Descriptor file(memfd_create("gate step", MFD_CLOEXEC));
  if (!file) fail_errno("cannot start a step");
  const pid_t child = fork_dependent();
  if (child == 0) do_work(step, Outbox(file));
  int status = 0;
  while (waitpid(child, &status, outcome.stopped.empty() ? WNOHANG : 0) == 0) {
    outcome.stopped = overrun();
    if (!outcome.stopped.empty()) kill(child, SIGKILL);
    std::this_thread::sleep_for(10ms);
  }
  outcome.messages = parse_messages(file.read_all());
  if (!outcome.stopped.empty()) return;
  if (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) {
    outcome.error = "its process was killed, perhaps for want of memory";
  } else if (WIFSIGNALED(status)) {
    outcome.crash = concat("its process died: ", strsignal(WTERMSIG(status)));
  } else if (status != 0) {
    outcome.crash = concat("its process exited with status ", WEXITSTATUS(status));
  } else if (!outcome.messages.empty()) {
    const Message& last = outcome.messages.back();
    if (last[0] == kError) outcome.error = last[1];
    if (last[0] == kCrash) outcome.crash = last[1];
  }
}

}  // namespace

void Outbox::send(const Message& message) const {
  std::string text = std::to_string(message.size());
  for (const std::string& field : message) text += concat(' ', std::quoted(field));
  if (!file_->write_all(text + '\n')) fail_errno("cannot report a result");
}

pid_t fork_dependent() {
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) fail_errno("cannot start a process");
  if (child == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)) _exit(1);
  return child;
}

StepOutcome run_step(const Step& step, const SharingOptions& options) {
  const SignalCatcher signals;
  StepOutcome outcome;
  std::optional<Sensors> sensors;
  std::optional<DeviceLock> lock;
  if (!step.locked_backend.empty()) {
    const Stopwatch waiting;
    outcome.stopped =
        wait_for_turn(lock.emplace(options, step.purpose),
                      sensors.emplace(options, step.locked_backend), options.most_wait_s);
    outcome.times.waited_s = waiting.seconds();
    if (!outcome.stopped.empty()) return outcome;
    const auto now = std::chrono::system_clock::now().time_since_epoch();
    outcome.times.locked_at = std::chrono::duration<double>(now).count();
  }
  const Stopwatch running;
  const auto overrun = [&] {
    if (caught_signal != 0) return SignalCatcher::caught();
    if (running.seconds() > options.most_step_s) {
      return concat("it ran for more than ", options.most_step_s, " s");
    }
    return sensors ? sensors->overrun() : std::string();
  };
  supervise(step, overrun, outcome);
  if (lock) outcome.times.held_s = running.seconds();
  return outcome;
}

}  // namespace isobit::gate
