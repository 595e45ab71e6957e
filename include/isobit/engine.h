#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "isobit/embedding.h"
#include "isobit/error.h"
#include "isobit/logprobs.h"
#include "isobit/options.h"
#include "isobit/token.h"

namespace isobit {

namespace gguf {
class File;
}
class Scheduler;
class WeightWatch;
struct Sequence;

// Restricts which tokens may come next, as a grammar does.
class TokenMask {
 public:
  virtual ~TokenMask() = default;
  // Sets the logits of the tokens that may not follow `generated` to -infinity.
  virtual void apply(std::span<const Token> generated, std::span<float> logits) = 0;
};

// One generated token, while the callback that got it runs.
struct Drawn {
  int index;
  Token token;
  // The raw logits that it was drawn from. They leave a GPU only if this is called.
  std::function<std::span<const float>()> logits;
  // Its logprob, and those of the `top_count` likeliest tokens. A GPU computes them itself.
  std::function<Logprobs(int top_count)> logprobs;
  // For a request that `replays`: the token that its sampling and mask draw here.
  std::function<Token()> redraw;
};

// Whose attention state a request may start from. From a stranger's it takes only whole pages or a
// whole earlier prompt, so that nobody can guess a prompt token by token from what is reused.
struct ReuseOptions {
  bool enabled = true;  // if not, it takes no state, and no other request takes its own
  std::string salt;     // only requests with the same salt share anything
};

struct Request {
  std::vector<Token> prompt;
  int max_tokens = -1;  // -1: until an end token or the end of the context
  SamplingOptions sampling;
  std::vector<Token> end_tokens;
  // If not empty, exactly these are generated, at prefill speed; end tokens do not stop them.
  std::vector<Token> forced;
  TokenMask* mask = nullptr;
  // Sees every token, an end token too. Returning false finishes with `stop`. If it throws, the
  // request finishes with `error`.
  std::function<bool(const Drawn&)> on_token;
  // Asked before each step.
  std::function<bool()> cancelled;
  // If set, the prompt is embedded, nothing is generated, and of the above only `cancelled`
  // applies.
  std::optional<EmbeddingOptions> embedding;
  ReuseOptions reuse;
  bool replays = false;  // whether `sampling` applies to forced tokens too, for Drawn::redraw
};

enum class FinishReason { stop, length, cancelled, error };

struct Result {
  std::vector<Token> tokens;         // an end token included
  std::vector<uint64_t> row_hashes;  // one for each token
  FinishReason finish_reason = FinishReason::length;
  std::string error;              // the cause, when finish_reason is `error`
  int reused_tokens = 0;          // prompt tokens whose state the engine already held
  int drafted = 0;                // tokens that speculation guessed
  int accepted = 0;               // those of them that were right
  int preemptions = 0;            // times that its state was given up to an older request
  double prefill_s = 0;           // until the first token
  double decode_s = 0;            // from the first token to the last
  std::vector<float> embedding;   // if one was asked for, and finish_reason is `stop`
  bool request_at_fault = false;  // for the error: its mask failed, or no token was allowed
};

// One sequence and its attention state, which it keeps between requests: a prompt that continues
// the last one computes only what is new. A session must not outlive its engine.
class Session {
 public:
  Session(Session&& other) noexcept;
  Session& operator=(Session&& other) noexcept;
  ~Session();

  // Queues a request for Engine::step. Throws if it is invalid, before any work.
  void submit(Request request);
  bool busy() const;
  const Result& result() const;

  // Submits, and steps the engine until this request is done. Throws if it ends in an error.
  Result generate(Request request);

  // Likewise, for an embedding.
  std::vector<float> embed(std::vector<Token> tokens, const EmbeddingOptions& options = {});

  // A new session that shares this one's state until either moves on.
  Session fork() const;

  // Gives up the session's place among the engine's `sequences`, and its state. Its request stands
  // still until `resume`, which needs a free place, and then goes on to the same bits.
  void pause();
  void resume();

 private:
  friend class Engine;
  Session(Scheduler* scheduler, Sequence* sequence) : scheduler_(scheduler), sequence_(sequence) {}

  Scheduler* scheduler_;
  Sequence* sequence_;
};

// The ops that one backend runs.
struct Placement {
  std::string backend;
  int first_layer = 0;
  int layers = 0;
  std::map<std::string, int> op_counts;
  uint64_t device_bytes = 0;  // 0 for a backend in host memory
  bool experts_only = false;  // the rest of these layers is on another backend
};

struct LoadStep {
  std::string activity;
  double seconds;
};

struct EngineInfo {
  std::string family;
  std::string backend;  // as chosen, never "auto"
  std::string device;   // for people, such as "avx2, 8 threads"
  bool exact = true;    // whether the backend gives the reference's bytes
  int vocabulary = 0;
  int context = 0;  // as allocated
  int trained_context = 0;
  int kv_tokens = 0;  // as allocated
  FunctionOptions function;
  std::vector<Placement> placement;  // in the order in which they run
  bool generates = true;             // an embedding model does not
  Pooling pooling = Pooling::last;   // the model's own
  int embedding_size = 0;
  int classifier_outputs = 0;  // 0 if it has no classifier
  std::vector<LoadStep> load_profile;
  int sequences = 0;  // that run at once; if memory holds fewer than are busy, the rest wait
  std::shared_ptr<const WeightWatch> weight_watch;  // tells whether the weights are those loaded
};

// How full an engine is.
struct EngineUsage {
  int kv_tokens = 0;  // in whole pages, the prefix cache's included
  int cached_prompts = 0;
};

// A model loaded on a backend: token ids in, token ids out. Use it from one thread at a time.
// After a DeviceError, which a change to the model file also causes, its busy sessions end in an
// error, and every later call throws it again.
class Engine {
 public:
  Engine(const std::filesystem::path& gguf_path, const EngineOptions& options);
  Engine(std::shared_ptr<const gguf::File> file, const EngineOptions& options);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  const EngineInfo& info() const { return info_; }
  EngineUsage usage() const;
  // Sessions with the same `client`, if it is not 0, are no strangers to each other, and take turns
  // as one with the other clients.
  Session open_session(uint64_t client = 0);

  // Advances the busy sessions by one batch. Returns false if there were none.
  bool step();

 private:
  std::shared_ptr<const gguf::File> file_;
  EngineInfo info_;
  std::unique_ptr<Scheduler> scheduler_;
};

}  // namespace isobit
