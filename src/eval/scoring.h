#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "eval/base_file.h"
#include "eval/chunks.h"
#include "eval/statistics.h"
#include "isobit/engine.h"

namespace isobit {

struct ScoringOptions {
  // Replaces each chunk's first token: Tokenizer::frame().first.
  std::optional<Token> bos;
  // At most one of these is the base. The file's chunks must start with those that are scored.
  Engine* base_engine = nullptr;
  const BaseReader* base_file = nullptr;
  // Gets the model's header and rows. The caller commits it.
  BaseWriter* writer = nullptr;
  int threads = 1;  // for the statistics, which do not depend on it
  int at_once = 1;  // chunks, each in a session of its own; only without a base or a writer
  // After each chunk, with all the scores so far.
  std::function<void(std::span<const PositionScore>)> on_chunk;
};

// Chunks::scored() scores for each chunk, computed at prefill speed. Each engine needs a free
// session and a context of a chunk's length. Throws if the base's vocabulary has another size.
std::vector<PositionScore> score_chunks(Engine& engine, const Chunks& chunks,
                                        const ScoringOptions& options);

}  // namespace isobit
