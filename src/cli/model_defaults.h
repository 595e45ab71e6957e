#pragma once

#include "cli/commands.h"
#include "cli/model.h"

namespace isobit::cli {

// `arguments`, with what Ollama stored for the model wherever no flag was given.
RunArguments with_model_defaults(RunArguments arguments, const serving::ModelFile& model);

}  // namespace isobit::cli
