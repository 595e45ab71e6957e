#pragma once

#include "graph/builder.h"
#include "models/model.h"
#include "models/model_file.h"

namespace isobit {

// Whether the file names a pooling or has a classifier. Such a model gives no logits.
bool is_embedder(const ModelFile& file);

// Ends the graph with the hidden state and any classifier's outputs. `usual` is the pooling of a
// file that has neither.
Model finish_embedder(ModelFile& file, GraphBuilder& graph, Value hidden, Pooling usual);

}  // namespace isobit
