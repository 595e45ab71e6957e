#pragma once

// The arguments that more than one file reads.

#include <optional>
#include <set>
#include <string>

#include "chat/chat_template.h"
#include "cli/grammar_file.h"
#include "cli/settings.h"
#include "isobit/options.h"

namespace isobit::cli {

struct ModelArguments {
  std::string name;
  EngineOptions engine;
};

struct TemplateArguments {
  std::optional<std::string> file;  // overrides the model's template
  std::optional<Date> date;
};

struct RunArguments {
  ModelArguments model;
  TemplateArguments chat_template;
  Settings settings;
  GrammarFile grammar;
  std::set<std::string> flags_given;  // long names, without the dashes
  std::optional<std::string> prompt;
  std::optional<std::string> prompt_file;
  std::optional<std::string> token_file;
  std::optional<std::string> system;
  std::optional<std::string> forced_file;
  std::optional<std::string> dump_folder;
  bool raw = false;
  bool json = false;
  bool verbose = false;
  bool force = false;
};

void chat_command(const RunArguments& arguments);

}  // namespace isobit::cli
