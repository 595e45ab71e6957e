#pragma once

// The arguments that several commands take.

#include <string>

#include "cli/command.h"
#include "isobit/options.h"

namespace isobit::cli {

struct Settings;
struct TemplateArguments;

void add_model(const Command& command, std::string& name);
// With a prefix, such as "base-", they stay under the caller's heading.
void add_function_options(const Command& command, FunctionOptions& function,
                          const std::string& prefix = "");
// --ctx is left out by a command that gives it another meaning.
enum class ContextOption { added, left_out };
// The schedule's and the function's.
void add_engine_options(const Command& command, EngineOptions& options,
                        ContextOption context = ContextOption::added);
void add_template_options(const Command& command, TemplateArguments& arguments);
void add_sampling_options(const Command& command, Settings& settings);

}  // namespace isobit::cli
