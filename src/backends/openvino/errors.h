#pragma once

#include <sstream>

#include "base/fail.h"

namespace isobit::openvino {

// OpenVINO's messages have a line for each source file that they passed through.
inline std::string one_line(const std::exception& error) {
  std::string causes;
  std::istringstream lines(error.what());
  for (std::string line; std::getline(lines, line);) {
    if (line.empty() || line.starts_with("Exception from ")) continue;
    causes += (causes.empty() ? "" : " ") + line;
  }
  return causes;
}

// Runs `work`, and turns what OpenVINO throws into a `Failure` that begins with `context`.
template <class Failure = Error, class Work>
auto with_openvino(std::string_view context, const Work& work) {
  try {
    return work();
  } catch (const Error&) {
    throw;
  } catch (const std::exception& error) {
    throw Failure(concat(context, ": ", one_line(error)));
  }
}

}  // namespace isobit::openvino
