#include "gate/own_server.h"

#include <thread>

#include "base/fail.h"
#include "receipts/receipt.h"

namespace isobit::gate {
namespace {

std::vector<std::string> command_line(const Subject& subject, int context) {
  const EngineOptions& engine = subject.options.engine;
  const ScheduleOptions& schedule = engine.schedule;
  std::vector<std::string> words = {"isobit", "serve",
                                    std::filesystem::absolute(subject.model.file()->name())};
  const auto add = [&](const std::string& name, const auto& value) {
    words.push_back(concat("--", name, '=', value));
  };
  add("host", "127.0.0.1");
  add("port", 0);
  add("parallel", 4);
  add("ctx", context);
  add("backend", schedule.backend);
  add("isa", schedule.isa);
  add("threads", schedule.threads);
  if (schedule.chunk > 0) add("chunk", schedule.chunk);
  add("draft", schedule.draft.drafter);
  add("draft-max", schedule.draft.most);
  add("weight-cache", engine.cache.folder.empty() ? "off" : engine.cache.folder.string());
  add("weight-cache-size", engine.cache.most_bytes >> 30);
  if (!schedule.device.empty()) add("device", schedule.device);
  if (schedule.gpu_layers >= 0) add("gpu-layers", schedule.gpu_layers);
  if (schedule.cpu_moe) words.emplace_back("--cpu-moe");
  for (const auto& [name, value] : given_settings(engine.function)) add(name, value);
  return words;
}

}  // namespace

OwnServer::OwnServer(const Subject& subject, int context)
    : log_(OpenFile::in_memory("the server's log")),
      process_(command_line(subject, context), log_, "ISOBIT_API_KEY") {
  constexpr std::string_view kReady = "listening on ";
  while (!process_.ending()) {
    const std::string log = log_.read_all();
    if (const size_t at = log.find(kReady); at != std::string::npos && log.ends_with('\n')) {
      std::istringstream(log.substr(at + kReady.size())) >> url_;
      return;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  std::string last_line;
  std::istringstream lines(log_.read_all());
  for (std::string line; std::getline(lines, line);) last_line = line;
  fail("the server did not start: ", last_line);
}

}  // namespace isobit::gate
