#include "receipts/replay.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "io/sha256.h"
#include "receipts/figures.h"
#include "receipts/receipt.h"
#include "runtime/sampler.h"

namespace isobit {
namespace {

// Makes a reply's decisions again, from the logits of its claimed tokens.
class Replayer {
 public:
  Replayer(const Claim& claim, const Tokenizer& tokenizer)
      : request_(&claim.request),
        tokenizer_(&tokenizer),
        mask_(make_mask(claim.request, tokenizer)),
        stream_(make_stream(claim.request, tokenizer)) {
    if (!is_forced() && request_->options.max_tokens == 0) end_ = FinishReason::length;
  }

  // What lets the engine draw as the reply did.
  Request settings() const {
    return {.sampling = sampling_of(*request_, *tokenizer_),
            .mask = mask_.get(),
            .replays = !is_forced()};
  }

  // What is wrong with this token, if anything.
  std::optional<std::string> check(const Drawn& claimed) {
    if (end_) {
      return concat("the reply should have ended before this token, with reason ",
                    finish_reason_name(*end_));
    }
    if (const Token token = is_forced() ? claimed.token : claimed.redraw();
        token != claimed.token) {
      return concat("the receipt has token ", token_label(tokenizer_, claimed.token),
                    ", but its sampling settings draw ", token_label(tokenizer_, token));
    }
    accept(claimed.token);
    return std::nullopt;
  }

  // How the tokens so far end the reply, if they do.
  std::optional<FinishReason> end() const { return end_; }
  const std::string& stop() const { return stream_.stop(); }
  std::string finish_text() { return text_ + stream_.finish(); }

 private:
  bool is_forced() const { return !request_->forced.empty(); }

  void accept(Token token) {
    ++accepted_;
    const bool is_end = std::ranges::count(tokenizer_->end_tokens(), token) > 0;
    if (!is_end) text_ += stream_.push(token);
    const ReplyOptions& options = request_->options;
    if (is_end && options.ignore_eos) text_ += stream_.skip(token);
    const auto most = is_forced() ? std::ssize(request_->forced) : options.max_tokens;
    if (stream_.stopped() || (is_end && !options.ignore_eos && !is_forced())) {
      end_ = FinishReason::stop;
    } else if (accepted_ == most) {
      end_ = FinishReason::length;
    }
  }

