#pragma once

// What `serve` and `batch` share, so that they answer a request alike.

#include <string>

#include "cli/command.h"
#include "cli/commands.h"
#include "serving/pool.h"

namespace isobit::cli {

// `options`, with the engine, the template and the requests' defaults that `run` gives. Throws if
// any is bad. `run` must outlive the pool.
serving::PoolOptions pool_options(const RunArguments& run, serving::PoolOptions options = {});

// Replies show a file's or a folder's own name, and not where it lies.
serving::ModelFile open_served(const std::string& model);

void add_parallel_options(const Command& command, ScheduleOptions& schedule);

}  // namespace isobit::cli
