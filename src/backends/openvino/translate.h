#pragma once

#include <map>

#include "backends/openvino/ports.h"
#include "backends/openvino/weights.h"

namespace ov {
class Model;
}

namespace isobit::openvino {

// Throws, naming the first op that has no translation.
void require_translatable(const Graph& graph);

// By their index in the graph. The buckets' models share them, and keep those they use alive.
using SplitWeights = std::map<int, std::shared_ptr<SplitWeight>>;

// Adds the weights that `weights` lacks.
std::shared_ptr<ov::Model> translate(const Graph& graph, const Bucket& bucket,
                                     SplitWeights& weights, ThreadPool& pool);

}  // namespace isobit::openvino
