#include "io/json.h"

#include "base/fail.h"
#include "io/text_file.h"

namespace isobit {
namespace {

// Copying and printing a document recurse, so its depth is limited before it is built.
void require_shallow(std::string_view text, std::string_view what) {
  int64_t depth = 0;
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (in_string) {
      at += c == '\\' ? 1 : 0;
      in_string = c != '"';
    } else if (c == '"') {
      in_string = true;
    } else if (c == ']' || c == '}') {
      --depth;
    } else if ((c == '[' || c == '{') && ++depth > kMaxJsonDepth) {
      fail(what, " nests deeper than ", kMaxJsonDepth, " levels");
    }
  }
}

}  // namespace

template <class Document>
Document parse_json(std::string_view text, std::string_view what) {
  require_shallow(text, what);
  try {
    return Document::parse(text);
  } catch (const nlohmann::json::exception& error) {
    const std::string_view message = error.what();
    fail(what, " is not valid JSON: ", message.substr(message.find("] ") + 2, 300));
  }
}

template Json parse_json<Json>(std::string_view, std::string_view);
template nlohmann::json parse_json<nlohmann::json>(std::string_view, std::string_view);

Json read_json_file(const std::filesystem::path& path) {
  return parse_json(read_text_file(path), path.string());
}

}  // namespace isobit
