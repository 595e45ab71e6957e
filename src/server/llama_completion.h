#pragma once

#include "server/routes.h"

namespace isobit::server {

void answer_completion(Exchange& exchange, serving::Pool& pool);
void answer_infill(Exchange& exchange, serving::Pool& pool);

// With llama-server's names.
Json settings_json(const ReplyOptions& options);

}  // namespace isobit::server
