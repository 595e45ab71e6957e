#include "io/json.h"

#include "base/fail.h"
#include "io/json_shape.h"
#include "io/text_file.h"

namespace isobit {

template <class Document>
Document parse_json(std::string_view text, std::string_view what) {
  require_json_within(text, what, kMaxJsonDepth, SIZE_MAX);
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
