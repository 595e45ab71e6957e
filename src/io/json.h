#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string_view>

#include "io/json_fwd.h"

namespace isobit {

inline constexpr int kMaxJsonDepth = 100;

// Throws an Error that names `what` and where the text goes wrong. Finding a key takes linear time
// in Json, so parse documents with huge objects as nlohmann::json.
template <class Document = Json>
Document parse_json(std::string_view text, std::string_view what);

Json read_json_file(const std::filesystem::path& path);

}  // namespace isobit
