#pragma once

#include <stdexcept>

namespace isobit {

// Anything that isobit refuses or fails to do. The message is one line that names the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A device failed. The engine that used it refuses all further work.
class DeviceError : public Error {
 public:
  using Error::Error;
};

}  // namespace isobit
