#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "cli/conversation.h"

namespace isobit::cli {

// Loads and saves one chat, and knows which files are that chat's own.
class ChatFiles {
 public:
  Chat load(const std::filesystem::path& path);
  // Without `force` it replaces only a file that the chat was loaded from or saved to, and that has
  // not changed since.
  void save(const Chat& chat, const std::filesystem::path& path, bool force);

 private:
  void require_own(const std::filesystem::path& path) const;

  std::map<std::filesystem::path, std::string> hashes_;
};

}  // namespace isobit::cli
