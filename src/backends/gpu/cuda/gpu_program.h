#pragma once

#include "backends/gpu/cuda/architectures.h"
#include "backends/interface/backend.h"

namespace isobit::gpu {

struct Card {
  int index;
  std::string name;
  std::string architecture;  // such as sm_90 or gfx1100
  KernelSet kernels;
  int multiprocessors;
  uint64_t memory_bytes;
  bool uses_host_memory;
};

// What make_program would allocate on the card.
uint64_t program_bytes(const Graph& graph, const FunctionOptions& function, const Limits& limits,
                       const Card& card);

// A program that runs each step as one captured graph, or one for each stretch between Delegates.
std::unique_ptr<Program> make_program(Graph graph, const FunctionOptions& function,
                                      const Limits& limits, const Card& card);

}  // namespace isobit::gpu
