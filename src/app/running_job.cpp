#include "app/running_job.h"

#include <algorithm>
#include <new>
#include <utility>

#include "app/memory_costs.h"
#include "text/reply_stream.h"

namespace isobit::app {
namespace {

uint64_t microseconds(double seconds) { return static_cast<uint64_t>(seconds * 1e6); }

}  // namespace

RunningJob::RunningJob(std::shared_ptr<Channel> channel, const Tokenizer& tokenizer)
    : channel_(std::move(channel)),
      index_(channel_->started++),
      job_(&channel_->jobs[index_]),
      tokenizer_(&tokenizer),
      line_watch_(job_->line_limits) {
  outcome_.queued_s = channel_->age.seconds();
}

bool RunningJob::advance(Engine& engine) {
  try {
    if (unclaimed_bytes_ > 0) channel_->requester->memory.add(std::exchange(unclaimed_bytes_, 0));
    // A request for no tokens is done as soon as it is submitted.
    while (!session_ || !session_->busy()) {
      if (!next_stage(engine)) return false;
    }
    return true;
  } catch (const DeviceError&) {
    throw;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const Failure& failure) {
    failure_.emplace(failure.kind(), failure.what());
    // Its other jobs stop without waiting for the reader.
    channel_->abandoned = true;
    // No answer will be built, so the others that are growing may have the room.
    channel_->requester->memory.release();
    return false;
  } catch (const std::exception& error) {
    failure_.emplace(Failure::Kind::internal, error.what());
    return false;
  }
}

void RunningJob::pause() {
  if (session_) session_->pause();
}

void RunningJob::resume() {
  if (session_) session_->resume();
}

bool RunningJob::next_stage(Engine& engine) {
  if (!session_) {
    Session& session = session_.emplace(engine.open_session(channel_->client));
    job_->prompt_logprobs ? score_prompt(session) : work(session);
    return true;
  }
  const Result& result = session_->result();
  // The engine reports only the words of what it caught.
  if (result.error == std::bad_alloc().what()) {
    throw Failure(Failure::Kind::unavailable, kOutOfMemory);
  }
  if (result.request_at_fault) throw Failure(Failure::Kind::invalid, result.error);
  if (result.finish_reason == FinishReason::error) throw Error(result.error);
  if (result.finish_reason == FinishReason::cancelled && !last_token_) {
    if (!scoring_) static_cast<Result&>(outcome_) = result;
    failure_.emplace(Failure::Kind::cancelled, "the request was cancelled");
    return false;
  }
  if (!scoring_) {
    finish(*session_);
    return false;
  }
  outcome_.prompt_row_hashes = result.row_hashes;
  scoring_s_ = result.prefill_s + result.decode_s;
  unsent_.push_back({{Event::Kind::prompt_scored, index_}, std::make_unique<Outcome>(outcome_)});
  work(*session_);
  return true;
}

void RunningJob::score_prompt(Session& session) {
  scoring_ = true;
  const std::vector<Token>& prompt = job_->request.prompt;
  Request request;
  request.prompt = {prompt.front()};
  request.forced.assign(prompt.begin() + 1, prompt.end());
  request.max_tokens = static_cast<int>(request.forced.size());
  request.reuse = job_->request.reuse;
  request.cancelled = [this] { return channel_->cancelled(); };
  request.on_token = [this](const Drawn& drawn) {
    outcome_.prompt_logprobs.push_back(drawn.logprobs(job_->logprobs.value_or(0)));
    unclaimed_bytes_ += bytes_for_token(*job_, 0, *channel_->requester);
    return true;
  };
  session.submit(std::move(request));
}

void RunningJob::work(Session& session) {
  scoring_ = false;
  const auto cancelled = [this] { return last_token_ || channel_->cancelled(); };
  if (job_->embedding) {
    Request request = {
        .prompt = job_->request.prompt, .cancelled = cancelled, .embedding = job_->embedding};
    request.reuse = job_->request.reuse;
    session.submit(std::move(request));
    return;
  }
  TextCallbacks callbacks;
  callbacks.on_token = job_->on_token;
  callbacks.on_released = std::bind_front(&RunningJob::take_token, this);
  callbacks.cancelled = cancelled;
  try {
    generation_.emplace(session, *tokenizer_, job_->request, std::move(callbacks));
  } catch (const DeviceError&) {
    throw;
  } catch (const Error& error) {
    throw Failure(Failure::Kind::invalid, error.what());
  }
}

bool RunningJob::is_within_line_limits(const Drawn& drawn) {
  // A step may draw several tokens.
  if (last_token_) return false;
  const LineWatch::End end =
      line_watch_.push(drawn.token < tokenizer_->size() ? tokenizer_->piece(drawn.token) : "");
  if (end == LineWatch::End::before_token) last_token_ = drawn.index;
  if (end == LineWatch::End::after_token) last_token_ = drawn.index + 1;
  return end != LineWatch::End::before_token;
}

void RunningJob::take_token(const Drawn& drawn, const Released& released) {
  if (job_->line_limits.any() && !is_within_line_limits(drawn)) return;
  if (!channel_->dumps.empty()) channel_->dumps[index_].write(drawn.index, drawn.logits());
  if (job_->logprobs) {
    outcome_.logprobs.push_back(drawn.logprobs(*job_->logprobs));
    outcome_.offsets.push_back(released.offset);
  }
  released_bytes_ += released.text.size();
  unclaimed_bytes_ += bytes_for_token(*job_, released.text.size(), *channel_->requester);
  if (!channel_->wants_outputs) return;
  Event event = {Event::Kind::output, index_, drawn.token, std::string(released.text),
                 released.offset};
  if (job_->logprobs) event.logprobs = outcome_.logprobs.back();
  unsent_.push_back({std::move(event)});
}

void RunningJob::finish(const Session& session) {
  if (generation_) {
    static_cast<TextResult&>(outcome_) = generation_->finish();
    if (last_token_) end_after(*last_token_);
  } else {
    static_cast<Result&>(outcome_) = session.result();
  }
  if (job_->prompt_logprobs) {
    // What the reply found cached, the scoring had just computed.
    outcome_.reused_tokens = 0;
    outcome_.prefill_s += scoring_s_;
  }
  if (released_bytes_ < outcome_.text.size()) {
    Event rest = {.job = index_, .text = outcome_.text.substr(released_bytes_)};
    unsent_.push_back({std::move(rest)});
  }
  unsent_.push_back({{Event::Kind::done, index_}, std::make_unique<Outcome>(outcome_)});
}

void RunningJob::end_after(size_t tokens) {
  const bool had_ended = outcome_.finish_reason != FinishReason::cancelled;
  if (had_ended && outcome_.tokens.size() == tokens) return;
  outcome_.tokens.resize(tokens);
  outcome_.row_hashes.resize(tokens);
  outcome_.finish_reason = FinishReason::length;
  outcome_.passed_line_limits = true;
  outcome_.stop.clear();
  outcome_.text.clear();
  ReplyStream stream = make_stream(job_->request, *tokenizer_);
  for (const Token token : outcome_.tokens) {
    if (std::ranges::count(tokenizer_->end_tokens(), token) == 0)
      outcome_.text += stream.push(token);
  }
  outcome_.text += stream.finish();
}

void RunningJob::count(Counters& counters) const {
  if (!failure_) {
    ++counters.jobs_finished;
  } else {
    ++(failure_->kind() == Failure::Kind::cancelled ? counters.jobs_cancelled
                                                    : counters.jobs_failed);
  }
  counters.preemptions += outcome_.preemptions;
  if (outcome_.prefill_s == 0) return;
  const size_t prompt = job_->request.prompt.size();
  counters.prompt_tokens += prompt - outcome_.reused_tokens;
  counters.reused_tokens += outcome_.reused_tokens;
  counters.prompt_microseconds += microseconds(outcome_.prefill_s);
  counters.generated_tokens += outcome_.tokens.size();
  counters.decode_microseconds += microseconds(outcome_.decode_s);
  counters.drafted_tokens += outcome_.drafted;
  counters.accepted_tokens += outcome_.accepted;
  const uint64_t length = prompt + outcome_.tokens.size();
  uint64_t longest = counters.longest_sequence;
  while (longest < length && !counters.longest_sequence.compare_exchange_weak(longest, length)) {
  }
}

void RunningJob::report() {
  channel_->post(unsent_);
  if (failure_) channel_->post(*failure_);
}

}  // namespace isobit::app
