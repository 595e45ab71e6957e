#include "io/json.h"

#include <type_traits>
#include <vector>

#include "base/fail.h"
#include "io/json_shape.h"
#include "io/text_file.h"

namespace isobit {
namespace {

// Takes the parser's events. Only here can the digits of a long integer be seen.
class Builder {
 public:
  explicit Builder(Json& root) : next_(&root) {}

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(int64_t value) { return add(value); }
  bool number_unsigned(uint64_t value) { return add(value); }
  bool number_float(double value, const std::string& text) {
    if (text.find_first_not_of("-0123456789") != std::string::npos) return add(value);
    return add(Json::binary({text.begin(), text.end()}));
  }
  bool string(const std::string& value) { return add(value); }
  static bool binary(const Json::binary_t& /*value*/) { return false; }

  bool start_object(size_t /*size*/) { return open(Json::value_t::object); }
  bool key(const std::string& name) {
    next_ = &(*open_.back())[name];
    return true;
  }
  bool end_object() { return close(); }
  bool start_array(size_t /*size*/) { return open(Json::value_t::array); }
  bool end_array() { return close(); }

  template <class Exception>
  static bool parse_error(size_t /*at*/, const std::string& /*token*/, const Exception& error) {
    throw error;
  }

 private:
  bool add(Json value) {
    if (!open_.empty() && open_.back()->is_array()) next_ = &open_.back()->emplace_back();
    *next_ = std::move(value);
    return true;
  }
  bool open(Json::value_t type) {
    add(type);
    open_.push_back(next_);
    return true;
  }
  bool close() {
    open_.pop_back();
    return true;
  }

  Json* next_;
  std::vector<Json*> open_;
};

}  // namespace

template <class Document>
Document parse_json(std::string_view text, std::string_view what) {
  require_json_within(text, what, kMaxJsonDepth, SIZE_MAX);
  try {
    if constexpr (std::is_same_v<Document, Json>) {
      Json root;
      Builder builder(root);
      Json::sax_parse(text, &builder);
      return root;
    } else {
      return Document::parse(text);
    }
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
