#pragma once

// The arguments that several commands take.

#include <string>

#include "cli/command.h"
#include "isobit/options.h"

namespace isobit::cli {

struct Settings;
struct TemplateArguments;

void add_model(const Command& command, std::string& name);
void add_function_options(const Command& command, FunctionOptions& function);
// The schedule's and the function's.
void add_engine_options(const Command& command, EngineOptions& options);
void add_template_options(const Command& command, TemplateArguments& arguments);
void add_sampling_options(const Command& command, Settings& settings);

}  // namespace isobit::cli
