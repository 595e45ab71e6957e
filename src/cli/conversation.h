#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "cli/settings.h"
#include "io/json_fwd.h"

namespace isobit::cli {

struct Message {
  std::string role;
  std::string content;
  std::string reasoning;
};

struct Conversation {
  std::optional<std::string> system;
  std::vector<Message> messages;
};

// As in an OpenAI request, the system message first.
Json messages_json(const Conversation& conversation);

// All that /save keeps.
struct Chat {
  Conversation conversation;
  Settings settings;
};

Json chat_json(const Chat& chat);
// Throws, naming the field, unless `document` is a saved chat of a version that we know.
Chat parse_chat(const Json& document);

// The file appears whole or not at all. Throws rather than replace anything but a saved chat.
void save_chat(const Chat& chat, const std::filesystem::path& path);
Chat load_chat(const std::filesystem::path& path);

}  // namespace isobit::cli
