#include "text/stop_matcher.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "io/text_file.h"

namespace isobit {

StopMatcher::Stop::Stop(std::string stop) : text(std::move(stop)), borders(text.size() + 1) {
  for (size_t length = 2; length <= text.size(); ++length) {
    borders[length] = extend(borders[length - 1], text[length - 1]);
  }
}

size_t StopMatcher::Stop::extend(size_t length, char byte) const {
  while (length > 0 && text[length] != byte) length = borders[length];
  return text[length] == byte ? length + 1 : 0;
}

StopMatcher::StopMatcher(std::vector<std::string> stops) {
  for (std::string& stop : stops) {
    if (stop.empty()) fail("a stop string is empty");
    // A match then begins where a character does, so no chunk ends inside one.
    require_utf8(stop, "a stop string");
    stops_.emplace_back(std::move(stop));
  }
}

std::string StopMatcher::push(std::string_view text) {
  if (stopped()) return {};
  for (const char byte : text) {
    held_ += byte;
    size_t completed = 0;
    for (Stop& stop : stops_) {
      stop.matched = stop.extend(stop.matched, byte);
      if (stop.matched == stop.text.size()) completed = std::max(completed, stop.matched);
    }
    if (completed > 0) {
      met_ = held_.substr(held_.size() - completed);
      held_.resize(held_.size() - completed);
      return finish();
    }
  }
  size_t doubtful = 0;
  for (const Stop& stop : stops_) doubtful = std::max(doubtful, stop.matched);
  std::string safe = held_.substr(0, held_.size() - doubtful);
  held_.erase(0, safe.size());
  return safe;
}

std::string StopMatcher::finish() {
  for (Stop& stop : stops_) stop.matched = 0;
  return std::exchange(held_, {});
}

}  // namespace isobit
