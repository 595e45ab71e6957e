#pragma once

#include "base/fail.h"
#include "io/json.h"
#include "jinja/from_json.h"

namespace isobit::chat {

// A part of the request that knows its own path. An absent one is null.
class Field {
 public:
  Field(const Json& json, std::string path) : json_(json), path_(std::move(path)) {}

  const Json& json() const { return json_; }
  const std::string& path() const { return path_; }
  bool given() const { return !json_.is_null(); }

  void require(bool holds, std::string_view wanted) const {
    if (holds) return;
    const std::string name = path_.empty() ? "the request" : path_;
    if (!given()) fail(name, " is missing; it must be ", wanted);
    fail(name, " must be ", wanted, ", got ", json_.type_name());
  }

  Field operator[](const std::string& key) const {
    static const Json kAbsent;
    require(json_.is_object(), "an object");
    const auto found = json_.find(key);
    return {found != json_.end() ? *found : kAbsent, path_.empty() ? key : path_ + "." + key};
  }

  std::vector<Field> elements() const {
    require(json_.is_array(), "an array");
    std::vector<Field> fields;
    for (const Json& item : json_)
      fields.emplace_back(item, concat(path_, "[", fields.size(), "]"));
    return fields;
  }

  const std::string& string() const {
    require(json_.is_string(), "a string");
    return json_.get_ref<const std::string&>();
  }

  bool flag(bool fallback) const {
    require(!given() || json_.is_boolean(), "true or false");
    return given() ? json_.get<bool>() : fallback;
  }

  jinja::Value value() const {
    return with_context(path_, [&] { return jinja::from_json(json_); });
  }

  jinja::Dict dict() const {
    require(json_.is_object(), "an object");
    return value().dict();
  }

 private:
  const Json& json_;
  std::string path_;
};

}  // namespace isobit::chat
