#pragma once

#include "store/plan.h"

namespace isobit::store {

bool is_bert(const Field& config);
// Plans the keys, the tensors and the vocabulary.
void describe_bert(const SourceFiles& files, Plan& plan);

}  // namespace isobit::store
