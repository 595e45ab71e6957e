#pragma once

#include <dlfcn.h>

#include <filesystem>

namespace isobit::openvino {

// The shared library that this code is in.
inline std::filesystem::path own_file() {
  Dl_info info{};
  dladdr(reinterpret_cast<void*>(&own_file), &info);
  return info.dli_fname;
}

}  // namespace isobit::openvino
