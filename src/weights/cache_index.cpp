#include "weights/cache_index.h"

#include <cstring>
#include <iomanip>
#include <sstream>

#include "base/fail.h"
#include "numerics/sampling.h"

namespace isobit {
namespace {

constexpr std::string_view kFormat = "isobit-weight-cache-1";

}  // namespace

uint64_t checksum(Bytes bytes, uint64_t offset) {
  constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;
  uint64_t sum = bytes.size();
  uint64_t word = 0;
  size_t at = 0;
  for (; at + sizeof word <= bytes.size(); at += sizeof word) {
    std::memcpy(&word, &bytes[at], sizeof word);
    sum += mix64(word + (offset + at) * kOdd);
  }
  for (; at < bytes.size(); ++at) sum += mix64(bytes[at] + (offset + at) * kOdd);
  return sum;
}

uint64_t checksum(std::string_view text) {
  return checksum(Bytes(reinterpret_cast<const uint8_t*>(text.data()), text.size()));
}

std::string CacheIndex::text() const {
  std::string lines = concat(kFormat, '\n', std::quoted(key), '\n', std::quoted(data_state), ' ',
                             data_checksum, '\n');
  for (const Source& source : sources) {
    lines += concat("source ", std::quoted(source.path), ' ', std::quoted(source.state), '\n');
  }
  return concat(lines, "end ", checksum(lines), '\n');
}

std::optional<CacheIndex> CacheIndex::parse(std::string_view text) {
  std::istringstream in{std::string(text)};
  CacheIndex index;
  std::string word;
  in >> word >> std::quoted(index.key) >> std::quoted(index.data_state) >> index.data_checksum;
  for (Source source; in >> word && word == "source";) {
    in >> std::quoted(source.path) >> std::quoted(source.state);
    index.sources.push_back(source);
  }
  if (index.text() != text) return std::nullopt;
  return index;
}

}  // namespace isobit
