#pragma once

#include <functional>

#include "grammar/constraint.h"
#include "grammar/matcher.h"
#include "isobit/engine.h"

namespace isobit {

// Holds one reply to a constraint. Whether it passes the limit on steps depends on that reply
// alone: once the shared matcher is spent, it starts again with its own, and is judged by that.
class GrammarMask : public TokenMask {
 public:
  // `grammar` is the constraint's. `starts_text` is as for ReplyStream. Throws if a marker is bad.
  GrammarMask(std::shared_ptr<CompiledGrammar> grammar, const Constraint& constraint,
              bool starts_text);
  GrammarMask(const GrammarMask&) = delete;
  GrammarMask& operator=(const GrammarMask&) = delete;

  // Each call's `generated` must extend the last one's.
  void apply(std::span<const Token> generated, std::span<float> logits) override;

 private:
  enum class Phase { before_marker, before_trigger, bound };

  // A token's text or spelling, or the end of it.
  struct Part {
    Token token;
    std::string_view text;
    bool is_whole;
  };

  struct Progress {
    Phase phase;
    Automaton::State state = Automaton::kDead;  // once bound
    std::vector<Part> begun;                    // until then, what may begin a marker or trigger
    std::string_view opener;                    // what is left of it, while it may still come
    bool drops_space;
  };

  // Each runs one token's `work`. The first returns false, and lets go, if its matcher is spent.
  bool visit_shared(const std::function<void()>& work);
  void visit_own(const std::function<void()>& work);
  void start();
  // Reads the new tokens, and gives those that may follow.
  const TokenSet& allowed_after(size_t length);

  // Returns false if the token is not allowed.
  bool advance(Progress& progress, Token token) const;
  void read(Progress& progress, Part part) const;
  void leave_marker(Progress& progress, int start) const;
  std::span<const std::string> awaited(const Progress& progress) const;
  TokenSet allowed_near_markers() const;

  std::shared_ptr<CompiledGrammar> grammar_;
  std::string after_;
  std::string opener_;
  std::vector<std::string> triggers_;
  bool starts_text_;
  std::vector<Token> generated_;
  std::vector<size_t> masked_at_;  // the lengths of the reply at which a mask has been applied

  std::shared_ptr<SharedMatcher> shared_;  // null once `own_` has taken over
  std::unique_ptr<Matcher> own_;
  size_t allowance_ = kMaxSavedWork;  // of `own_`
  Matcher* matcher_ = nullptr;        // whichever is in use

  Progress progress_{};
  size_t tokens_read_ = 0;
  std::map<Phase, TokenSet> allowed_far_from_markers_;
  TokenSet allowed_near_markers_{0};
};

}  // namespace isobit
