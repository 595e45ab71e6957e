#pragma once

#include "gate/subject.h"
#include "isobit/engine.h"

namespace isobit::gate {

struct Query {
  Prompt prompt;
  int max_tokens = Texts::kReplyTokens;
  SamplingOptions sampling = {.temperature = 0};
  bool timed = false;  // it wants no logprobs, and goes past an end token where it can
};

// What answers a phase's queries: an engine of ours, or a server.
class Answerer {
 public:
  virtual ~Answerer() = default;
  // All at once.
  virtual std::vector<Reply> ask_all(const std::vector<Query>& queries) = 0;
  Reply ask(const Query& query) { return ask_all({query})[0]; }
};

// The subject's schedule, but with nothing kept between requests and no speculation.
ScheduleOptions plain_schedule(const Subject& subject);

class LocalModel final : public Answerer {
 public:
  LocalModel(const Subject& subject, const ScheduleOptions& schedule);

  Engine& engine() { return engine_; }
  std::vector<Reply> ask_all(const std::vector<Query>& queries) override;

 private:
  const Tokenizer* tokenizer_;
  Engine engine_;
};

// The server that --url names, or else the subject's backend on that schedule.
std::unique_ptr<Answerer> make_answerer(const Subject& subject, const ScheduleOptions& schedule);

}  // namespace isobit::gate
