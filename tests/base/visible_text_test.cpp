#include "base/visible_text.h"

#include <algorithm>
#include <random>

#include "base/fail.h"
#include "support/testing.h"

namespace isobit {
namespace {

TEST(VisibleText, ShowsControlsAndLeavesText) {
  const std::string text = "\t\xC3\xA9\xE2\x80\x9B\xF0\x9F\x98\x80\r\n";
  EXPECT_EQ(with_visible_controls(text), text);
  EXPECT_EQ(with_visible_controls("\x1B\r\x7F\xC2\x9B"), "␛␍␡\\u009b");
  // A lone byte, an overlong form and a surrogate.
  EXPECT_EQ(with_visible_controls("\x9B\xE0\x82\x9B\xED\xA0\x80"),
            "\\x9b\\xe0\\x82\\x9b\\xed\\xa0\\x80");
  EXPECT_EQ(as_visible_line("\r\n\xE2\x80\xA8"), "␍␊\\u2028");
  EXPECT_EQ(quote(std::string(119, 'a') + "\xC2\x9Bz"),
            "'" + std::string(119, 'a') + "\\u009b...'");
}

TEST(VisibleText, IsHarmlessHoweverItIsSplit) {
  constexpr std::string_view kBytes = "a\r\n\x1B\x80\x82\x9B\x9F\xA0\xC2\xE0\xE2\xF0\xFF";
  for (int seed = 0; seed < 1000; ++seed) {
    std::mt19937 random(seed);
    std::string text;
    std::string pieces;
    VisibleStream stream;
    while (text.size() < 20) {
      std::string piece(random() % 4, ' ');
      std::ranges::generate(piece, [&] { return kBytes[random() % kBytes.size()]; });
      text += piece;
      pieces += stream.add(piece);
    }
    const std::string shown = with_visible_controls(text);
    ASSERT_EQ(pieces + stream.finish(), shown) << seed;
    ASSERT_EQ(with_visible_controls(shown), shown) << seed;
    ASSERT_EQ(shown.find("\xC2\x9B"), std::string::npos) << seed;
    ASSERT_EQ(as_visible_line(text).find_first_of("\r\n\x1B\xFF"), std::string::npos) << seed;
  }
}

}  // namespace
}  // namespace isobit
