#pragma once

#include "backends/cpu/kernels.h"
#include "backends/cpu/logit_kernels.h"
#include "backends/interface/backend.h"

namespace isobit::cpu {

// A program that shares each op's work among threads, which call `kernels`.
std::unique_ptr<Program> make_program(Graph graph, const FunctionOptions& function,
                                      const Limits& limits, const Kernels& kernels,
                                      const LogitKernels& logit_kernels, int threads);

}  // namespace isobit::cpu
