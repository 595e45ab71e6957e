#include "gguf/file.h"

#include <algorithm>

#include "gguf/cursor.h"
#include "gguf/limits.h"

namespace isobit::gguf {
namespace {

struct Entry {
  Tensor tensor;
  uint64_t offset;
  uint64_t size;
};

void require_magic(Bytes bytes) {
  const std::string_view start(reinterpret_cast<const char*>(bytes.data()),
                               std::min<size_t>(bytes.size(), 64));
  if (start.starts_with("GGUF")) return;
  if (start.empty()) fail("not a GGUF file: it is empty");
  if (start.starts_with("version https://git-lfs")) {
    fail("not a GGUF file but a Git LFS pointer; run `git lfs pull` to get the model");
  }
  const size_t first = start.find_first_not_of(" \t\r\n");
  if (first != std::string_view::npos && start[first] == '<') {
    fail("not a GGUF file but an HTML page; download the file itself, not the page about it");
  }
  fail("not a GGUF file: expected it to start with 'GGUF', found ", quote(start.substr(0, 4)));
}

void require_version(uint32_t version) {
  if (version == 2 || version == 3) return;
  if (version == 2u << 24 || version == 3u << 24) fail("big-endian GGUF files are not supported");
  fail("expected GGUF version 2 or 3, found ", version);
}

uint64_t read_count(Cursor& cursor, uint64_t limit, std::string_view what) {
  const auto count = cursor.number<uint64_t>();
  if (count > limit) fail("expected at most ", limit, " ", what, ", found ", count);
  return count;
}

Entry read_entry(Cursor& cursor, std::string_view name) {
  if (name.size() > kMaxNameBytes) fail("the name is over ", kMaxNameBytes, " bytes long");
  const auto dimensions = cursor.number<uint32_t>();
  if (dimensions < 1 || dimensions > kMaxDimensions) {
    fail("expected 1 to ", kMaxDimensions, " dimensions, found ", dimensions);
  }
  std::vector<int64_t> shape;
  uint64_t weights = 1;
  for (uint32_t i = 0; i < dimensions; ++i) {
    const auto length = cursor.number<uint64_t>();
    if (length < 1 || length > kMaxDimension) {
      fail("expected a dimension from 1 to ", kMaxDimension, ", found ", length);
    }
    if (weights > kMaxTensorWeights / length) fail("has over ", kMaxTensorWeights, " weights");
    weights *= length;
    shape.push_back(static_cast<int64_t>(length));
  }
  const TypeInfo& type = type_info(tensor_type_from_id(cursor.number<uint32_t>()));
  if (shape[0] % type.block_weights != 0) {
    fail("expected ", type.name, " rows to be a multiple of ", type.block_weights, " long, found ",
         shape[0]);
  }
  // Read first: if it throws inside the braces below, g++ 12 destroys `shape` twice.
  const auto offset = cursor.number<uint64_t>();
  const uint64_t size = row_bytes(type.type, static_cast<int64_t>(weights));
  return {{name, type.type, std::move(shape), {}}, offset, size};
}

uint64_t read_alignment(const Metadata& metadata) {
  const int64_t alignment = metadata.integer("general.alignment", kDefaultAlignment);
  if (alignment < 1 || alignment > kMaxAlignment || (alignment & (alignment - 1)) != 0) {
    fail("key 'general.alignment': expected a power of two up to ", kMaxAlignment, ", found ",
         alignment);
  }
  return alignment;
}

}  // namespace

File::File(const std::filesystem::path& path)
    : name_(path.string()), mapping_(std::make_unique<MappedFile>(path)) {
  with_context(name_, [&] { parse(mapping_->bytes()); });
}

File::File(Bytes bytes, std::string name) : name_(std::move(name)) {
  with_context(name_, [&] { parse(bytes); });
}

void File::parse(Bytes bytes) {
  require_magic(bytes);
  Cursor cursor(bytes);
  cursor.take(4);
  require_version(cursor.number<uint32_t>());
  const uint64_t tensor_count = read_count(cursor, kMaxTensors, "tensors");
  const uint64_t key_count = read_count(cursor, kMaxKeys, "keys");
  metadata_ = Metadata(cursor, key_count);

  std::vector<Entry> entries;
  for (uint64_t i = 0; i < tensor_count; ++i) {
    const std::string_view name = cursor.text();
    with_context("tensor " + quote(name), [&] { entries.push_back(read_entry(cursor, name)); });
  }
  std::stable_sort(entries.begin(), entries.end(),
                   [](const Entry& a, const Entry& b) { return a.offset < b.offset; });

  const uint64_t alignment = read_alignment(metadata_);
  const uint64_t data_start = (cursor.offset() + alignment - 1) / alignment * alignment;
  const Bytes data = bytes.subspan(std::min<uint64_t>(data_start, bytes.size()));
  uint64_t previous_end = 0;
  for (Entry& entry : entries) {
    with_context("tensor " + quote(entry.tensor.name), [&] {
      if (entry.offset % alignment != 0) {
        fail("expected an offset that is a multiple of ", alignment, ", found ", entry.offset);
      }
      if (entry.offset < previous_end) fail("overlaps the tensor before it");
      const uint64_t available = data.size() - std::min<uint64_t>(entry.offset, data.size());
      if (entry.size > available) {
        fail("the file is truncated: expected ", entry.size, " bytes of data, found ", available);
      }
      previous_end = entry.offset + entry.size;
      entry.tensor.data = data.subspan(entry.offset, entry.size);
      if (!tensors_.emplace(entry.tensor.name, entry.tensor).second) fail("appears twice");
    });
  }
}

}  // namespace isobit::gguf
