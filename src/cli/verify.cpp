#include <algorithm>

#include "backends/registry.h"
#include "base/log.h"
#include "cli/command_list.h"
#include "cli/model.h"
#include "cli/shared_options.h"
#include "cli/terminal.h"
#include "fidelity/json_output.h"
#include "fidelity/receipt.h"
#include "fidelity/replay.h"
#include "fidelity/weights_hash.h"
#include "io/text_file.h"
#include "store/resolve.h"

namespace isobit::cli {
namespace {

struct VerifyArguments {
  std::string receipt;
  std::optional<std::string> model;
  EngineOptions engine;
  bool json = false;
};

std::string hash_of(const std::filesystem::path& gguf) {
  return WeightsHash(gguf, weights_hash_folder()).get();
}

// The model that a response names is tried first. Hashing takes time, so then the smallest are.
std::string find_by_weights(const std::string& weights, const std::string& named) {
  std::vector<store::StoredModel> models = store::list_models();
  for (const auto& model : store::list_converted_folders(store::Damaged::skip))
    models.push_back(model);
  std::ranges::stable_sort(models, {}, &store::StoredModel::size);
  if (!named.empty()) {
    if (const auto model = store::find_model(named)) models.insert(models.begin(), *model);
  }
  for (const store::StoredModel& model : models) {
    try {
      if (hash_of(model.gguf()) != weights) continue;
      log_line("the receipt's weights are those of ", model.name);
      return model.gguf();
    } catch (const Error&) {
      // A file that cannot be read made no receipt.
    }
  }
  fail("no model in the store has the weights ", quote(weights), "; name its file with --model");
}

std::string choose_model(const VerifyArguments& arguments, const Claims& claims) {
  if (!arguments.model) return find_by_weights(claims.receipts.front().weights, claims.model);
  const std::string& name = *arguments.model;
  if (std::error_code ignored; std::filesystem::exists(name, ignored) || store::find_model(name)) {
    return name;
  }
  fail(name, " is neither a file nor in the store, and verify downloads nothing; see isobit pull");
}

EngineOptions engine_options(const VerifyArguments& arguments, const Claims& claims) {
  EngineOptions options = arguments.engine;
  const Claim& first = claims.receipts.front();
  const auto given = function_settings(options.function);
  const auto defaults = function_settings({});
  const auto stated = function_settings(first.function);
  for (size_t i = 0; i < given.size(); ++i) {
    if (given[i] == defaults[i] || given[i] == stated[i]) continue;
    fail("the receipt sets --", stated[i].first, ' ', stated[i].second, ", not ", given[i].second);
  }
  options.function = first.function;
  size_t longest = 0;
  for (const Claim& claim : claims.receipts) {
    if (claim.weights != first.weights || function_settings(claim.function) != stated) {
      fail(arguments.receipt, " holds receipts with different fingerprints; verify them apart");
    }
    longest = std::max(longest, claim.request.prompt.size() + claim.result.tokens.size());
  }
  if (options.schedule.context == 0) options.schedule.context = static_cast<int>(longest);
  return options;
}

void print_verdict(const Claim& claim, const Verdict& verdict, std::string_view prefix) {
  std::string text;
  for (const std::string& difference : verdict.differences) {
    text += concat(prefix, "FAILED: ", difference, '\n');
  }
  if (verdict.verified()) {
    text = concat(prefix, "verified: ", claim.result.tokens.size(), " tokens after a prompt of ",
                  claim.request.prompt.size(), ", receipt_hash ", claim.receipt_hash, '\n');
    for (const std::string& note : verdict.notes) text += concat(prefix, "note: ", note, '\n');
  }
  print(text);
}

bool verify_command(const VerifyArguments& arguments) {
  const Claims claims = read_receipts(read_text_file(arguments.receipt), arguments.receipt);
  const std::vector<Claim>& receipts = claims.receipts;
  const EngineOptions options = engine_options(arguments, claims);
  const ModelFile model(choose_model(arguments, claims));
  const std::string weights = hash_of(model.file()->name());
  std::optional<LoadedEngine> loaded;
  if (weights == receipts.front().weights) {
    model.require_generation();
    // Before the load, which on such a backend can take minutes. `auto` picks only exact ones.
    const std::string& backend = options.schedule.backend;
    if (backend != "auto" && !make_backend(options.schedule)->exact()) {
      fail("the ", backend, " backend is not exact; choose another with --backend");
    }
    loaded.emplace(model, options);
  }

  std::vector<Verdict> verdicts;
  for (const Claim& claim : receipts) {
    Verdict& verdict = verdicts.emplace_back();
    check_hashes(claim, verdict);
    if (loaded) {
      Engine& engine = loaded->engine();
      with_context(arguments.receipt, [&] { replay(claim, engine, model.tokenizer(), verdict); });
    } else {
      verdict.differences.push_back(
          concat("the model differs: the receipt's fingerprint has the weights ",
                 quote(claim.weights), ", and ", model.name(), " has ", quote(weights)));
    }
    if (arguments.json) continue;
    print_verdict(claim, verdict,
                  receipts.size() > 1 ? concat("receipt ", verdicts.size() - 1, ": ") : "");
  }
  if (arguments.json) print(to_json_line(verdicts));
  return std::ranges::all_of(verdicts, &Verdict::verified);
}

}  // namespace

void add_verify(const Command& app) {
  const Command command =
      app.subcommand("verify", "Recompute a receipt, and name the first difference");
  VerifyArguments& arguments = command.runs(verify_command);
  command.argument("RECEIPT", "From `run --json`, or a server's response; -: standard input",
                   into(arguments.receipt));
  command.option("--model", "MODEL",
                 "A file, folder or stored name [the stored one with its weights]",
                 into(arguments.model));
  command.flag("--json", "Print the verdict as JSON", arguments.json);
  add_engine_options(command, arguments.engine);
}

}  // namespace isobit::cli
