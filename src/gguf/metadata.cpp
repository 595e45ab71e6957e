#include "gguf/metadata.h"

#include <array>

#include "gguf/cursor.h"
#include "gguf/limits.h"

namespace isobit::gguf {
namespace {

struct ValueTypeInfo {
  std::string_view kind;
  size_t bytes;
};

const ValueTypeInfo& info_of(ValueType type) {
  static constexpr std::array<ValueTypeInfo, 13> kTypes = {{{"integer", 1},
                                                            {"integer", 1},
                                                            {"integer", 2},
                                                            {"integer", 2},
                                                            {"integer", 4},
                                                            {"integer", 4},
                                                            {"float", 4},
                                                            {"boolean", 1},
                                                            {"string", 0},
                                                            {"array", 0},
                                                            {"integer", 8},
                                                            {"integer", 8},
                                                            {"float", 8}}};
  const auto id = static_cast<uint32_t>(type);
  if (id >= kTypes.size()) fail("expected a value type from 0 to 12, found ", id);
  return kTypes[id];
}

Value read_value(Cursor& cursor) {
  Value value{cursor.number<ValueType>(), false, 1, {}};
  if (value.type == ValueType::array) {
    value = {cursor.number<ValueType>(), true, cursor.number<uint64_t>(), {}};
    if (value.type == ValueType::array) fail("arrays of arrays are not supported");
    if (value.count > kMaxArrayItems) {
      fail("expected at most ", kMaxArrayItems, " items, found ", value.count);
    }
  }
  const size_t start = cursor.offset();
  if (value.type == ValueType::text) {
    for (uint64_t i = 0; i < value.count; ++i) cursor.text();
  } else {
    cursor.take(value.count * info_of(value.type).bytes);
  }
  value.bytes = cursor.since(start);
  return value;
}

int64_t read_integer(Cursor& cursor, ValueType type) {
  switch (type) {
    case ValueType::u8:
      return cursor.number<uint8_t>();
    case ValueType::i8:
      return cursor.number<int8_t>();
    case ValueType::u16:
      return cursor.number<uint16_t>();
    case ValueType::i16:
      return cursor.number<int16_t>();
    case ValueType::u32:
      return cursor.number<uint32_t>();
    case ValueType::i32:
      return cursor.number<int32_t>();
    default:
      return cursor.number<int64_t>();
  }
}

double read_real(Cursor& cursor, ValueType type) {
  return type == ValueType::f32 ? cursor.number<float>() : cursor.number<double>();
}

std::string_view read_text(Cursor& cursor, ValueType /*type*/) { return cursor.text(); }

template <class Item, class Read>
std::vector<Item> read_items(const Value& value, Read read) {
  Cursor cursor(value.bytes);
  std::vector<Item> items(value.count);
  for (Item& item : items) item = static_cast<Item>(read(cursor, value.type));
  return items;
}

}  // namespace

Metadata::Metadata(Cursor& cursor, uint64_t key_count) {
  for (uint64_t i = 0; i < key_count; ++i) {
    const std::string_view key = cursor.text();
    with_context("key " + quote(key), [&] {
      if (key.size() > kMaxNameBytes) fail("the name is over ", kMaxNameBytes, " bytes long");
      if (!values_.emplace(key, read_value(cursor)).second) fail("appears twice");
    });
  }
}

const Value& Metadata::find(std::string_view key, std::string_view kind, bool is_array) const {
  const auto found = values_.find(key);
  if (found == values_.end()) fail("key ", quote(key), " is missing");
  const Value& value = found->second;
  const std::string_view actual = info_of(value.type).kind;
  if (actual != kind || value.is_array != is_array) {
    fail("key ", quote(key), ": expected ", kind, is_array ? " array" : "", ", found ", actual,
         value.is_array ? " array" : "");
  }
  return value;
}

int64_t Metadata::integer(std::string_view key) const {
  return read_items<int64_t>(find(key, "integer", false), read_integer)[0];
}

double Metadata::real(std::string_view key) const {
  return read_items<double>(find(key, "float", false), read_real)[0];
}

bool Metadata::flag(std::string_view key) const {
  return find(key, "boolean", false).bytes[0] != 0;
}

std::string_view Metadata::text(std::string_view key) const {
  return Cursor(find(key, "string", false).bytes).text();
}

std::vector<int64_t> Metadata::integers(std::string_view key) const {
  return read_items<int64_t>(find(key, "integer", true), read_integer);
}

std::vector<float> Metadata::reals(std::string_view key) const {
  return read_items<float>(find(key, "float", true), read_real);
}

std::vector<std::string_view> Metadata::texts(std::string_view key) const {
  return read_items<std::string_view>(find(key, "string", true), read_text);
}

}  // namespace isobit::gguf
