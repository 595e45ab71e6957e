#include "chat/reply.h"

#include <utility>

#include "chat/reply_reader.h"

namespace isobit {
namespace chat {
namespace {

class MarkerReader : public ReplyReader {
 public:
  explicit MarkerReader(std::shared_ptr<const ReplyRules> shared) : ReplyReader(std::move(shared)) {
    const bool has_thought = rules().stage == Stage::answer && rules().thinking != nullptr;
    if (rules().stage == Stage::undecided) place_ = Place::before_reasoning;
    if (rules().stage == Stage::reasoning) place_ = Place::reasoning;
    if (has_thought && !rules().verbatim) place_ = Place::after_reasoning;
  }

  bool step(Scanner& in) override {
    switch (place_) {
      case Place::before_reasoning:
        if (in.take_after_space(rules().thinking->open)) return move_to(Place::reasoning, in);
        in.rewind();
        return move_to(Place::before_calls, in);
      case Place::reasoning:
        add_reasoning(in.take_before(rules().thinking->close));
        if (!in.take(rules().thinking->close)) return false;
        return move_to(Place::after_reasoning, in);
      case Place::after_reasoning:
        if (in.take("\n")) in.take("\n");
        return move_to(rules().verbatim ? Place::before_calls : Place::before_reasoning, in);
      case Place::before_calls:
        if (rules().calls != nullptr && read_leading_calls(in)) return true;
        in.rewind();
        return move_to(Place::answer, in);
      case Place::answer:
        break;
    }
    return read_answer(in);
  }

 private:
  enum class Place : uint8_t { before_reasoning, reasoning, after_reasoning, before_calls, answer };

  bool move_to(Place place, Scanner& in) {
    if (in.starved()) {
      in.rewind();
      return false;
    }
    place_ = place;
    return true;
  }

  bool read_leading_calls(Scanner& in) {
    const CallFormat& format = *rules().calls;
    return (in.take_after_space(format.opener) || format.may_omit_opener) && add_calls(in);
  }

  bool read_answer(Scanner& in) {
    if (rules().calls == nullptr || rules().verbatim) {
      add_content(in.take_rest());
      return false;
    }
    const std::string_view opener = rules().calls->opener;
    add_content(in.take_before(opener));
    if (in.position() > 0) return true;
    if (!in.take(opener)) return false;
    if (!add_calls(in)) {
      in.rewind(in.starved() ? 0 : opener.size());
      if (!in.starved()) add_content(opener);
    }
    return !in.starved();
  }

  Place place_ = Place::before_calls;
};

}  // namespace

ReplyReader::ReplyReader(std::shared_ptr<const ReplyRules> rules)
    : rules_(std::move(rules)),
      reasoning_{ReplyDelta::Kind::reasoning, rules_->continues_reasoning, true},
      content_{ReplyDelta::Kind::content} {}

std::vector<ReplyDelta> ReplyReader::take_deltas(bool ended) {
  if (ended && !content_.trims) add(content_, std::exchange(content_.space, ""), false);
  return std::exchange(deltas_, {});
}

void ReplyReader::add(Stream& stream, std::string_view text, bool holds_space) {
  const size_t end = holds_space ? text.find_last_not_of(kSpaces) + 1 : text.size();
  if (end > 0) {
    std::string whole = std::exchange(stream.space, "").append(text, 0, end);
    if (stream.trims && !stream.begun) whole.erase(0, whole.find_first_not_of(kSpaces));
    stream.begun = true;
    stream.trims = stream.kind == ReplyDelta::Kind::reasoning;
    deltas_.push_back({stream.kind, std::move(whole)});
  }
  stream.space += text.substr(end);
}

void ReplyReader::add_reasoning(std::string_view text) { add(reasoning_, text, true); }

void ReplyReader::add_content(std::string_view text) {
  add(content_, text, rules_->calls != nullptr);
}

void ReplyReader::end_message() {
  if (reasoning_.begun) reasoning_.space = "\n\n";
  if (!content_.begun) return;
  content_.space = "\n\n";
  content_.trims = true;
}

bool ReplyReader::add_calls(Scanner& in) {
  std::vector<ToolCall> calls;
  if (!rules_->calls->read(in, rules_->tools, calls) || in.starved()) return false;
  if (!rules_->several_calls && calls_ + calls.size() > 1) return false;
  for (const ToolCall& call : calls) {
    const Tool* tool = find_tool(rules_->tools, call.name);
    if (tool == nullptr || json_type(call.arguments) != "object") return false;
    // No grammar of ours binds a call that skips its trigger, or one under the request's own.
    if (tool->strict() && tool->is_broken_by(call.arguments)) return false;
  }
  for (ToolCall& call : calls) {
    deltas_.push_back({ReplyDelta::Kind::call, std::move(call.name), calls_});
    deltas_.push_back({ReplyDelta::Kind::arguments, std::move(call.arguments), calls_++});
  }
  content_.space.clear();
  content_.trims = true;
  return true;
}

std::unique_ptr<ReplyReader> marker_reader(std::shared_ptr<const ReplyRules> rules) {
  return std::make_unique<MarkerReader>(std::move(rules));
}

}  // namespace chat

ReplyParser::ReplyParser() : reader_(chat::marker_reader(std::make_shared<chat::ReplyRules>())) {}
ReplyParser::ReplyParser(std::unique_ptr<chat::ReplyReader> reader) : reader_(std::move(reader)) {}
ReplyParser::ReplyParser(ReplyParser&& other) noexcept = default;
ReplyParser& ReplyParser::operator=(ReplyParser&& other) noexcept = default;
ReplyParser::~ReplyParser() = default;

std::vector<ReplyDelta> ReplyParser::push(std::string_view text) {
  unread_ += text;
  return unread_.size() < next_try_ ? std::vector<ReplyDelta>() : read(false);
}

std::vector<ReplyDelta> ReplyParser::finish() { return read(true); }

std::vector<ReplyDelta> ReplyParser::read(bool ended) {
  size_t used = 0;
  for (bool goes_on = true; goes_on && used < unread_.size();) {
    chat::Scanner in(std::string_view(unread_).substr(used), ended);
    goes_on = reader_->step(in);
    used += in.position();
  }
  unread_.erase(0, used);
  // An unfinished call is read again from its start, so a long one is tried ever more seldom.
  next_try_ = unread_.size() + unread_.size() / 32;

  std::vector<ReplyDelta> deltas = reader_->take_deltas(ended);
  for (const ReplyDelta& delta : deltas) {
    if (delta.kind == ReplyDelta::Kind::content) reply_.content += delta.text;
    if (delta.kind == ReplyDelta::Kind::reasoning) reply_.reasoning += delta.text;
    if (delta.kind == ReplyDelta::Kind::call) reply_.calls.push_back({delta.text, ""});
    if (delta.kind == ReplyDelta::Kind::arguments) reply_.calls.back().arguments += delta.text;
  }
  return deltas;
}

}  // namespace isobit
