#pragma once

#include "server/reply_json.h"

namespace isobit::server {

// Answers in the shape of OpenAI's Responses API, with its events if a stream has been started.
void write_response(Exchange& exchange, Replies& replies);

}  // namespace isobit::server
