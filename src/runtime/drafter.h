#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "runtime/sequence.h"

namespace isobit {

inline constexpr int kMostGuesses = 32;

struct DraftJob {
  Sequence* sequence;
  int count = 0;               // of guesses wanted
  std::vector<Token> guesses;  // there may be fewer
};

// Guesses a sequence's next tokens. A wrong guess costs time, and changes nothing else. What it
// keeps for a sequence is found by the sequence's slot.
class Drafter {
 public:
  virtual ~Drafter() = default;

  // The sequence has a new request.
  virtual void begin(const Sequence& sequence) = 0;
  // The chance that each next guess is right if those before it are. Zero where there is none.
  virtual void estimate(const Sequence& sequence, std::span<float> chances) = 0;
  virtual void guess(std::span<DraftJob> jobs) = 0;
  virtual void learn(const Sequence& /*sequence*/, int /*guessed*/, int /*accepted*/) {}

  // If not 0, it observes the model's hidden state at this many of a prompt's last positions, and
  // at every position of the reply.
  virtual int observed_prompt_rows() const { return 0; }
  virtual void observe(const Sequence& /*sequence*/, int /*position*/,
                       std::span<const float> /*hidden*/) {}
};

// How often recent guesses were right.
class HitRate {
 public:
  HitRate() = default;
  explicit HitRate(float expected) : expected_(expected) {}

  float chance() const {
    return (hits_ + kWeightOfExpected * expected_) / (tries_ + kWeightOfExpected);
  }
  void add(bool hit) {
    fade(kMemory);
    hits_ += hit ? 1.0f : 0.0f;
    ++tries_;
  }
  // Guesses after the first wrong one were not tried.
  void add_run(int guessed, int accepted) {
    for (int i = 0; i < std::min(guessed, accepted + 1); ++i) add(i < accepted);
  }
  // Moves back towards what was expected, so that a drafter that failed is tried again.
  void fade(float by = 0.99f) {
    hits_ *= by;
    tries_ *= by;
  }

 private:
  static constexpr float kWeightOfExpected = 3;
  static constexpr float kMemory = 0.96f;

  float expected_ = 0.7f;
  float hits_ = 0;
  float tries_ = 0;
};

}  // namespace isobit
