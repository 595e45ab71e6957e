#pragma once

#include <filesystem>
#include <optional>

#include "store/encoders.h"
#include "store/names.h"

namespace isobit::store {

inline constexpr char kDefaultQuant[] = "Q8_0";

// The model's GGUF, if the store has it. Asks nothing of the hub.
std::optional<std::filesystem::path> find_pulled(const HubName& name);

// Makes the store's copy agree with the hub, and returns its GGUF.
std::filesystem::path pull(const HubName& name);

// Converts a repository's safetensors to a file outside the store.
void convert_repository(const HubName& name, const Encoder& encoder,
                        const std::filesystem::path& out_path);

}  // namespace isobit::store
