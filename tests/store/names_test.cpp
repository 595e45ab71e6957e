#include "store/names.h"

#include "store/gguf_choice.h"
#include "support/testing.h"

namespace isobit::store {
namespace {

TEST(HubName, IsOwnerRepoAndQuant) {
  const HubName name = parse_hub_name("Own-er/Re_po-3.2:q4_k_m").value_or(HubName{});
  EXPECT_EQ(name.repository(), "Own-er/Re_po-3.2");
  EXPECT_EQ(name.quant, "Q4_K_M");
  for (const char* text : {"", "repo", "a/b/c", "/b", "a/", "../b", "a/..", "./b", "~/b",
                           "a/b:", "a/b:../c", "a/b?x", "a/b c", "a/b\n", "https://a/b"}) {
    EXPECT_FALSE(parse_hub_name(text)) << text;
  }
}

TEST(SafePath, StaysInsideItsFolder) {
  for (const char* path : {"a", "a/b c.gguf", ".gitattributes", "a..b"}) {
    EXPECT_TRUE(is_safe_path(path)) << path;
  }
  for (const char* path : {"", "/a", "..", "../a", "a/../../b", "a/./b", "a\\b", "a\x1b[2J"}) {
    EXPECT_FALSE(is_safe_path(path)) << path;
  }
}

TEST(GgufChoice, MatchesWholeWords) {
  std::vector<FileStamp> files;
  for (const char* name :
       {"m.Q4_K_M.gguf", "m-q4_0.gguf", "m-Q4_0_4_4.gguf", "m-BF16.gguf", "m_f16.gguf",
        "mmproj-F16.gguf", "m-Q5_0.gguf.md", "big/m-Q6_K-00001-of-00002.gguf",
        "m-Q2_K-00001-of-00002.gguf", "m-Q2_K.gguf", "a-Q8_0.gguf", "b-Q8_0.gguf"}) {
    files.push_back({name, 1, ""});
  }
  const auto chosen = [&](const char* quant) {
    return choose_gguf(files, quant).value_or(FileStamp{}).name;
  };
  EXPECT_EQ(chosen("Q4_K_M"), "m.Q4_K_M.gguf");
  EXPECT_EQ(chosen("Q4_0"), "m-q4_0.gguf");
  EXPECT_EQ(chosen("F16"), "m_f16.gguf");
  EXPECT_EQ(chosen("Q2_K"), "m-Q2_K.gguf");
  EXPECT_EQ(chosen("B-Q8_0.GGUF"), "b-Q8_0.gguf");
  EXPECT_EQ(chosen("Q4_K"), "");
  EXPECT_EQ(chosen("Q5_0"), "");
  EXPECT_FAILS(chosen("Q8_0"), "a-Q8_0.gguf, b-Q8_0.gguf");
  EXPECT_FAILS(chosen("Q6_K"), "split GGUF");
}

}  // namespace
}  // namespace isobit::store
