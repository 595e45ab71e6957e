#pragma once

#include <vector>

#include "backends/gpu/gpu_program.h"

namespace isobit::gpu {

struct Cards {
  std::vector<Card> usable;
  // Why there are not more, in a line.
  std::string problem;
  bool has_driver = false;
};

Cards find_cards();

std::unique_ptr<Backend> make_cuda_backend(const Card& card);

}  // namespace isobit::gpu
