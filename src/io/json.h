#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "io/json_fwd.h"

// These two know long integers.
template <>
std::string isobit::Json::dump(int indent, char indent_char, bool ensure_ascii,
                               error_handler_t error_handler) const;
template <>
const char* isobit::Json::type_name() const noexcept;

namespace isobit {

inline constexpr int kMaxJsonDepth = 100;

// Throws an Error that names `what` and where the text goes wrong. Use it in place of Json::parse,
// which rounds long integers. So does the other Document, nlohmann::json, which sorts its keys.
template <class Document = Json>
Document parse_json(std::string_view text, std::string_view what);

Json read_json_file(const std::filesystem::path& path);

// An integer past 64 bits is kept as its digits, in the binary type, for which JSON has no other
// use. It is copied, compared and dumped exactly, but is_number() is false of it.
inline bool is_long_integer(const Json& json) { return json.is_binary(); }

}  // namespace isobit
