#include "cli/model_defaults.h"

#include <algorithm>

#include "base/log.h"
#include "cli/number.h"
#include "store/ollama.h"

namespace isobit::cli {
namespace {

// Ollama takes a context longer than the model's own to mean that.
int context_from(const std::string& text, const gguf::Metadata& keys) {
  const int wanted = parse_number<int>(text);
  const std::string key = concat(keys.text("general.architecture"), ".context_length");
  return std::min<int64_t>(wanted, keys.integer(key, wanted));
}

// Returns false if we have no such setting.
bool apply(const std::string& name, const std::string& value, const serving::ModelFile& model,
           RunArguments& arguments) {
  if (name == "num_ctx") {
    if (arguments.flags_given.contains("ctx")) return true;
    arguments.model.engine.schedule.context = context_from(value, model.file()->metadata());
    return true;
  }
  const Parameter* parameter = lookup_parameter(name);
  if (parameter == nullptr) return false;
  // A negative one asks for what we do by default: a random seed, or no limit.
  const bool is_unset = (name == "seed" || name == "num_predict") && value.starts_with('-');
  if (!is_unset && !arguments.flags_given.contains(std::string(parameter->name))) {
    parameter->set(arguments.settings, value);
  }
  return true;
}

}  // namespace

RunArguments with_model_defaults(RunArguments arguments, const serving::ModelFile& model) {
  const std::optional<store::StoredModel>& stored = model.stored();
  if (!stored) return arguments;
  const store::ModelDefaults defaults = store::read_defaults(*stored);
  if (!arguments.system) arguments.system = defaults.system;
  std::set<std::string> ignored;
  if (defaults.has_messages) ignored.insert("messages");
  for (const auto& parameter : defaults.parameters) {
    with_context(concat(stored->name, ": Ollama's parameter ", quote(parameter.first)), [&] {
      for (const std::string& value : parameter.second) {
        if (!apply(parameter.first, value, model, arguments)) ignored.insert(parameter.first);
      }
    });
  }
  if (!ignored.empty()) log_line("ignoring what Ollama stored as ", quote(join(ignored)));
  return arguments;
}

}  // namespace isobit::cli
