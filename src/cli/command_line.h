#pragma once

#include "cli/command.h"

namespace isobit::cli {

// Parses the arguments and runs the command that they name, of those that `declare` adds. Throws an
// Error if it cannot. Returns the exit status of a command that could run.
int run_command_line(int argument_count, const char* const* arguments,
                     void (*declare)(const Command&));

}  // namespace isobit::cli
