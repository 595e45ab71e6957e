#pragma once

#include "models/model.h"
#include "models/model_file.h"

namespace isobit {

Model build_llama(ModelFile& file);
Model build_phi3(ModelFile& file);

}  // namespace isobit
