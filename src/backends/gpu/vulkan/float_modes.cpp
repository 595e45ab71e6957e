#include "backends/gpu/vulkan/float_modes.h"

#include <set>

namespace isobit::gpu::vulkan {
namespace {

// SPIR-V's numbers. An instruction's first word has its length above its opcode.
constexpr size_t kHeaderWords = 5;
constexpr uint32_t kOpExtInst = 12;
constexpr uint32_t kOpEntryPoint = 15;
constexpr uint32_t kOpExecutionMode = 16;
constexpr uint32_t kOpCapability = 17;
constexpr uint32_t kOpDecorate = 71;
constexpr uint32_t kNoContraction = 42;
constexpr uint32_t kFma = 50;
struct Mode {
  bool FloatModes::*is_offered;
  uint32_t number;
  uint32_t capability;
};
constexpr Mode kModes[] = {{&FloatModes::keeps_subnormals, 4459, 4464},
                           {&FloatModes::keeps_signed_zeros, 4461, 4466},
                           {&FloatModes::rounds_to_even, 4462, 4467}};

// The first from `at` on, or the end.
size_t find_instruction(std::span<const uint32_t> words, uint32_t opcode,
                        size_t at = kHeaderWords) {
  while (at < words.size() && (words[at] & 0xffff) != opcode) at += words[at] >> 16;
  return at;
}

// Without this Mesa may split an fma or fold it, and glslang never writes it.
void keep_fmas_whole(std::vector<uint32_t>& words) {
  std::vector<uint32_t> decorations;
  for (size_t at = find_instruction(words, kOpExtInst); at < words.size();
       at = find_instruction(words, kOpExtInst, at + (words[at] >> 16))) {
    if (words[at + 4] == kFma)
      decorations.insert(decorations.end(), {3 << 16 | kOpDecorate, words[at + 2], kNoContraction});
  }
  words.insert(words.begin() + find_instruction(words, kOpDecorate), decorations.begin(),
               decorations.end());
}

}  // namespace

std::vector<uint32_t> with_float_modes(std::span<const uint32_t> shader,
                                       std::span<const FloatModes> modes) {
  size_t at = find_instruction(shader, kOpEntryPoint);
  const uint32_t entry_point = shader[at + 2];
  at += shader[at] >> 16;

  std::vector<uint32_t> words(shader.begin(), shader.begin() + at);
  std::set<uint32_t> capabilities;
  for (const FloatModes& width : modes) {
    for (const Mode& mode : kModes) {
      if (!(width.*mode.is_offered)) continue;
      words.insert(words.end(), {4 << 16 | kOpExecutionMode, entry_point, mode.number, width.bits});
      capabilities.insert(mode.capability);
    }
  }
  for (const uint32_t capability : capabilities)
    words.insert(words.begin() + kHeaderWords, {2 << 16 | kOpCapability, capability});
  words.insert(words.end(), shader.begin() + at, shader.end());
  keep_fmas_whole(words);
  return words;
}

}  // namespace isobit::gpu::vulkan
