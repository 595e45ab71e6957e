#include "io/text_file.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>

#include "base/fail.h"

namespace isobit {
namespace {

std::string read_all(std::FILE* stream, const std::string& name) {
  std::string text;
  std::array<char, 1 << 16> piece{};
  while (const size_t count = std::fread(piece.data(), 1, piece.size(), stream)) {
    text.append(piece.data(), count);
  }
  if (std::ferror(stream) != 0) fail_errno("cannot read " + name);
  return text;
}

std::string place_of(size_t offset, std::string_view text) {
  const bool has_lines = text.find('\n') != std::string_view::npos;
  const auto line = 1 + std::ranges::count(text.substr(0, offset), '\n');
  return concat("offset ", offset, has_lines ? concat(", on line ", line) : "");
}

}  // namespace

void require_utf8(std::string_view text, std::string_view what) {
  const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
  for (size_t at = 0; at < text.size();) {
    utf8proc_int32_t code_point = 0;
    const auto length = utf8proc_iterate(bytes + at, text.size() - at, &code_point);
    if (length < 0) {
      fail(what, " is not UTF-8 (bad byte at ", place_of(at, text), "); save it as UTF-8");
    }
    at += length;
  }
}

std::string read_text_file(const std::filesystem::path& path) {
  const std::string name = path == "-" ? "standard input" : path.string();
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(nullptr, std::fclose);
  if (path != "-") {
    file.reset(std::fopen(path.c_str(), "rbe"));
    if (!file) fail_errno("cannot open " + name);
  }
  std::string text = read_all(file ? file.get() : stdin, name);
  require_utf8(text, name);
  // UTF-16 without a byte order mark passes for UTF-8 full of these.
  if (const size_t at = text.find('\0'); at != std::string::npos) {
    fail(name, " is not UTF-8 text (NUL byte at ", place_of(at, text), "); save it as UTF-8");
  }
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  return text;
}

}  // namespace isobit
