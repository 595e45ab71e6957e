#pragma once

// Rows of logits whose best are hard to find, for a backend that draws or computes logprobs.

#include "backends/interface/backend.h"
#include "backends/interface/logprobs.h"
#include "base/fail.h"
#include "formats/random_weights.h"
#include "graph/builder.h"
#include "runtime/sampler.h"
#include "support/testing.h"

namespace isobit::test {

inline std::vector<uint32_t> bits_in(const Logprobs& logprobs) {
  std::vector<uint32_t> bits;
  const auto add = [&](const TokenLogprob& each) {
    bits.insert(bits.end(), {static_cast<uint32_t>(each.token), bits_of(each.logprob)});
  };
  add(logprobs.chosen);
  for (const TokenLogprob& each : logprobs.top) add(each);
  return bits;
}

// Random, ascending, tied as zeros of both signs, crowded into the first ids, and one far ahead.
inline std::vector<float> odd_logits(int vocabulary) {
  Random random(1);
  std::vector<float> all;
  for (int kind = 0; kind < 5; ++kind) {
    for (int id = 0; id < vocabulary; ++id) {
      const float x = uniform(random, -4, 4);
      const float kinds[] = {x, id * 1e-4f, x * 0.0f, id < 700 ? x + 9 : x,
                             id == 7 ? -0.0f : x - 90};
      all.push_back(kinds[kind]);
    }
  }
  return all;
}

inline void expect_host_draws_and_logprobs(const Backend& backend, int vocabulary,
                                           std::initializer_list<int> top_counts) {
  const std::vector<float> logits = odd_logits(vocabulary);
  const int rows = static_cast<int>(logits.size()) / vocabulary;
  GraphBuilder builder;
  const auto program =
      backend.load(builder.finish({builder.input(vocabulary)}), {}, {rows, rows, 1, rows});
  Batch batch = {.inputs = {logits}};
  std::vector<ChosenToken> chosen;
  const SequenceId sequence = program->sequences().open();
  for (int row = 0; row < rows; ++row) {
    batch.rows.push_back({0, row, sequence});
    batch.wanted.push_back(row);
    chosen.push_back({row, 3 + row});
  }
  Sampler sampler(vocabulary);
  for (const int count : top_counts) {
    const Draw draw = {{noise_key(count, 0, 0), count, 0.9f, 0.01f, 2}};
    batch.draws.assign(rows, draw);
    program->sequences().commit(sequence, 0);
    program->run(batch);
    const std::vector<Logprobs> found = program->logprobs(chosen, count);
    ASSERT_EQ(found.size(), rows);
    for (const auto [row, token] : chosen) {
      SCOPED_TRACE(concat("row ", row, ", the best ", count));
      const auto own = std::span(logits).subspan(static_cast<size_t>(row) * vocabulary, vocabulary);
      EXPECT_EQ(bits_in(found[row]), bits_in(logprobs_of(own, token, count)));
      if (const std::optional<HashedDraw> drawn = program->drawn(row)) {
        EXPECT_EQ(drawn->token, sampler.draw(own, draw));
        EXPECT_EQ(drawn->row_hash, checked_row_hash(own));
      }
    }
    EXPECT_NE(bits_in(found[0]), bits_in(found[1]));
  }
}

}  // namespace isobit::test
