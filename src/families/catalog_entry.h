#pragma once

#include <span>
#include <string_view>

namespace isobit {

inline constexpr std::string_view kAnywhere = "cpu cuda hip vulkan";
// Dense models of 27B weights and more are too slow for a chat on a CPU.
inline constexpr std::string_view kGpuOnly = "cuda hip vulkan";

// A file from another repository that is kept beside the GGUF.
struct Companion {
  std::string_view repository;
  std::string_view revision;
  std::string_view file;
};

// One way to get a tag's model. A tag may have several, the best first. A name without a
// size means its first entry. docs/store.md says which were ever pulled.
struct CatalogEntry {
  std::string_view tag;
  std::string_view family;
  std::string_view source;                // owner/repo:QUANT
  int megabytes;                          // of the stored model, roughly
  std::string_view backends = kAnywhere;  // those it suits
  std::string_view revision = "main";
  std::string_view sha256 = {};  // of the source's weights; if empty, the hub's own is used
  std::span<const Companion> companions = {};
};

}  // namespace isobit
