#pragma once

#include <initializer_list>
#include <optional>
#include <string>

namespace isobit::cli {

// Throws unless `path`, if there is one, can be written, and is none of the command's other files.
void require_output(const std::optional<std::string>& path,
                    std::initializer_list<std::optional<std::string>> others);

// The file appears whole, or this throws.
void write_report(const std::string& path, std::string_view html);

}  // namespace isobit::cli
