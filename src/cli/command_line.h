#pragma once

namespace isobit::cli {

// Parses the arguments and runs the command that they name. Throws an Error if it cannot.
// Returns the exit status of a command that could run.
int run_command_line(int argument_count, const char* const* arguments);

}  // namespace isobit::cli
