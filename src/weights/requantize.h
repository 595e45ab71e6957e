#pragma once

#include "base/thread_pool.h"
#include "graph/graph.h"
#include "isobit/options.h"

namespace isobit {

// Some of a weight's rows in the type it was given. They are the file's own if that is its type,
// and else they lie in `scratch`.
Weight rows_in_type(const Weight& weight, int first_row, int count, std::vector<uint8_t>& scratch);

// Calls work(first_row, count) in parallel for runs of `run_rows` rows, and releases each from the
// file's pages. Throws what any call threw.
void for_each_row_run(const Weight& weight, int run_rows, ThreadPool& pool,
                      const std::function<void(int first_row, int count)>& work);

// For a backend that reads rows as a file holds them: points every weight whose type has changed at
// rows of that type, which last as long as the result.
std::shared_ptr<const uint8_t> requantize_weights(Graph& graph);

}  // namespace isobit
