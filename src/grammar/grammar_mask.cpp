#include "grammar/grammar_mask.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"

namespace isobit {
namespace {

constexpr Automaton::State kDead = Automaton::kDead;

template <class Parts>
std::string joined(const Parts& parts) {
  std::string text;
  for (const auto& part : parts) text += part.text;
  return text;
}

template <class Parts>
void drop_bytes(Parts& parts, size_t count) {
  auto part = parts.begin();
  for (; part != parts.end() && count >= part->text.size(); ++part) count -= part->text.size();
  if (count > 0) *part = {part->token, part->text.substr(count), false};
  parts.erase(parts.begin(), part);
}

}  // namespace

GrammarMask::GrammarMask(std::shared_ptr<CompiledGrammar> grammar, const Constraint& constraint,
                         bool starts_text)
    : grammar_(std::move(grammar)),
      after_(constraint.after),
      opener_(after_.empty() ? "" : constraint.opener),
      triggers_(constraint.triggers),
      starts_text_(starts_text),
      shared_(grammar_->shared_matcher()) {
  require_within("a marker's length", std::max(after_.size(), opener_.size()), size_t{0},
                 kMaxMarkerBytes);
  require_within("the number of triggers", triggers_.size(), size_t{0}, kMaxTriggers);
  for (const std::string& trigger : triggers_) {
    require_within("a trigger's length", trigger.size(), size_t{1}, kMaxMarkerBytes);
  }
  if (!visit_shared([&] { start(); })) visit_own([&] { start(); });
}

void GrammarMask::apply(std::span<const Token> generated, std::span<float> logits) {
  generated_.insert(generated_.end(), generated.begin() + generated_.size(), generated.end());
  const auto mask = [&] { allowed_after(generated.size()).restrict(logits); };
  if (shared_ && !visit_shared(mask)) {
    visit_own([&] { start(); });
    for (const size_t length : masked_at_) visit_own([&] { allowed_after(length); });
  }
  if (!shared_) visit_own(mask);
  masked_at_.push_back(generated.size());
}

bool GrammarMask::visit_shared(const std::function<void()>& work) {
  {
    const std::lock_guard lock(shared_->mutex);
    matcher_ = &shared_->matcher;
    try {
      if (!shared_->is_spent && matcher_->memory_with_masks() <= grammar_->cache_bytes()) {
        work();
        return true;
      }
    } catch (const OutOfSteps&) {
      // Others may have taken them.
    }
    shared_->is_spent = true;
  }
  shared_.reset();
  return false;
}

void GrammarMask::visit_own(const std::function<void()>& work) {
  allowance_ = std::min(allowance_ + kWorkPerToken, kMaxSavedWork);
  if (!own_ || own_->memory_with_masks() > grammar_->cache_bytes()) {
    auto fresh = std::make_unique<Matcher>(grammar_->rules(), grammar_->trie());
    fresh->charge_to(&allowance_);
    if (own_) progress_.state = fresh->adopt(*own_, progress_.state);
    own_ = std::move(fresh);
  }
  matcher_ = own_.get();
  work();
}

void GrammarMask::start() {
  progress_ = {.phase = Phase::before_marker,
               .opener = opener_,
               .drops_space = starts_text_ && grammar_->trie().tokenizer().adds_space_prefix()};
  tokens_read_ = 0;
  allowed_far_from_markers_.clear();
  if (after_.empty() || !opener_.empty()) leave_marker(progress_, grammar_->rules().start);
}

const TokenSet& GrammarMask::allowed_after(size_t length) {
  for (; tokens_read_ < length; ++tokens_read_) {
    const Token token = generated_[tokens_read_];
    if (!advance(progress_, token)) fail("the grammar does not allow token ", token, " here");
  }
  if (progress_.opener.empty() && progress_.phase == Phase::bound) {
    return matcher_->allowed(progress_.state, progress_.drops_space);
  }
  if (!progress_.opener.empty() || !progress_.begun.empty() || progress_.drops_space) {
    return allowed_near_markers_ = allowed_near_markers();
  }
  auto known = allowed_far_from_markers_.find(progress_.phase);
  if (known == allowed_far_from_markers_.end()) {
    known = allowed_far_from_markers_.emplace(progress_.phase, allowed_near_markers()).first;
  }
  return known->second;
}

bool GrammarMask::advance(Progress& progress, Token token) const {
  const TokenTrie& trie = grammar_->trie();
  Part part = {token, trie.spelled(token), true};
  if (trie.is_end(token)) {
    if (progress.phase != Phase::bound) return !triggers_.empty();
    progress.opener = {};
  } else if (progress.drops_space && !trie.tokenizer().piece(token).empty()) {
    progress.drops_space = false;
    if (part.text.starts_with(' ')) part.text.remove_prefix(1);
  }
  if (const std::string_view opener = progress.opener; !opener.empty()) {
    const bool continues = part.text.size() < opener.size() && opener.starts_with(part.text);
    progress.opener = continues ? opener.substr(part.text.size()) : "";
    if (part.text.starts_with(opener)) {
      progress = {.phase = Phase::before_marker, .drops_space = progress.drops_space};
      part = {token, part.text.substr(opener.size()), false};
    }
  }
  read(progress, part);
  return progress.phase != Phase::bound || progress.state != kDead || !progress.opener.empty();
}

void GrammarMask::read(Progress& progress, Part part) const {
  Matcher& matcher = *matcher_;
  if (progress.phase == Phase::bound) {
    const bool is_shown = !grammar_->trie().tokenizer().piece(part.token).empty();
    progress.state = part.is_whole ? matcher.advance(progress.state, part.token, part.text)
                     : is_shown    ? matcher.after(progress.state, part.text)
                                   : kDead;
    return;
  }
  progress.begun.push_back(part);
  const std::string text = joined(progress.begun);
  size_t found = std::string::npos;
  size_t doubtful = text.size();
  for (const std::string& marker : awaited(progress)) {
    found = std::min(found, text.find(marker));
    for (size_t at = 0; at < doubtful; ++at) {
      if (marker.starts_with(std::string_view(text).substr(at))) doubtful = at;
    }
  }
  if (found == std::string::npos) return drop_bytes(progress.begun, doubtful);

  std::vector<Part> rest = std::exchange(progress.begun, {});
  if (progress.phase == Phase::before_marker) {
    drop_bytes(rest, found + after_.size());
    leave_marker(progress, grammar_->rules().start_after_marker);
  } else {
    drop_bytes(rest, found);
    progress.phase = Phase::bound;
    progress.state = matcher.enter(grammar_->rules().start);
  }
  for (const Part& next : rest) read(progress, next);
}

void GrammarMask::leave_marker(Progress& progress, int start) const {
  progress.phase = triggers_.empty() ? Phase::bound : Phase::before_trigger;
  if (progress.phase == Phase::bound) progress.state = matcher_->enter(start);
}

std::span<const std::string> GrammarMask::awaited(const Progress& progress) const {
  if (progress.phase == Phase::before_marker) return {&after_, 1};
  return progress.phase == Phase::bound ? std::span<const std::string>() : triggers_;
}

// Only a token that completes a marker, or goes on with the opener, is an exception to its phase.
TokenSet GrammarMask::allowed_near_markers() const {
  const TokenTrie& trie = grammar_->trie();
  std::vector<Token> doubtful = trie.tokenizer().end_tokens();
  const std::string begun = joined(progress_.begun);
  for (const std::string_view marker : awaited(progress_)) {
    trie.find_holding(marker, doubtful);
    for (size_t length = 1; length < marker.size(); ++length) {
      if (!begun.ends_with(marker.substr(0, length))) continue;
      trie.find_starting_with(marker.substr(length), doubtful);
    }
  }
  if (!progress_.opener.empty()) {
    for (const std::string& text : {concat(progress_.opener), concat(' ', progress_.opener)}) {
      trie.find_starting_with(text, doubtful);
      trie.find_starts_of(text, doubtful);
    }
  }
  TokenSet tokens = progress_.phase == Phase::bound
                        ? matcher_->allowed(progress_.state, progress_.drops_space)
                        : trie.all();
  for (const Token token : doubtful) {
    Progress tried = progress_;
    tokens.remove(token);
    if (advance(tried, token)) tokens.add(token);
  }
  return tokens;
}

}  // namespace isobit
