#pragma once

#include "chat/dialect.h"

namespace isobit::chat {

// What one request lets its replies hold.
struct ReplyRules {
  const ThinkingFormat* thinking = nullptr;
  const CallFormat* calls = nullptr;  // null if no tool may be called
  Tools tools;
  bool several_calls = true;
  Stage stage = Stage::answer;
  bool continues_reasoning = false;
  // A grammar binds the answer, so what looks like a marker in it is text.
  bool verbatim = false;
};

// Turns text into deltas, and drops the white space that only sets off reasoning and calls.
class ReplyReader {
 public:
  explicit ReplyReader(std::shared_ptr<const ReplyRules> rules);
  virtual ~ReplyReader() = default;

  // Reads one stretch. False if nothing more can be told until more text comes. Either way the
  // scanner is left after what was used.
  virtual bool step(Scanner& in) = 0;

  std::vector<ReplyDelta> take_deltas(bool ended);

 protected:
  const ReplyRules& rules() const { return *rules_; }

  void add_reasoning(std::string_view text);
  void add_content(std::string_view text);
  // What comes next is a paragraph of its own.
  void end_message();
  // Reads calls from just after their opener, and adds them if all are sound.
  bool add_calls(Scanner& in);

 private:
  struct Stream {
    ReplyDelta::Kind kind;
    bool begun = false;
    bool trims = false;  // whether white space here is dropped at the start and at the end
    std::string space;   // held back
  };

  void add(Stream& stream, std::string_view text, bool holds_space);

  std::shared_ptr<const ReplyRules> rules_;
  std::vector<ReplyDelta> deltas_;
  Stream reasoning_;
  Stream content_;
  int calls_ = 0;
};

// For a reply whose reasoning and calls stand between markers.
std::unique_ptr<ReplyReader> marker_reader(std::shared_ptr<const ReplyRules> rules);

}  // namespace isobit::chat
