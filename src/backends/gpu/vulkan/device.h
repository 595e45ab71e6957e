#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace isobit::gpu::vulkan {

// Of signed bytes into 32-bit sums, for one subgroup: [m][k] times [k][n].
struct MatrixSize {
  int m;
  int n;
  int k;
};

// What decides which shaders a device runs, and how.
struct Device {
  enum class Kind { discrete, integrated, software };
  enum class Vendor { other, amd, intel, nvidia };

  std::string name;
  Kind kind;
  Vendor vendor;
  int compute_units;  // a guess, where the driver does not say
  int subgroup_size;  // unless a dispatch asks for another
  int least_subgroup_size;
  int most_subgroup_size;
  int most_invocations;  // in a workgroup
  int shared_bytes;      // for a workgroup
  bool has_f64;
  bool has_f16;
  bool has_fast_dots;     // every device has packed int8 dot products, but some emulate them
  bool keeps_subnormals;  // by its own account; shaders are then made to
  std::vector<MatrixSize> matrix_sizes;  // empty without cooperative matrices
  std::vector<uint32_t> arithmetic;      // from probe_arithmetic: constants 101, 102 and so on
};

}  // namespace isobit::gpu::vulkan
