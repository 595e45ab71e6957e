#include "cli/conversation.h"

#include <bit>
#include <cmath>
#include <random>

#include "io/json.h"
#include "support/testing.h"

namespace isobit::cli {
namespace {

TEST(SavedChat, KeepsEverySettingToTheBit) {
  std::mt19937_64 random(1);
  const auto any_float = [&] {
    const auto value = std::bit_cast<float>(static_cast<uint32_t>(random()));
    return std::isfinite(value) ? value : 0.1f;
  };
  for (int round = 0; round < 300; ++round) {
    Chat chat{{"system", {{"user", "é\n\""}, {"assistant", ""}}}};
    chat.settings.seed = random();
    chat.settings.reply = {.sampling = {.logit_bias = {{3, any_float()}, {9, -INFINITY}},
                                        .top_k = static_cast<int>(random()),
                                        .temperature = any_float()},
                           .stops = {"12", "a b"},
                           .ignore_eos = round % 2 == 0};
    const Chat loaded = parse_chat(parse_json(chat_json(chat).dump(), "the chat"));
    const ReplyOptions& expected = chat.settings.reply;
    const ReplyOptions& actual = loaded.settings.reply;
    EXPECT_EQ(loaded.settings.seed, chat.settings.seed);
    EXPECT_EQ(actual.sampling.logit_bias, expected.sampling.logit_bias);
    EXPECT_EQ(actual.sampling.top_k, expected.sampling.top_k);
    EXPECT_EQ(actual.sampling.temperature, expected.sampling.temperature);
    EXPECT_EQ(actual.stops, expected.stops);
    EXPECT_EQ(actual.ignore_eos, expected.ignore_eos);
    EXPECT_EQ(messages_json(loaded.conversation).dump(), messages_json(chat.conversation).dump());
  }
}

TEST(SavedChat, ErrorsNameTheField) {
  const std::pair<const char*, const char*> cases[] = {
      {R"({"isobit_chat_version": null})", "not a saved chat"},
      {R"({"isobit_chat_version": 2})", "version 1, found '2'"},
      {R"({"messages": null})", "messages: expected an array"},
      {R"({"messages": [7]})", "messages[0]: expected an object"},
      {R"({"messages": [{"role": "user", "content": 7}]})", "\"content\""},
      {R"({"messages": [{"role": "cat", "content": ""}]})", "found 'cat'"},
      {R"({"settings": []})", "settings: expected an object"},
      {R"({"settings": {"colour": 1}})", "unknown setting 'colour'"},
      {R"({"settings": {"top-k": 0.5}})", "top-k: expected a whole number"},
      {R"({"settings": {"temp": [1]}})", "temp: expected a number"},
      {R"({"settings": {"stop": [{}]}})", "stop: expected a string"},
  };
  for (const auto& entry : cases) {
    Json document = chat_json({});
    document.merge_patch(parse_json(entry.first, "the patch"));
    EXPECT_FAILS(parse_chat(document), entry.second);
  }
  EXPECT_FAILS(parse_chat(Json::array()), "not a saved chat");
}

}  // namespace
}  // namespace isobit::cli
