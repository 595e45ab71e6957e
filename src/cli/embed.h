#pragma once

#include <vector>

#include "cli/commands.h"
#include "isobit/embedding.h"

namespace isobit::cli {

struct EmbedArguments {
  ModelArguments model;
  std::vector<std::string> texts;
  std::optional<std::string> file;
  bool truncate = false;
  int parallel = 16;
  EmbeddingOptions options;  // of embed
  std::string query;         // this and `top` are of rerank
  int top = 0;
};

Pooling parse_pooling(std::string_view name);

void embed_command(const EmbedArguments& arguments);
void rerank_command(const EmbedArguments& arguments);

}  // namespace isobit::cli
