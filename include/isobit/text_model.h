#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "isobit/error.h"
#include "isobit/options.h"

namespace isobit {

struct TextOptions {
  SamplingOptions sampling;
  int max_tokens = -1;  // -1: until an end token or the end of the context
  std::vector<std::string> stops;
  // Gets the reply in chunks of valid UTF-8, on the caller's thread. To cancel, throw.
  std::function<void(std::string_view)> on_text;
};

// A model with its tokenizer and chat template: text in, text out. Any number of threads may use it
// at once, and up to `schedule.sequences` of their requests share a batch.
class TextModel {
 public:
  struct Message {
    std::string role;
    std::string content;
  };

  struct Reply {
    std::string text;
    std::string digest;
    std::string receipt;  // the JSON that `isobit verify` reads
  };

  // `name` is any MODEL that the command line takes. It is downloaded or converted if need be.
  explicit TextModel(const std::string& name, const EngineOptions& options = {});
  TextModel(TextModel&& other) noexcept;
  TextModel& operator=(TextModel&& other) noexcept;
  ~TextModel();

  Reply chat(const std::vector<Message>& messages, const TextOptions& options = {}) const;
  // Continues the text, with no chat template.
  Reply generate(std::string_view prompt, const TextOptions& options = {}) const;

 private:
  struct Loaded;
  std::unique_ptr<Loaded> loaded_;
};

}  // namespace isobit
