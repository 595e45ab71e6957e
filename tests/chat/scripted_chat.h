#pragma once

#include <cmath>
#include <random>

#include "byte_model.h"
#include "chat/chat_planner.h"
#include "grammar/compiler.h"
#include "grammar/grammar_mask.h"
#include "reply_properties.h"
#include "support/testing.h"
#include "text/reply_stream.h"

namespace isobit {

inline std::ostream& operator<<(std::ostream& out, const ParsedReply& reply) {
  out << "reasoning '" << reply.reasoning << "', content '" << reply.content << "'";
  for (const ToolCall& call : reply.calls) out << ", " << call.name << call.arguments;
  return out;
}

namespace test {

enum class Markers : uint8_t { control_tokens, plain_text };

// A template over a vocabulary of bytes, with replies that the test writes.
class ScriptedChat {
 public:
  explicit ScriptedChat(std::string_view source, Markers markers = Markers::control_tokens)
      : controls_(controls(markers)),
        model_(controls_),
        planner_(ChatTemplate(source, model_.tokenizer()), model_.tokenizer()),
        compiler_(model_.tokenizer()) {}

  ChatAbilities abilities() const { return planner_.abilities(); }
  // One user's message, unless `fields` has others.
  ChatPlan plan(Json fields) const {
    if (!fields.contains("messages"))
      fields["messages"] = parse(R"([{"role":"user","content":"hi"}])");
    return planner_.plan(fields, parse_date("2025-01-31"));
  }
  std::string prompt(const Json& fields) const { return prompt_text(plan(fields).prompt); }

  // Token by token, which must give what the whole text gives.
  ParsedReply read(const ChatPlan& plan, std::string_view reply) const {
    ReplyStream stream(model_.tokenizer(), {}, false);
    ReplyParser parser = plan.new_parser();
    for (const Token token : tokens(reply)) parser.push(stream.push(token));
    parser.finish();
    EXPECT_EQ(parser.reply(), parse_in_pieces(plan.new_parser(), reply, reply.size()));
    return parser.reply();
  }

  // Whether the constraint lets the model write this and then stop.
  bool allows(const ChatPlan& plan, std::string_view reply) {
    if (plan.constraint.grammar.empty()) return true;
    GrammarMask mask(compiler_.compile(plan.constraint.grammar), plan.constraint, false);
    std::vector<Token> all = tokens(reply);
    all.push_back(model_.tokenizer().size() - 1);
    for (size_t at = 0; at < all.size(); ++at) {
      std::vector<float> logits(model_.tokenizer().size());
      mask.apply(std::span(all).first(at), logits);
      if (std::isinf(logits[all[at]])) return false;
    }
    return true;
  }

  // A reply drawn at random from the ASCII tokens that the constraint allows. Empty if too long.
  std::string draw(const ChatPlan& plan, std::mt19937& random) {
    const Tokenizer& tokenizer = model_.tokenizer();
    GrammarMask mask(compiler_.compile(plan.constraint.grammar), plan.constraint, false);
    std::string text;
    for (std::vector<Token> drawn; drawn.size() < 600;) {
      std::vector<float> logits(tokenizer.size());
      mask.apply(drawn, logits);
      if (!std::isinf(logits.back())) return text;
      // Free text ends only at a long marker, which chance alone would never spell.
      const std::string_view closer = "</parameter>";
      Token token = kFirstByte + '<';
      for (size_t length = 1; length < closer.size(); ++length) {
        if (text.ends_with(closer.substr(0, length))) token = kFirstByte + closer[length];
      }
      if (token == kFirstByte + '<' && random() % 8 != 0) token = 0;
      while (std::isinf(logits[token]) || tokenizer.piece(token).empty() ||
             static_cast<uint8_t>(tokenizer.piece(token)[0]) > 127) {
        token = static_cast<Token>(random() % logits.size());
      }
      drawn.push_back(token);
      text += tokenizer.piece(token);
    }
    return "";
  }

 private:
  static std::vector<std::string> controls(Markers markers) {
    if (markers == Markers::plain_text) return {"</s>"};
    return {"<think>",       "</think>",       "<tool_call>", "</tool_call>", "<|python_tag|>",
            "<|tool_call|>", "<|/tool_call|>", "[THINK]",     "[/THINK]",     "[TOOL_CALLS]",
            "[CALL_ID]",     "[ARGS]",         "<|channel>",  "<channel|>",   "<|tool_call>",
            "<tool_call|>",  "<|\"|>",         "<|start|>",   "<|channel|>",  "<|constrain|>",
            "<|message|>",   "<|end|>",        "<|return|>",  "</s>"};
  }

  std::vector<Token> tokens(std::string_view text) const {
    std::vector<Token> ids;
    while (!text.empty()) {
      const auto control = std::ranges::find_if(
          controls_, [&](const std::string& spelling) { return text.starts_with(spelling); });
      const bool is_control = control != controls_.end();
      ids.push_back(kFirstByte + (is_control ? 256 + static_cast<int>(control - controls_.begin())
                                             : static_cast<uint8_t>(text[0])));
      text.remove_prefix(is_control ? control->size() : 1);
    }
    return ids;
  }

  std::vector<std::string> controls_;
  Model model_;
  ChatPlanner planner_;
  GrammarCompiler compiler_;
};

}  // namespace test
}  // namespace isobit
