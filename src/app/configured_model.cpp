#include "app/configured_model.h"

#include <algorithm>
#include <cstdint>

#include "base/fail.h"
#include "chat/built_in_templates.h"
#include "chat/request.h"
#include "io/json.h"
#include "store/ollama.h"

namespace isobit::app {
namespace {

// Empty if the file has its own, or none suits it.
std::string built_in_template_for(const ModelFile& file) {
  if (!ChatTemplate::source_in(file.file()->metadata()).empty()) return "";
  const auto& stored = file.stored();
  const store::ModelDefaults ollamas =
      stored ? store::read_defaults(*stored) : store::ModelDefaults();
  return built_in_template(file.tokenizer(), ollamas.go_template, !ollamas.renderer.empty());
}

}  // namespace

ChatTemplate chat_template_of(const ModelFile& file, const ModelOptions& options) {
  if (options.chat_template) return {*options.chat_template, file.tokenizer()};
  return with_context(file.name(), [&] {
    return ChatTemplate::from_gguf(file.file()->metadata(), file.tokenizer(),
                                   built_in_template_for(file));
  });
}

ConfiguredModel::ConfiguredModel(ModelFile file, ModelOptions options)
    : file_(std::move(file)),
      options_(std::move(options)),
      defaults_(request_defaults(file_, options_)) {
  try {
    built_in_ = built_in_template_for(file_);
    planner_.emplace(chat_template_of(file_, options_), tokenizer());
  } catch (const Error& error) {
    // Raw prompts and embeddings need none.
    why_no_planner_ = error.what();
  }
}

std::string ConfiguredModel::template_source() const {
  if (options_.chat_template) return *options_.chat_template;
  return built_in_.empty() ? std::string(ChatTemplate::source_in(metadata())) : built_in_;
}

const ChatPlanner& ConfiguredModel::planner() const {
  if (!planner_) fail(why_no_planner_);
  return *planner_;
}

ChatPlan ConfiguredModel::plan_chat_of_any_length(Json request) const {
  return plan_within(std::move(request), SIZE_MAX, SIZE_MAX);
}

std::vector<TextSpan> ConfiguredModel::chat_prompt(Json request) const {
  request = with_default_system(std::move(request));
  return planner().plan(request, options_.date, std::nullopt).prompt;
}

Json ConfiguredModel::with_default_system(Json request) const {
  file_.require_generation();
  Json& messages = request["messages"];
  if (defaults_.system && messages.is_array() && !messages.empty() &&
      std::ranges::none_of(messages, chat::is_system_message)) {
    messages.insert(messages.begin(), Json{{"role", "system"}, {"content", *defaults_.system}});
  }
  return request;
}

ChatPlan ConfiguredModel::plan_within(Json request, size_t most_tokens, size_t fit_tokens) const {
  request = with_default_system(std::move(request));
  if (fit_tokens == SIZE_MAX) return planner().plan(request, options_.date, most_tokens);
  return planner().plan_to_fit(std::move(request), options_.date, most_tokens, fit_tokens);
}

void follow_plan(const ChatPlan& plan, TextRequest& request) {
  request.prompt = plan.tokens;
  request.options.constraint = plan.constraint;
  request.starts_text = plan.starts_text;
}

}  // namespace isobit::app
