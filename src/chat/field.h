#pragma once

#include "base/fail.h"
#include "io/json.h"
#include "io/json_keys.h"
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

  // Steps through an array. Each Field is made when it is reached, since an array may be huge.
  class Cursor {
   public:
    Cursor(const Field& array, size_t index) : array_(&array), index_(index) {}

    Field operator*() const {
      return {array_->json_[index_], array_->path_ + '[' + std::to_string(index_) + ']'};
    }
    void operator++() { ++index_; }
    bool operator==(const Cursor&) const = default;

   private:
    const Field* array_;
    size_t index_;
  };
  Cursor begin() const {
    require(json_.is_array(), "an array");
    return {*this, 0};
  }
  Cursor end() const { return {*this, json_.size()}; }

  // Throws on a near miss of one of these keys.
  void expect_keys(std::initializer_list<std::string_view> keys) const {
    refuse_misspelled_keys(json_, path_, keys);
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
    try {
      return jinja::from_json(json_);
    } catch (const jinja::OverLimit&) {
      throw;
    } catch (const Error& error) {
      fail(path_, ": ", error.what());
    }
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
