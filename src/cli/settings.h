#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "generation/text_generation.h"

namespace isobit::cli {

// How replies are drawn.
struct Settings {
  ReplyOptions reply;
  std::optional<uint64_t> seed;

  // With no seed set, each call picks a random one, unless at temperature 0 nothing would read it.
  ReplyOptions for_next_reply() const;
};

// One setting in text form, the same for its flag, for /set and /status, and in a saved chat.
struct Parameter {
  enum class Kind { number, flag, list };

  std::string_view name;
  Kind kind;
  std::string_view placeholder;
  std::string_view help;
  // Sets the value, or adds one to a list. Throws if `text` is not of the right form.
  void (*set)(Settings& settings, std::string_view text);
  // Texts that `set` turns back into the value: at most one, unless it is a list.
  std::vector<std::string> (*get)(const Settings& settings);
};

std::span<const Parameter> parameters();

// Takes '_' for '-', and Ollama's names. Null if there is no such parameter.
const Parameter* lookup_parameter(std::string name);
// As lookup_parameter, but throws, listing the names.
const Parameter& find_parameter(const std::string& name);

// `settings` with one parameter back at its default.
Settings without(const Settings& settings, const Parameter& parameter);

}  // namespace isobit::cli
