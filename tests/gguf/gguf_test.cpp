#include <cstring>

#include "gguf/file.h"
#include "gguf/writer.h"
#include "support/testing.h"

namespace isobit::test {
namespace {

std::vector<uint8_t> small_file() {
  gguf::Writer writer;
  writer.set_u32("count", 7);
  writer.set_f32("ratio", 0.5f);
  writer.set_flag("flag", true);
  writer.set_text("name", "tiny");
  writer.set_i32s("ids", {-1, 2});
  writer.set_f32s("scores", {1.5f});
  writer.set_texts("words", {"a", "", "bc"});
  for (const char* name : {"first", "other"}) {
    writer.add_tensor(name, TensorType::q8_0, {32, 16},
                      [](const auto& sink) { sink(std::vector<uint8_t>(34 * 16, 9)); });
  }
  return writer.to_bytes();
}

// Overwrites what lies `skip` bytes after the first `marker`, and reads the file.
template <class Number>
void read_patched(std::string_view marker, size_t skip, Number value) {
  std::vector<uint8_t> bytes = small_file();
  const size_t at = std::string(bytes.begin(), bytes.end()).find(marker) + marker.size() + skip;
  std::memcpy(&bytes[at], &value, sizeof value);
  const gguf::File file(bytes, "patched");
  file.tensors().at("other").require_supported();
}

TEST(Gguf, ReadsWhatWasWritten) {
  const std::vector<uint8_t> bytes = small_file();
  const gguf::File file(bytes, "small");
  const gguf::Metadata& metadata = file.metadata();
  EXPECT_EQ(metadata.integer("count"), 7);
  EXPECT_EQ(metadata.integer("absent", 3), 3);
  EXPECT_EQ(metadata.real("ratio"), 0.5);
  EXPECT_TRUE(metadata.flag("flag"));
  EXPECT_EQ(metadata.text("name"), "tiny");
  EXPECT_EQ(metadata.integers("ids"), (std::vector<int64_t>{-1, 2}));
  EXPECT_EQ(metadata.reals("scores"), std::vector{1.5f});
  EXPECT_EQ(metadata.texts("words"), (std::vector<std::string_view>{"a", "", "bc"}));
  EXPECT_EQ(file.tensors().at("other").shape, (std::vector<int64_t>{32, 16}));
  EXPECT_EQ(file.tensors().at("other").data.data(), &bytes[bytes.size() - 34 * 16]);

  EXPECT_FAILS(metadata.text("absent"), "key 'absent' is missing");
  EXPECT_FAILS(metadata.integer("ids", 0), "key 'ids': expected integer, found integer array");
  EXPECT_NO_THROW(read_patched("GGUF", 0, uint32_t{2}));
}

TEST(Gguf, NamesWhatIsWrong) {
  EXPECT_FAILS(read_patched("GGUF", 0, uint32_t{1}),
               "patched: expected GGUF version 2 or 3, found 1");
  EXPECT_FAILS(read_patched("GGUF", 0, uint32_t{3} << 24), "big-endian");
  EXPECT_FAILS(read_patched("GGUF", 4, uint64_t{1} << 40), "at most 65536 tensors");
  EXPECT_FAILS(read_patched("count", 0, uint32_t{99}), "key 'count': expected a value type");
  EXPECT_FAILS(read_patched("words", 8, uint64_t{1} << 60), "key 'words': expected at most");
  EXPECT_FAILS(read_patched("name", 4, ~uint64_t{0}), "key 'name': the file is truncated");
  EXPECT_FAILS(read_patched("first", 0, uint32_t{9}), "tensor 'first': expected 1 to 4 dimensions");
  EXPECT_FAILS(read_patched("first", 4, uint64_t{33}), "a multiple of 32 long, found 33");
  EXPECT_FAILS(read_patched("other", 20, uint32_t{40}), "tensor 'other': the format NVFP4");
  EXPECT_NO_THROW(read_patched("first", 20, uint32_t{40}));
  EXPECT_FAILS(read_patched("other", 24, uint64_t{32}), "tensor 'other': overlaps");
  EXPECT_FAILS(read_patched("other", 24, uint64_t{545}), "a multiple of 32, found 545");
  EXPECT_FAILS(read_patched("other", 24, ~uint64_t{31}), "expected 544 bytes of data, found 0");
}

TEST(Gguf, RecognisesFilesThatAreSomethingElse) {
  const TempDir folder;
  const auto read = [&](std::string_view content) { gguf::File{folder.write("m.gguf", content)}; };
  EXPECT_FAILS(read(""), "m.gguf: not a GGUF file: it is empty");
  EXPECT_FAILS(read("version https://git-lfs.github.com/spec/v1\n"), "Git LFS pointer");
  EXPECT_FAILS(read("\n<!DOCTYPE html>"), "HTML page");
  EXPECT_FAILS(read("PK\3\4"), "found 'PK\\x03\\x04'");
}

TEST(Gguf, EveryTruncationIsRefused) {
  const std::vector<uint8_t> bytes = small_file();
  for (size_t size = 4; size < bytes.size(); ++size) {
    EXPECT_FAILS(gguf::File(Bytes(bytes).first(size), "cut"), "truncated") << size;
  }
}

TEST(Gguf, TheWriterChecksTensorSizes) {
  gguf::Writer writer;
  EXPECT_FAILS(writer.add_tensor("t", TensorType::q4_k, {32}, {}), "multiple of 256");
  writer.add_tensor("t", TensorType::f32, {2}, [](const auto&) {});
  EXPECT_FAILS(writer.to_bytes(), "expected 8 bytes, got 0");
}

}  // namespace
}  // namespace isobit::test
