#pragma once

#include "cli/command.h"

namespace isobit::cli {

// Each declares its commands on `app`, and is defined beside them. A command
// throws an Error if it cannot run.
void add_run(const Command& app);
void add_serve(const Command& app);
void add_batch(const Command& app);
void add_embed(const Command& app);
void add_rerank(const Command& app);
void add_tokenize(const Command& app);
void add_template(const Command& app);
void add_bench(const Command& app);
void add_perplexity(const Command& app);
void add_compare(const Command& app);
void add_verify(const Command& app);
void add_locate(const Command& app);
void add_gate(const Command& app);
void add_store_tools(const Command& app);
void add_devices(const Command& app);

}  // namespace isobit::cli
