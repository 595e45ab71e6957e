#include "fixture.h"

// Bad input may throw an Error, and nothing else. Zero bytes part the grammar from its markers.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace isobit;
  std::vector<std::string> parts(1);
  for (const uint8_t byte : std::span(data, size)) {
    if (byte == 0) {
      parts.emplace_back();
    } else {
      parts.back() += static_cast<char>(byte);
    }
  }
  parts.resize(std::max<size_t>(parts.size(), 3));
  if (parts[0].empty()) return 0;
  // So that the fuzzer need not find the first words.
  if (parts[0].find("::=") == std::string::npos) parts[0].insert(0, "root ::= ");
  try {
    test::Reply reply({parts[0], parts[1], parts[2], {parts.begin() + 3, parts.end()}},
                      size % 2 == 0);
    std::mt19937 random(size);
    for (int count = 0; count < 32; ++count) {
      const std::vector<Token> allowed = reply.allowed();
      if (allowed.empty()) break;
      reply.take(allowed[random() % allowed.size()]);
    }
  } catch (const Error& error) {
    // The mask let through a token that the matcher refuses.
    if (std::string_view(error.what()).starts_with("the grammar does not allow")) throw;
  }
  return 0;
}
