#pragma once

#include <stdexcept>

namespace isobit {

// Anything that isobit refuses or fails to do. The message is one line that names the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace isobit
