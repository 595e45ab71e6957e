#include "jinja/text.h"

#include <algorithm>

#include "jinja/unicode.h"

namespace isobit::jinja {

size_t Text::offset_of(int64_t index) const {
  if (index >= length_) return size();
  if (static_cast<size_t>(length_) == size()) return index;
  size_t at = 0;
  while (!starts_char(bytes_[at]) || index-- > 0) ++at;
  spend_on_bytes(at);
  return at;
}

bool Text::wholly_trusted() const {
  spend_on_bytes(size());
  return trust_.find('\0') == Bytes::npos;
}

size_t Text::end_of_span(size_t at) const {
  return std::min(trust_.find_first_not_of(trust_[at], at), size());
}

void Text::append_bytes(std::string_view bytes) {
  require_text_size(size() + bytes.size());
  spend_on_bytes(bytes.size());
  bytes_.append(bytes);
  length_ += std::count_if(bytes.begin(), bytes.end(), [](char byte) { return starts_char(byte); });
}

void Text::append(std::string_view bytes, bool trusted) {
  append_bytes(bytes);
  trust_.append(bytes.size(), trusted ? 1 : 0);
}

void Text::append(const Text& other, size_t begin, size_t end) {
  append_bytes(other.bytes().substr(begin, end - begin));
  trust_.append(other.trust_, begin, end - begin);
}

Text Text::slice(size_t begin, size_t end) const {
  Text part;
  part.append(*this, begin, end);
  return part;
}

}  // namespace isobit::jinja
