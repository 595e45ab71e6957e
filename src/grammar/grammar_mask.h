#pragma once

#include "grammar/constraint.h"
#include "grammar/matcher.h"
#include "isobit/engine.h"

namespace isobit {

// Holds one reply to a constraint.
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
  GrammarPlace place_;
  Progress progress_;
  size_t tokens_read_ = 0;
  std::map<Phase, TokenSet> allowed_far_from_markers_;
};

}  // namespace isobit
