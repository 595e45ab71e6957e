#include <random>

#include "app/model_file.h"
#include "backends/placement/first_difference.h"
#include "backends/providers/registry.h"
#include "base/fail.h"
#include "cli/command_list.h"
#include "cli/shared_options.h"
#include "cli/terminal/terminal.h"
#include "cli/token_file.h"
#include "families/model.h"
#include "weights/weight_types.h"

namespace isobit::cli {
namespace {

struct LocateArguments {
  std::string model;
  std::string backends[2];
  std::optional<std::string> token_file;
  int chunk = 64;
  FunctionOptions function;
};

std::unique_ptr<Backend> backend_named(const std::string& name) {
  const size_t colon = name.find(':');
  return make_backend({.backend = name.substr(0, colon),
                       .device = colon == std::string::npos ? "" : name.substr(colon + 1)});
}

std::vector<Token> choose_tokens(const LocateArguments& arguments, const Model& model) {
  const int vocabulary = model.vocabulary;
  if (!arguments.token_file) {
    constexpr int kPastOneTile = 150;
    std::vector<Token> tokens(std::min(kPastOneTile, model.most_context));
    std::mt19937 random;
    for (Token& token : tokens) token = static_cast<Token>(random() % vocabulary);
    return tokens;
  }
  std::vector<Token> tokens = read_token_file(*arguments.token_file);
  for (const Token token : tokens) require_within("token id", token, 0, vocabulary - 1);
  require_within("the number of tokens", std::ssize(tokens), 0, model.most_context);
  return tokens;
}

// Returns whether the backends agree.
bool locate_command(const LocateArguments& arguments) {
  const auto first = backend_named(arguments.backends[0]);
  const auto second = backend_named(arguments.backends[1]);
  const app::ModelFile file(arguments.model, app::ModelFile::Parts::file_only);
  Model model = load_model(*file.file());
  choose_weight_types(model.graph, arguments.function, model.vocabulary);
  const std::vector<Token> tokens = choose_tokens(arguments, model);

  std::vector<int> step_sizes;
  for (int left = static_cast<int>(tokens.size()) - 1; left > 0; left -= arguments.chunk) {
    step_sizes.push_back(std::min(left, arguments.chunk));
  }
  step_sizes.push_back(1);
  if (!model.graph.causal) step_sizes = {static_cast<int>(tokens.size())};
  const auto difference =
      find_first_difference(model.graph, arguments.function, *first, *second, tokens, step_sizes,
                            std::ssize(tokens) > model.long_rope_from);
  const std::string both = concat(first->name(), " (", first->device(), ") and ", second->name(),
                                  " (", second->device(), ")");
  print(difference ? concat(both, " first differ at ", describe(*difference), '\n')
                   : concat(both, " agree on all ", model.graph.nodes.size(), " nodes at ",
                            tokens.size(), " positions\n"));
  return !difference;
}

}  // namespace

void add_locate(const Command& app) {
  const Command locate = app.subcommand("locate", "Name the first op at which two backends differ");
  LocateArguments& arguments = locate.runs(locate_command);
  add_model(locate, arguments.model);
  for (const int side : {0, 1}) {
    locate.argument(side == 0 ? "FIRST" : "SECOND",
                    "BACKEND or BACKEND:DEVICE, such as cuda:1 or cpu:avx2",
                    into(arguments.backends[side]));
  }
  locate.option("--tokens", "FILE", "A JSON array of ids to run [150 random ones]",
                into(arguments.token_file));
  locate.count("--chunk", "Tokens in one step; the last one always runs alone", arguments.chunk, 1);
  locate.group(kFunctionHeading);
  add_options(locate, app::function_options(arguments.function));
}

}  // namespace isobit::cli
