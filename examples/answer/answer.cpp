#include <isobit/text_model.h>

#include <iostream>

int main(int count, char** arguments) try {
  if (count != 3) throw isobit::Error("usage: answer MODEL PROMPT");
  const isobit::TextModel model(arguments[1]);
  isobit::TextOptions options;
  options.sampling.seed = 1;
  options.max_tokens = 32;
  const auto reply = model.chat({{"user", arguments[2]}}, options);
  std::cout << reply.text << '\n' << reply.digest << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
