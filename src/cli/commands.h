#pragma once

// Each command's arguments and entry point. A command throws an Error if it cannot run.

#include <optional>
#include <set>
#include <string>

#include "chat/chat_template.h"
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
};

struct BenchArguments {
  ModelArguments model;
  int prefill = 512;
  int decode = 128;
  int depth = 0;
  int parallel = 1;
  int repetitions = 5;
  bool json = false;
};

struct LocateArguments {
  std::string model;
  std::string backends[2];
  std::optional<std::string> token_file;
  int chunk = 64;
  FunctionOptions function;
};

void run_command(const RunArguments& arguments);
void chat_command(const RunArguments& arguments);
void bench_command(const BenchArguments& arguments);
void tokenize_command(const std::string& model, const std::string& text_file);
void template_command(const std::string& model, const std::string& request_file,
                      const TemplateArguments& arguments);
void devices_command();
// Returns whether the backends agree.
bool locate_command(const LocateArguments& arguments);

}  // namespace isobit::cli
