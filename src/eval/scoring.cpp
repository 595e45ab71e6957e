#include "eval/scoring.h"

#include <algorithm>
#include <array>
#include <deque>
#include <exception>

#include "base/fail.h"
#include "base/thread_pool.h"

namespace isobit {
namespace {

// Rows of logits are large, so two models advance together by this many.
constexpr int kBlockRows = 64;

// Forces the second half of a chunk.
Request request_for(std::span<const Token> chunk, int scored, const ScoringOptions& options) {
  Request request{.prompt = {chunk.begin(), chunk.end() - scored}};
  request.forced.assign(chunk.end() - scored, chunk.end());
  request.prompt.front() = options.bos.value_or(chunk.front());
  return request;
}

double loss_of(const Drawn& drawn) { return -drawn.logprobs(0).chosen.logprob; }

// Losses alone need no row of logits, so those stay on a GPU, and several chunks share each step.
std::vector<PositionScore> score_losses(Engine& engine, const Chunks& chunks,
                                        const ScoringOptions& options) {
  const size_t scored = chunks.scored();
  std::vector<PositionScore> scores(chunks.count() * scored);
  std::vector<Session> sessions;
  while (std::ssize(sessions) < options.at_once) sessions.push_back(engine.open_session());
  for (int first = 0; first < chunks.count(); first += options.at_once) {
    const int count = std::min(options.at_once, chunks.count() - first);
    for (int i = 0; i < count; ++i) {
      Request request = request_for(chunks.chunk(first + i), chunks.scored(), options);
      request.on_token = [own = &scores[(first + i) * scored]](const Drawn& drawn) {
        own[drawn.index].loss = loss_of(drawn);
        return true;
      };
      sessions[i].submit(std::move(request));
    }
    for (int i = 0; i < count; ++i) {
      while (sessions[i].busy()) engine.step();
      const Result& result = sessions[i].result();
      if (result.finish_reason == FinishReason::error) fail(result.error);
      if (options.on_chunk) options.on_chunk(std::span(scores).first((first + i + 1) * scored));
    }
  }
  return scores;
}

// An engine's rows of logits for a chunk, computed when they are asked for.
class ModelRows {
 public:
  struct Row {
    std::vector<float> logits;
    double loss;
  };

  ModelRows(Engine& engine, const ScoringOptions& options)
      : engine_(&engine), options_(&options), session_(engine.open_session()) {}

  void start(std::span<const Token> chunk, int scored) {
    Request request = request_for(chunk, scored, *options_);
    request.on_token = [this](const Drawn& drawn) {
      const std::span<const float> logits = drawn.logits();
      rows_.push_back({{logits.begin(), logits.end()}, loss_of(drawn)});
      return true;
    };
    session_.submit(std::move(request));
  }

  void compute(int count) {
    while (std::ssize(rows_) < count) {
      if (!session_.busy()) fail(session_.result().error);
      engine_->step();
    }
  }

  const Row& operator[](int index) const { return rows_[index]; }
  void drop(int count) { rows_.erase(rows_.begin(), rows_.begin() + count); }

 private:
  Engine* engine_;
  const ScoringOptions* options_;
  std::deque<Row> rows_;
  Session session_;
};

class Scorer {
 public:
  Scorer(Engine& engine, const ScoringOptions& options)
      : options_(&options), pool_(options.threads), rooms_(options.threads) {
    models_.emplace_back(engine, options);
    if (options.base_engine != nullptr) models_.emplace_back(*options.base_engine, options);
  }

  void add_chunk(std::span<const Token> chunk, int scored, std::vector<PositionScore>& scores) {
    for (ModelRows& model : models_) model.start(chunk, scored);
    for (auto left = chunk.last(scored); !left.empty();) {
      const size_t count = std::min<size_t>(kBlockRows, left.size());
      add_block(left.first(count), scores);
      left = left.subspan(count);
    }
  }

 private:
  struct Room {
    Distribution model;
    Distribution base;
  };

