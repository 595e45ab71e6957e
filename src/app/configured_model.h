#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <utility>

#include "app/defaults.h"
#include "app/model_file.h"
#include "app/options.h"
#include "chat/chat_planner.h"
#include "io/json_fwd.h"

namespace isobit::app {

// The model's template, a built-in one if it has none, or the one that replaces it. Throws if that
// cannot be run.
ChatTemplate chat_template_of(const ModelFile& file, const ModelOptions& options);

// A model's file with its defaults and its chat template: all that turns a request into a prompt,
// for every front end. No weights are loaded.
class ConfiguredModel {
 public:
  // `options` come from checked().
  ConfiguredModel(ModelFile file, ModelOptions options);

  // As replies should give it, whatever the request called it.
  const std::string& name() const { return file_.name(); }
  const ModelFile& file() const { return file_; }
  const gguf::Metadata& metadata() const { return file_.file()->metadata(); }
  const Tokenizer& tokenizer() const { return file_.tokenizer(); }
  const ModelOptions& options() const { return options_; }
  const RequestDefaults& defaults() const { return defaults_; }
  // Only before the first request.
  void set_defaults(RequestDefaults defaults) { defaults_ = std::move(defaults); }

  // Empty if it has no template.
  std::string template_source() const;
  // Throws, saying why, if the model has no chat template that can be run.
  const ChatPlanner& planner() const;
  // Plans an OpenAI-style request, after giving it the default system message if it has none.
  ChatPlan plan_chat_of_any_length(Json request) const;
  // That plan's prompt, without the time to tokenize it.
  std::vector<TextSpan> chat_prompt(Json request) const;

 protected:
  ChatPlan plan_within(Json request, size_t most_tokens, size_t fit_tokens) const;

 private:
  Json with_default_system(Json request) const;

  ModelFile file_;
  ModelOptions options_;
  RequestDefaults defaults_;
  std::string built_in_;
  std::string why_no_planner_;
  std::optional<ChatPlanner> planner_;
};

// Gives the request the plan's prompt, and what the plan asks of the reply.
void follow_plan(const ChatPlan& plan, TextRequest& request);

}  // namespace isobit::app
