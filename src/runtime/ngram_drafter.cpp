#include <array>
#include <bit>
#include <utility>

#include "runtime/drafters.h"

namespace isobit {
namespace {

// The end of the longest earlier repeat of a text's last tokens, kept up as the text grows.
class Repeats {
 public:
  void catch_up(std::span<const Token> text) {
    // Every prediction is judged, so the rates are known even while nothing is drafted.
    for (size_t at = earlier_.size(); at < text.size() && length_ > 0; ++at) {
      const bool hit = text[source_] == text[at];
      rates_[rate_index(length_)].add(hit);
      length_ = hit ? length_ + 1 : 0;
      ++source_;
    }
    while (earlier_.size() < text.size()) index_next(text);
    if (length_ < kLongEnough) search(text);
  }

  float chance(int guess) const {
    return length_ == 0 ? 0 : rates_[rate_index(length_ + guess)].chance();
  }

  void continue_into(std::span<const Token> text, DraftJob& job) const {
    for (size_t at = source_; length_ > 0 && std::ssize(job.guesses) < job.count; ++at) {
      job.guesses.push_back(at < text.size() ? text[at] : job.guesses[at - text.size()]);
    }
  }

 private:
  static constexpr int kLongEnough = 32;
  static constexpr int kMostCandidates = 64;
  static constexpr size_t kBuckets = 1 << 14;

  // For lengths of 2, 3 and 4, 5 to 8, 9 to 16, and more.
  static int rate_index(int length) {
    return std::min(static_cast<int>(std::bit_width<unsigned>(length - 1)), 5) - 1;
  }

  void index_next(std::span<const Token> text) {
    const size_t at = earlier_.size();
    const uint64_t before = at == 0 ? 0 : text[at - 1];
    latest_.resize(kBuckets, -1);
    int& latest = latest_[mix64(before << 32 | static_cast<uint32_t>(text[at])) % kBuckets];
    earlier_.push_back(std::exchange(latest, static_cast<int>(at)));
  }

  void search(std::span<const Token> text) {
    const int last = static_cast<int>(text.size()) - 1;
    int end = earlier_[last];
    for (int tried = 0; end >= 0 && tried < kMostCandidates; ++tried, end = earlier_[end]) {
      int length = 0;
      while (length <= end && length < kLongEnough && text[end - length] == text[last - length]) {
        ++length;
      }
      if (length < 2 || length <= length_) continue;
      length_ = length;
      source_ = end + 1;
    }
  }

  std::vector<int> latest_;   // for each hash of two tokens, where it last ended
  std::vector<int> earlier_;  // for each position, where its hash ended before
  int source_ = 0;            // of the token that followed the repeat
  int length_ = 0;            // 0: there is no repeat
  std::array<HitRate, 5> rates_ = {HitRate(0.25f), HitRate(0.45f), HitRate(0.7f), HitRate(0.85f),
                                   HitRate(0.95f)};
};

class NgramDrafter final : public Drafter {
 public:
  explicit NgramDrafter(int slots) : repeats_(slots) {}

  void begin(const Sequence& sequence) override { repeats_[sequence.slot] = {}; }

  void estimate(const Sequence& sequence, std::span<float> chances) override {
    Repeats& repeats = repeats_[sequence.slot];
    repeats.catch_up(sequence.tokens);
    for (int guess = 0; guess < std::ssize(chances); ++guess)
      chances[guess] = repeats.chance(guess);
  }

  void guess(std::span<DraftJob> jobs) override {
    for (DraftJob& job : jobs)
      repeats_[job.sequence->slot].continue_into(job.sequence->tokens, job);
  }

 private:
  std::vector<Repeats> repeats_;
};

}  // namespace

std::unique_ptr<Drafter> make_ngram_drafter(int slots) {
  return std::make_unique<NgramDrafter>(slots);
}

}  // namespace isobit
