#pragma once

#include <string>
#include <string_view>

#include "jinja/budget.h"

namespace isobit::jinja {

// UTF-8 in which every byte remembers whether it is the template's own (trusted) or the request's.
// Offsets are in bytes and lie between characters.
class Text {
 public:
  Text() = default;
  Text(std::string_view bytes, bool trusted) { append(bytes, trusted); }

  std::string_view bytes() const { return bytes_; }
  size_t size() const { return bytes_.size(); }
  bool empty() const { return bytes_.empty(); }
  // In characters.
  int64_t length() const { return length_; }
  // Where character number `index` starts; the size, if there is no such character.
  size_t offset_of(int64_t index) const;

  bool trusted_at(size_t at) const { return trust_[at] != 0; }
  bool wholly_trusted() const;
  // Where the stretch of equal trust that holds `at` ends.
  size_t end_of_span(size_t at) const;

  void append(std::string_view bytes, bool trusted);
  void append(const Text& other, size_t begin, size_t end);
  void append(const Text& other) { append(other, 0, other.size()); }
  Text slice(size_t begin, size_t end) const;

 private:
  using Bytes = std::basic_string<char, std::char_traits<char>, Metered<char>>;

  void append_bytes(std::string_view bytes);

  Bytes bytes_;
  Bytes trust_;
  int64_t length_ = 0;
};

}  // namespace isobit::jinja
