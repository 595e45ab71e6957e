#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace isobit {

// Throws, naming `what` and the offset of the first bad byte, unless `text` is UTF-8.
void require_utf8(std::string_view text, std::string_view what);

inline constexpr size_t kLongestTextFile = size_t{256} << 20;

// A UTF-8 file's text, less any byte order mark. The path "-" is standard input. A longer file, or
// one that is not text, is refused without being read to its end.
std::string read_text_file(const std::filesystem::path& path, size_t most_bytes = kLongestTextFile);

}  // namespace isobit
