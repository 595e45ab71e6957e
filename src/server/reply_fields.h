#pragma once

// What the APIs' requests have in common.

#include "server/exchange.h"
#include "server/fields.h"
#include "serving/jobs.h"
#include "serving/pool.h"

namespace isobit::server {

// The model that the body's `model` names, kept for its `keep_alive`.
serving::Lease lease_model(Exchange& exchange, serving::Pool& pool);

// Seconds, or a text such as "5m".
std::optional<serving::KeepAlive> read_keep_alive(const Fields& body);

// The model's defaults with the sampling fields, token limit, stops, seed and `num_ctx` of any of
// the APIs, under each one's names. The job has no prompt or constraint yet. With no seed it gets a
// random one. Samplers that we lack are refused by name. For Ollama, `fields` is `options`.
serving::Job read_job(const Fields& fields, const serving::Model& model);

// Puts the token counts of jobs that are done in the request's line in the log.
void note_usage(Exchange& exchange, const serving::Jobs& jobs);

}  // namespace isobit::server
