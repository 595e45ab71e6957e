#pragma once

#include "graph/graph.h"

namespace isobit {

// Leaves all rows only to the nodes that later tokens depend on, and puts a SelectWanted wherever
// another node reads one of those.
void prune_unwanted_rows(Graph& graph);

}  // namespace isobit
