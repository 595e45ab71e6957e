#pragma once

#include <compare>
#include <functional>
#include <map>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

namespace isobit {

// The members of a Json object, in the order written. nlohmann's own ordered map searches all of
// them for each key, and copies their values whenever it grows.
template <class Key, class Value, class... Unused>
class JsonMembers {
 public:
  using key_type = Key;
  using mapped_type = Value;
  using value_type = std::pair<Key, Value>;
  using key_compare = std::equal_to<>;
  using size_type = size_t;
  using iterator = typename std::vector<value_type>::iterator;
  using const_iterator = typename std::vector<value_type>::const_iterator;

  JsonMembers() = default;
  template <class Iterator>
  JsonMembers(Iterator first, Iterator last) {
    insert(first, last);
  }
  JsonMembers(const JsonMembers& other) : members_(other.members_) { make_index(); }
  JsonMembers(JsonMembers&& other) noexcept = default;
  JsonMembers& operator=(const JsonMembers& other) { return *this = JsonMembers(other); }
  JsonMembers& operator=(JsonMembers&& other) noexcept = default;
  ~JsonMembers() = default;

  iterator begin() { return members_.begin(); }
  iterator end() { return members_.end(); }
  const_iterator begin() const { return members_.begin(); }
  const_iterator end() const { return members_.end(); }
  const_iterator cbegin() const { return begin(); }
  const_iterator cend() const { return end(); }
  bool empty() const { return members_.empty(); }
  size_t size() const { return members_.size(); }
  size_t max_size() const { return members_.max_size(); }

  iterator find(std::string_view key) { return begin() + place_of(key); }
  const_iterator find(std::string_view key) const { return begin() + place_of(key); }
  size_t count(std::string_view key) const { return place_of(key) < size() ? 1 : 0; }
  Value& operator[](std::string_view key) { return emplace(key, nullptr).first->second; }

  template <class Name, class Given>
  std::pair<iterator, bool> emplace(Name&& key, Given&& value) {
    if (const auto found = find(key); found != end()) return {found, false};
    members_.emplace_back(std::forward<Name>(key), std::forward<Given>(value));
    if (index_) {
      index_->emplace(members_.back().first, size() - 1);
    } else {
      make_index();
    }
    return {end() - 1, true};
  }
  std::pair<iterator, bool> insert(const value_type& member) {
    return emplace(member.first, member.second);
  }
  template <class Iterator>
  void insert(Iterator first, Iterator last) {
    for (; first != last; ++first) emplace(first->first, first->second);
  }

  // These take time in proportion to the object's size.
  iterator erase(iterator first, iterator last) {
    const auto next = members_.erase(first, last);
    make_index();
    return next;
  }
  iterator erase(iterator member) { return erase(member, member + 1); }
  size_t erase(std::string_view key) {
    const auto found = find(key);
    if (found == end()) return 0;
    erase(found);
    return 1;
  }
  void clear() { erase(begin(), end()); }

  bool operator==(const JsonMembers& other) const { return members_ == other.members_; }
  std::partial_ordering operator<=>(const JsonMembers& other) const {
    return members_ <=> other.members_;
  }

 private:
  // A tree, since whoever writes the keys could make their hashes collide.
  using Index = std::map<Key, size_t, std::less<>>;
  static constexpr size_t kMostWithoutIndex = 32;

  // The size, if there is no such key.
  size_t place_of(std::string_view key) const {
    if (index_) {
      const auto found = index_->find(key);
      return found != index_->end() ? found->second : size();
    }
    size_t place = 0;
    while (place < size() && members_[place].first != key) ++place;
    return place;
  }

  void make_index() {
    index_.reset();
    if (size() <= kMostWithoutIndex) return;
    index_ = std::make_unique<Index>();
    for (size_t place = 0; place < size(); ++place) index_->emplace(members_[place].first, place);
  }

  std::vector<value_type> members_;
  std::unique_ptr<Index> index_;
};

}  // namespace isobit
