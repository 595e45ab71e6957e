#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "isobit/token.h"

namespace isobit {

// Changes whenever any logit bit or sampled token does. See docs/numerics.md.
inline constexpr int kNumericsVersion = 1;

enum class ActivationWidth { int8, int16 };

enum class KvWidth { int8, int16 };

// Options that are part of the function: they change the logits, and are in the fingerprint.
struct FunctionOptions {
  ActivationWidth activations = ActivationWidth::int8;
  KvWidth keys = KvWidth::int16;
  KvWidth values = KvWidth::int16;
  std::string requant;    // the layers' format, as --requant names it; empty: its default
  std::string embedding;  // the same for the embedding table and the output, as --embd names it
};

// Speculation: tokens are guessed, and checked together in one step.
struct DraftOptions {
  std::string drafter = "ngram";  // none, ngram, mtp, or the path of a smaller model's GGUF file
  int most = 7;                   // tokens guessed in one step
  bool adaptive = true;           // if not, every guess is checked, even where that is slower
};

// Options that decide how the work is done. None changes a bit of the result.
struct ScheduleOptions {
  std::string backend = "auto";
  std::string isa = "auto";
  std::string device;    // as `isobit devices` lists it; empty: the backend's first
  int gpu_layers = -1;   // how many of the last layers go on the GPU; -1: as many as fit
  bool cpu_moe = false;  // keeps the experts of a GPU's layers on the CPU
  int threads = 0;       // 0: as many as affinity and the cgroup's quota allow
  int chunk = 0;         // most tokens in one step; 0: 512, or up to 2,048 where a GPU gains
  int context = 0;    // most tokens in one sequence; 0: the model's limit, or what fits on the GPU
  int sequences = 1;  // most sessions open at once
  // Tokens of attention state that the sessions and the prefix cache share. When they run out,
  // the newest request pauses. 0: a context for each session, or what fits in memory.
  int kv_tokens = 0;
  int cached_prompts = 0;  // states that the prefix cache keeps after their sessions move on
  DraftOptions draft;
  // Lets strangers reuse each other's state token by token, and so find out each other's prompts.
  bool share_any_prefix = false;
  // Whether most tokens will be forced. A GPU then takes larger steps, if it has the room.
  bool scores_texts = false;
};

// Where packed weights are kept between loads.
struct WeightCacheOptions {
  std::filesystem::path folder;  // empty: nowhere
  uint64_t most_bytes = uint64_t{64} << 30;
};

struct EngineOptions {
  FunctionOptions function;
  ScheduleOptions schedule;
  WeightCacheOptions cache;
};

// Applied in this order: bias, penalties, DRY, mask, top-n-sigma, top-k, typical, top-p, min-p,
// XTC, temperature.
struct SamplingOptions {
  std::map<Token, float> logit_bias;  // -infinity bans a token
  float repeat_penalty = 1;           // over the last repeat_last_n tokens, the prompt's too
  int repeat_last_n = 64;             // -1: all of them
  float frequency_penalty = 0;        // this and presence_penalty count generated tokens only
  float presence_penalty = 0;
  int top_k = 40;  // 0: off
  float top_p = 0.95f;
  float min_p = 0.05f;
  float temperature = 0.8f;  // 0: the most likely token
  uint64_t seed = 0;
  uint32_t choice = 0;     // tells apart several replies drawn with one seed
  float top_n_sigma = -1;  // 0 or less: off
  float typical_p = 1;
  float xtc_probability = 0;
  float xtc_threshold = 0.1f;
  float dry_multiplier = 0;
  float dry_base = 1.75f;
  int dry_allowed_length = 2;
  int dry_penalty_last_n = -1;  // -1: all tokens
  // Runs of tokens that no repeat reaches back over, in ascending order.
  std::vector<std::vector<Token>> dry_breakers;
};

}  // namespace isobit
