#include <algorithm>

#include "base/fail.h"
#include "jinja/value.h"

namespace isobit::jinja {
namespace {

constexpr size_t kMostEntriesWithoutIndex = 16;

std::string_view bytes_if_string(const Value& key) {
  return key.is(Kind::string) ? key.bytes() : std::string_view();
}

std::optional<size_t> hash_of(const Value& value) {
  spend();
  if (value.is_long_integer()) return std::hash<std::string_view>()(value.long_digits());
  if (value.is_number()) return std::hash<double>()(value.real());
  if (value.is(Kind::string)) {
    spend_on_bytes(value.text().size());
    return std::hash<std::string_view>()(value.bytes());
  }
  if (value.is(Kind::tuple)) {
    size_t hash = 0;
    for (const Value& item : value.items()) {
      const std::optional<size_t> part = hash_of(item);
      if (!part) return {};
      hash = hash * 31 + *part;
    }
    return hash;
  }
  const bool unhashable = value.is(Kind::list) || value.is(Kind::dict) ||
                          value.is(Kind::dict_keys) || value.is(Kind::dict_items);
  return unhashable ? std::nullopt : std::optional<size_t>(0);
}

size_t required_hash(const Value& key) {
  const std::optional<size_t> hash = hash_of(key);
  if (!hash) fail("a ", key.type_name(), " cannot be a key");
  return *hash;
}

}  // namespace

bool is_hashable(const Value& value) { return hash_of(value).has_value(); }

size_t Dict::position(const Value& key, size_t hash) const {
  if (!positions_.empty()) {
    spend(4);
    auto [entry, last] = positions_.equal_range(Label(hash, bytes_if_string(key)));
    while (entry != last && !equal(entries_[entry->second].key, key)) ++entry;
    return entry != last ? entry->second : size();
  }
  const auto found = std::find_if(begin(), end(), [&](const Entry& entry) {
    return entry.hash == hash && equal(entry.key, key);
  });
  return found - begin();
}

const Value* Dict::find(const Value& key) const {
  const size_t at = position(key, required_hash(key));
  return at < size() ? &entries_[at].value : nullptr;
}

void Dict::set(const Value& key, Value value) {
  const size_t hash = required_hash(key);
  const size_t at = position(key, hash);
  if (at == size()) entries_.push_back({hash, key, {}});
  entries_[at].value = std::move(value);
  while (size() > kMostEntriesWithoutIndex && positions_.size() < size()) {
    const Entry& entry = entries_[positions_.size()];
    positions_.emplace(Label(entry.hash, bytes_if_string(entry.key)), positions_.size());
  }
}

Items Dict::list(Kind part) const {
  Items items;
  for (const Entry& entry : entries_) {
    if (part == Kind::dict_items) {
      items.push_back(Value::pair(entry.key, entry.value));
    } else {
      items.push_back(part == Kind::dict_keys ? entry.key : entry.value);
    }
  }
  return items;
}

}  // namespace isobit::jinja
