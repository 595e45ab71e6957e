#pragma once

// docs/models.md states these.

#include <cstdint>

namespace isobit::gguf {

inline constexpr uint64_t kMaxKeys = 1 << 16;
inline constexpr uint64_t kMaxTensors = 1 << 16;
inline constexpr int64_t kMaxShards = 1 << 12;
inline constexpr uint64_t kMaxNameBytes = 1 << 10;
inline constexpr uint64_t kMaxArrayItems = 1 << 22;
inline constexpr uint32_t kMaxDimensions = 4;
inline constexpr uint64_t kMaxDimension = uint64_t{1} << 24;
inline constexpr uint64_t kMaxTensorWeights = uint64_t{1} << 40;
inline constexpr int64_t kDefaultAlignment = 32;
inline constexpr int64_t kMaxAlignment = 1 << 21;

}  // namespace isobit::gguf
