#pragma once

#include "backends/openvino/device.h"
#include "backends/openvino/program.h"

namespace isobit::openvino {

// Takes each bucket's compiled graph from the weight cache, or compiles it and puts it there.
std::vector<CompiledBucket> compile(const Graph& graph, const std::vector<Bucket>& buckets,
                                    const Device& device);

}  // namespace isobit::openvino