  void add_block(std::span<const Token> tokens, std::vector<PositionScore>& scores) {
    const int count = static_cast<int>(tokens.size());
    for (ModelRows& model : models_) model.compute(count);
    const size_t first = scores.size();
    scores.resize(first + count);
    std::vector<std::exception_ptr> errors(count);
    pool_.for_each(count, [&](int index, int thread) {
      try {
        scores[first + index] = score_row(index, first + index, tokens[index], rooms_[thread]);
      } catch (...) {
        errors[index] = std::current_exception();
      }
    });
    for (int index = 0; index < count; ++index) {
      if (errors[index]) std::rethrow_exception(errors[index]);
      if (options_->writer != nullptr) options_->writer->write_row(encoded_[index]);
    }
    for (ModelRows& model : models_) model.drop(count);
    if (options_->base_file != nullptr) options_->base_file->release(first, count);
  }

  PositionScore score_row(int index, size_t file_row, Token token, Room& room) {
    PositionScore score = {models_.front()[index].loss};
    room.model.assign(models_.front()[index].logits);
    if (options_->writer != nullptr) encode_base_row(room.model, encoded_[index]);
    if (options_->base_engine != nullptr) {
      room.base.assign(models_.back()[index].logits);
      score.base_loss = models_.back()[index].loss;
    } else if (options_->base_file != nullptr) {
      options_->base_file->read(file_row, room.base);
      score.base_loss = -room.base.logprobs[token];
    } else {
      return score;
    }
    score.kld = kl_divergence(room.base, room.model);
    score.top = room.model.top;
    score.base_top = room.base.top;
    return score;
  }

  const ScoringOptions* options_;
  std::deque<ModelRows> models_;  // the model, then any base
  ThreadPool pool_;
  std::vector<Room> rooms_;  // one for each thread
  std::array<std::vector<uint8_t>, kBlockRows> encoded_;
};

void require_vocabulary(std::string_view base, int size, int expected) {
  if (size == expected) return;
  fail(base, " has a vocabulary of ", size, " tokens, but the model has one of ", expected);
}

void require_same_text(const BaseReader& base, const Chunks& chunks) {
  const Chunks& held = base.chunks();
  if (held.length != chunks.length || held.count() < chunks.count()) {
    fail(base.name(), " holds ", held.count(), " chunks of ", held.length, " tokens, not ",
         chunks.count(), " of ", chunks.length);
  }
  const auto [ours, theirs] =
      std::mismatch(chunks.tokens.begin(), chunks.tokens.end(), held.tokens.begin());
  if (ours == chunks.tokens.end()) return;
  fail(base.name(), " was made from another text or with another vocabulary: its token ",
       ours - chunks.tokens.begin(), " is ", *theirs, ", where this text and model give ", *ours);
}

}  // namespace

std::vector<PositionScore> score_chunks(Engine& engine, const Chunks& chunks,
                                        const ScoringOptions& options) {
  if (options.base_engine == nullptr && options.base_file == nullptr && options.writer == nullptr)
    return score_losses(engine, chunks, options);
  const int vocabulary = engine.info().vocabulary;
  if (options.base_engine != nullptr) {
    require_vocabulary("the base model", options.base_engine->info().vocabulary, vocabulary);
  }
  if (options.base_file != nullptr) {
    require_vocabulary(options.base_file->name(), options.base_file->vocabulary(), vocabulary);
    require_same_text(*options.base_file, chunks);
  }
  if (options.writer != nullptr) options.writer->write_header(chunks, vocabulary);

  Scorer scorer(engine, options);
  std::vector<PositionScore> scores;
  scores.reserve(static_cast<size_t>(chunks.count()) * chunks.scored());
  for (int index = 0; index < chunks.count(); ++index) {
    scorer.add_chunk(chunks.chunk(index), chunks.scored(), scores);
    if (options.on_chunk) options.on_chunk(scores);
  }
  return scores;
}

}  // namespace isobit
