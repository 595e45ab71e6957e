#pragma once

#include "graph/backend.h"

namespace isobit::gpu {

struct Card {
  int index;
  std::string name;
  int capability;  // 90 for sm_90
  int multiprocessors;
  uint64_t memory_bytes;
};

// A program that runs each step as one captured graph, and waits for the card once.
std::unique_ptr<Program> make_program(Graph graph, const FunctionOptions& function,
                                      const Limits& limits, const Card& card);

}  // namespace isobit::gpu