  const TextRequest* request_;
  const Tokenizer* tokenizer_;
  std::unique_ptr<TokenMask> mask_;
  ReplyStream stream_;
  int accepted_ = 0;
  std::string text_;
  std::optional<FinishReason> end_;
};

void differ_at(Verdict& verdict, size_t position, std::string_view what) {
  verdict.position = static_cast<int>(position);
  verdict.differences.insert(verdict.differences.begin(),
                             concat("position ", position, ": ", what));
}

std::vector<uint64_t> force(Engine& engine, std::vector<Token> prompt, std::vector<Token> tokens,
                            std::function<bool(const Drawn&)> on_token, Request request = {}) {
  request.prompt = std::move(prompt);
  request.max_tokens = static_cast<int>(tokens.size());
  request.forced = std::move(tokens);
  request.on_token = std::move(on_token);
  return engine.open_session().generate(std::move(request)).row_hashes;
}

void check_ending(const Claim& claim, std::optional<FinishReason> end, Verdict& verdict) {
  const FinishReason claimed = claim.result.finish_reason;
  if (end == claimed) return;
  if (claimed == FinishReason::cancelled && (!end || !claim.request.forced.empty())) {
    verdict.notes.emplace_back("the reply was cancelled, which can happen at any token");
  } else if (claimed == FinishReason::length && !end) {
    verdict.notes.push_back(concat("the reply is cut short, as by a context of ",
                                   claim.request.prompt.size() + claim.result.tokens.size(),
                                   " tokens"));
  } else {
    verdict.differences.push_back(
        concat("finish_reason is ", finish_reason_name(claimed), ", but the tokens ",
               end ? concat("end the reply with reason ", finish_reason_name(*end))
                   : "hold no end token or stop string"));
  }
}

}  // namespace

void check_hashes(const Claim& claim, Verdict& verdict) {
  const TextResult& result = claim.result;
  if (!claim.hash_fits) {
    const bool may_be_rounded = claim.request.options.sampling.seed >> 53 != 0;
    verdict.differences.push_back(
        concat("receipt_hash is not the hash of the other fields",
               may_be_rounded ? " (jq and JavaScript round a seed this large)" : ""));
  }
  if (digest(result.row_hashes, claim.prompt_row_hashes) != claim.digest) {
    verdict.differences.emplace_back("digest is not the hash of row_hashes");
  }
  if (result.row_hashes.size() != result.tokens.size()) {
    verdict.differences.push_back(concat("there are ", result.tokens.size(), " tokens, but ",
                                         result.row_hashes.size(), " row_hashes"));
  }
}

void check_text_identity(const Claim& claim, const TextIdentity& model, Verdict& verdict) {
  if (!claim.text) {
    verdict.notes.emplace_back("a receipt of version 1 names no tokenizer or template");
    return;
  }
  const auto check = [&](std::string_view what, const std::string& stated, const std::string& own) {
    if (stated == own) return;
    verdict.differences.push_back(concat("the model differs: the receipt's fingerprint has the ",
                                         what, ' ', quote(stated), ", not ", quote(own)));
  };
  check("tokenizer", claim.text->tokenizer, model.tokenizer);
  check("end tokens", join(claim.text->end_tokens), join(model.end_tokens));
  if (claim.text->own_template || !model.own_template) {
    check("template", claim.text->chat_template, model.chat_template);
  } else {
    verdict.notes.emplace_back("another template replaced the model's; --chat-template checks it");
  }
}

std::string text_difference(const std::string& claimed, const std::string& made) {
  const size_t at = std::ranges::mismatch(claimed, made).in1 - claimed.begin();
  const auto excerpt = [at](const std::string& text) {
    return quote(valid_utf8(text.substr(at, 24)));
  };
  return concat("differs from byte ", at, ": it has ", excerpt(claimed), ", but the tokens give ",
                excerpt(made));
}

void Replay::check(Verdict& verdict) {
  const Claim& claim = *claim_;
  const int vocabulary = engine_->info().vocabulary;
  const auto is_unknown = [vocabulary](Token token) { return token < 0 || token >= vocabulary; };
  const std::vector<Token>& prompt = claim.request.prompt;
  if (const auto unknown = std::ranges::find_if(prompt, is_unknown); unknown != prompt.end()) {
    verdict.differences.push_back(
        concat("the model has no token ", *unknown, ", which is in the prompt"));
    return;
  }
  validate(claim.request.options.sampling, vocabulary);
  if (!claim.prompt_row_hashes.empty() && claim.prompt_row_hashes != scored_prompt().row_hashes) {
    verdict.differences.emplace_back("the logits of the scored prompt differ");
  }

  const std::vector<Token>& tokens = claim.result.tokens;
  const auto known_end = std::ranges::find_if(tokens, is_unknown);
  Replayer replayer(claim, *tokenizer_);
  std::optional<std::string> fault;
  const std::vector<uint64_t> hashes = force(
      *engine_, prompt, {tokens.begin(), known_end},
      [&](const Drawn& claimed) { return !(fault = replayer.check(claimed)); },
      replayer.settings());

  // Other logits explain another token, so they are named first.
  const std::vector<uint64_t>& stated = claim.result.row_hashes;
  const auto [ours, theirs] = std::ranges::mismatch(hashes, stated);
  if (ours != hashes.end() && theirs != stated.end()) {
    return differ_at(
        verdict, ours - hashes.begin(),
        concat("the logits differ: the receipt has the row hash ", row_hash_text(*theirs),
               ", and this machine computes ", row_hash_text(*ours)));
  }
  if (fault) return differ_at(verdict, hashes.size() - 1, *fault);
  if (known_end != tokens.end()) {
    return differ_at(verdict, hashes.size(), concat("the model has no token ", *known_end));
  }
  if (const std::string text = replayer.finish_text(); text != claim.result.text) {
    verdict.differences.push_back("the text " + text_difference(claim.result.text, text));
  }
  check_ending(claim, replayer.end(), verdict);
  stop_ = replayer.stop();
}

Replay::Scored Replay::score(std::vector<Token> prompt, std::vector<Token> tokens) const {
  Scored scored;
  scored.row_hashes =
      force(*engine_, std::move(prompt), std::move(tokens), [&](const Drawn& drawn) {
        scored.logprobs.push_back(drawn.logprobs(top_count_));
        return true;
      });
  return scored;
}

const Replay::Scored& Replay::scored_prompt() {
  const std::vector<Token>& prompt = claim_->request.prompt;
  if (!prompt_) prompt_ = score({prompt.front()}, {prompt.begin() + 1, prompt.end()});
  return *prompt_;
}

const std::vector<Logprobs>& Replay::logprobs() {
  if (!reply_) reply_ = score(claim_->request.prompt, claim_->result.tokens);
  return reply_->logprobs;
}

std::string Replay::logits_hash() const {
  Sha256 hash;
  force(*engine_, claim_->request.prompt, claim_->result.tokens, [&](const Drawn& drawn) {
    const std::span<const float> row = drawn.logits();
    hash.add(Bytes(reinterpret_cast<const uint8_t*>(row.data()), row.size_bytes()));
    return true;
  });
  return hash.finish();
}

}  // namespace isobit
