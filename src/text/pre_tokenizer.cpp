#include "text/pre_tokenizer.h"

#include <algorithm>

#include "base/fail.h"

namespace isobit {
namespace {

// The converter compares these with a tokenizer.json's, so they are spelled as published.
constexpr const char* kGpt2 =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
constexpr const char* kLlama3 =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr const char* kQwen2 = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
                               R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr const char* kQwen35 =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N})"
    R"(| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr const char* kGpt4o =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr const char* kTekken =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

struct Known {
  std::vector<std::string_view> names;  // the converter writes the first
  PreTokenizerSteps steps;
  bool adds_bos = false;
};

const std::vector<Known>& known_pre_tokenizers() {
  static const std::vector<Known> known = {
      {{"gpt-2", "phi-2"}, {.byte_level_regex = true}},
      {{"olmo", "mpt"}, {.nfc = true, .byte_level_regex = true}},
      {{"smollm", "starcoder", "refact"}, {.single_digits = true, .byte_level_regex = true}},
      {{"llama-bpe", "llama3", "llama-v3", "pixtral"},
       {.splits = {kLlama3}, .ignore_merges = true},
       true},
      {{"dbrx", "smaug-bpe"}, {.splits = {kLlama3}}},
      {{"qwen2", "deepseek-r1-qwen"}, {.nfc = true, .splits = {kQwen2}}},
      {{"stablelm2"}, {.splits = {kQwen2}}},
      {{"qwen35"}, {.nfc = true, .splits = {kQwen35}}},
      {{"gpt-4o"}, {.splits = {kGpt4o}}},
      {{"llama4"}, {.splits = {kGpt4o}, .ignore_merges = true}},
      {{"tekken"}, {.splits = {kTekken}, .ignore_merges = true}, true},
  };
  return known;
}

const Known& known_as(std::string_view name) {
  std::vector<std::string_view> names;
  for (const Known& known : known_pre_tokenizers()) {
    if (std::count(known.names.begin(), known.names.end(), name) > 0) return known;
    names.insert(names.end(), known.names.begin(), known.names.end());
  }
  fail("unknown pre-tokenizer ", quote(name), "; expected one of ", join(names));
}

}  // namespace

std::optional<std::string_view> find_pre_tokenizer(const PreTokenizerSteps& steps) {
  for (const Known& known : known_pre_tokenizers()) {
    if (known.steps == steps) return known.names.front();
  }
  return std::nullopt;
}

PreTokenizer::PreTokenizer(std::string_view name) {
  const Known& known = known_as(name);
  steps_ = known.steps;
  adds_bos_ = known.adds_bos;
  if (steps_.single_digits) patterns_.emplace_back(R"(\p{N})");
  for (const std::string& pattern : steps_.splits) patterns_.emplace_back(pattern);
  if (steps_.byte_level_regex) patterns_.emplace_back(kGpt2);
}

void PreTokenizer::split(std::string_view text, const std::function<void(std::string_view)>& take,
                         size_t first_pattern) const {
  if (first_pattern + 1 == patterns_.size()) return patterns_[first_pattern].split(text, take);
  patterns_[first_pattern].split(
      text, [&](std::string_view part) { split(part, take, first_pattern + 1); });
}

}  // namespace isobit
