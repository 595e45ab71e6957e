#pragma once

#include "models/model.h"
#include "models/model_file.h"

namespace isobit {

Model build_bert(ModelFile& file);
Model build_gemma3(ModelFile& file);
Model build_gemma4(ModelFile& file);
Model build_gpt_oss(ModelFile& file);
Model build_llama(ModelFile& file);
Model build_mistral3(ModelFile& file);
Model build_phi3(ModelFile& file);
Model build_qwen2(ModelFile& file);
Model build_qwen3(ModelFile& file);
Model build_qwen35(ModelFile& file);
DraftHead build_qwen35_head(ModelFile& file);

}  // namespace isobit
