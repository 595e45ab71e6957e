#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace isobit {

// Throws, naming `what` and the offset of the first bad byte, unless `text` is UTF-8.
void require_utf8(std::string_view text, std::string_view what);

// A UTF-8 file's text, less any byte order mark. The path "-" is standard input.
std::string read_text_file(const std::filesystem::path& path);

}  // namespace isobit
