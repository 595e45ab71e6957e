#include "io/json.h"
#include "io/sha256.h"
#include "io/text_file.h"
#include "support/testing.h"

namespace isobit::test {
namespace {

using namespace std::string_view_literals;

TEST(TextFile, DropsAByteOrderMarkAndRefusesOtherEncodings) {
  const TempDir folder;
  EXPECT_EQ(read_text_file(folder.write("f", "\xEF\xBB\xBFh\xC3\xA9\r\n")), "h\xC3\xA9\r\n");
  EXPECT_FAILS(read_text_file(folder.write("f", "caf\xE9!")), "not UTF-8 (bad byte at offset 3)");
  EXPECT_FAILS(read_text_file(folder.write("f", "h\0i\0"sv)), "NUL byte at offset 1");
  EXPECT_FAILS(read_text_file(folder.write("f", "a\r\n\ncaf\xE9")), "offset 7, on line 3");
  EXPECT_FAILS(read_text_file(folder.path()), "Is a directory");
}

TEST(Json, LimitsDepthButNotBracketsInStrings) {
  const auto nested = [](int depth) { return std::string(depth, '[') + std::string(depth, ']'); };
  EXPECT_TRUE(parse_json(nested(kMaxJsonDepth), "it").is_array());
  EXPECT_FAILS(parse_json(nested(kMaxJsonDepth + 1), "it"), "it nests deeper");
  EXPECT_TRUE(parse_json("\"\\\"" + nested(500) + "\"", "it").is_string());
  EXPECT_FAILS(parse_json("{\n  nope}", "it"), "it is not valid JSON: parse error at line 2");
}

TEST(Sha256, MatchesTheStandardsExample) {
  EXPECT_EQ(Sha256().add("a").add("bc").finish(),
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

}  // namespace
}  // namespace isobit::test
