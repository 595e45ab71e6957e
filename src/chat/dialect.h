#pragma once

// How the families write reasoning and tool calls.

#include <span>

#include "chat/reply.h"
#include "chat/scanner.h"
#include "chat/tool.h"

namespace isobit {
class ChatTemplate;
namespace jinja {
class Dict;
}
}  // namespace isobit

namespace isobit::chat {

struct ThinkingFormat {
  std::string_view open;
  std::string_view close;
  std::string_view padding;  // on each side of the reasoning
  std::string_view after;    // between the closing marker and the answer
};

struct CallFormat {
  // A template uses this format if its source has both.
  std::string_view signs[2];
  std::string_view opener;
  // Whether an answer that begins with a call may leave the opener out.
  bool may_omit_opener = false;
  // How such a call usually starts, up to its name, if the grammar below allows it.
  std::string_view before_bare_name;
  // Reads one or more calls from just after the opener. False if they are malformed.
  bool (*read)(Scanner& in, const Tools& tools, std::vector<ToolCall>& calls);

  // GBNF. Calls are written `before call (between call)* after`; no `between` means one at most.
  // Unless `exact`, a call may stray from its schema where that leaves the model's habits alone.
  std::string (*call_grammar)(GrammarBuilder& builder, const Tool& tool, bool exact);
  std::string_view before;
  std::string_view between;
  std::string_view after;

  // Brings a request's variables into the form that the template wants. May be null.
  void (*adapt)(jinja::Dict& variables) = nullptr;
};

extern const CallFormat kHermesCalls, kLlamaCalls, kPhiCalls, kMistralListCalls, kMistralNamedCalls,
    kMistralIdCalls, kXmlCalls, kGemmaCalls, kHarmonyCalls;
extern const ThinkingFormat kMistralThinking, kHarmonyThinking;

struct Dialect {
  explicit Dialect(const ChatTemplate& chat_template);

  // Whether a reply is a series of messages, each with a header that names its channel.
  bool has_channels() const { return thinking == &kHarmonyThinking; }

  const ThinkingFormat* thinking;  // null if none
  const CallFormat* calls;         // null if none that we know
  bool has_thinking_switch;
};

// Where the prompt leaves the reply.
enum class Stage : uint8_t {
  undecided,   // it may open with reasoning
  reasoning,   // inside the reasoning
  answer,      // the reasoning is over, or there is none
  mid_answer,  // after a prefill
};

}  // namespace isobit::chat
