#pragma once

// Pieces of JSON that several APIs share.

#include <chrono>
#include <string>

#include "generation/text_generation.h"
#include "io/json_fwd.h"
#include "isobit/logprobs.h"

namespace isobit::api {

// A token's text, bytes and logprob, and those of the likeliest. A control token has no text.
Json logprobs_json(const Tokenizer& tokenizer, const Logprobs& logprobs);

// With llama-server's names.
Json timings_json(const TextRequest& request, const Result& result);

// RFC 3339, in UTC.
std::string time_text(std::chrono::system_clock::time_point time);

}  // namespace isobit::api
