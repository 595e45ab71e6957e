#include <algorithm>

#include "api/check/response_check.h"
#include "app/jobs.h"
#include "backends/providers/registry.h"
#include "base/log.h"
#include "base/visible_text.h"
#include "cli/command_list.h"
#include "cli/loaded_engine.h"
#include "cli/shared_options.h"
#include "cli/terminal/terminal.h"
#include "eval/json_output.h"
#include "io/text_file.h"
#include "receipts/receipt.h"
#include "receipts/replay.h"
#include "receipts/weights_hash.h"
#include "store/resolve.h"

namespace isobit::cli {
namespace {

struct VerifyArguments {
  std::string receipt;
  std::optional<std::string> model;
  app::ModelOptions options;
  bool forced = false;
  bool json = false;
};

// Files with the same weights may differ in these.
bool has_text_of(const gguf::File& file, const Claim& claim) {
  Verdict verdict;
  const gguf::Metadata& metadata = file.metadata();
  check_text_identity(claim, TextIdentity::of(metadata, Tokenizer(metadata), {}), verdict);
  return verdict.verified();
}

// The model that a response names is tried first. Hashing takes time, so then the smallest are.
std::string find_by_weights(const Claim& claim, const std::string& named) {
  std::vector<store::StoredModel> models = store::list_models();
  for (const auto& model : store::list_converted_folders(store::Damaged::skip))
    models.push_back(model);
  std::ranges::stable_sort(models, {}, &store::StoredModel::size);
  if (!named.empty()) {
    if (const auto model = store::find_model(named)) models.insert(models.begin(), *model);
  }
  const store::StoredModel* found = nullptr;
  for (const store::StoredModel& model : models) {
    try {
      const auto file = std::make_shared<const gguf::File>(model.gguf());
      if (WeightsHash(file, weights_hash_folder()).get() != claim.weights) continue;
      found = &model;
      if (has_text_of(*file, claim)) break;
    } catch (const Error&) {
      // A file that cannot be read made no receipt.
    }
  }
  if (found == nullptr) {
    fail("no model in the store has the weights ", quote(claim.weights),
         "; name its file with --model");
  }
  log_line("the receipt's weights are those of ", found->name);
  return found->gguf();
}

std::string choose_model(const VerifyArguments& arguments, const Claims& claims) {
  if (!arguments.model) return find_by_weights(claims.receipts.front(), claims.model);
  const std::string& name = *arguments.model;
  if (std::error_code ignored; std::filesystem::exists(name, ignored) ||
                               store::FolderName::parse(name) || store::find_model(name)) {
    return name;
  }
  fail(name, " is neither a file nor in the store, and verify downloads nothing; see isobit pull");
}

EngineOptions engine_options(const VerifyArguments& arguments, const Claims& claims) {
  EngineOptions options = arguments.options.engine;
  const Claim& first = claims.receipts.front();
  const auto stated = function_settings(first.function);
  for (const auto& [name, value] : given_settings(options.function)) {
    for (const auto& setting : stated) {
      if (setting.first == name && setting.second != value)
        fail("the receipt sets --", name, ' ', setting.second, ", not ", value);
    }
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
    text += concat(prefix, "FAILED: ", as_visible_line(difference), '\n');
  }
  if (verdict.verified()) {
    text = concat(prefix, "verified: ", claim.result.tokens.size(), " tokens after a prompt of ",
                  claim.request.prompt.size(), ", receipt_hash ", claim.receipt_hash, '\n');
    for (const std::string& note : verdict.notes) text += concat(prefix, "note: ", note, '\n');
  }
  print(text);
}

void check_forcing(const Claim& claim, bool is_allowed, Verdict& verdict) {
  if (claim.request.forced.empty()) return;
  const std::string fact = "the tokens were forced, so the model did not choose them";
  if (is_allowed) return verdict.notes.push_back(fact);
  verdict.differences.push_back(fact + "; --forced accepts that");
}

// Nothing if the model has no template that can be run, as a raw prompt needs none.
std::optional<ChatTemplate> find_template(const app::ModelFile& model,
                                          const app::ModelOptions& options) {
  try {
    return app::chat_template_of(model, options);
  } catch (const Error&) {
    return std::nullopt;
  }
}

void recompute(const VerifyArguments& arguments, const Claims& claims, const app::ModelFile& model,
               const EngineOptions& options, std::vector<Verdict>& verdicts) {
  model.require_generation();
  // Before the load, which on such a backend can take minutes. `auto` picks only exact ones.
  const std::string& backend = options.schedule.backend;
  if (backend != "auto" && !make_backend(options.schedule)->exact()) {
    fail("the ", backend, " backend is not exact; choose another with --backend");
  }
  const app::ModelOptions given = app::checked(arguments.options);
  const std::optional<ChatTemplate> chat_template = find_template(model, given);
  const TextIdentity text =
      TextIdentity::of(model.file()->metadata(), model.tokenizer(), given.chat_template);
  LoadedEngine loaded(model, options);
  std::vector<Replay> replays;
  for (const Claim& claim : claims.receipts) {
    Verdict& verdict = verdicts[replays.size()];
    check_text_identity(claim, text, verdict);
    replays.emplace_back(claim, loaded.engine(), model.tokenizer(), app::kMaxTopLogprobs);
    with_context(arguments.receipt, [&] { replays.back().check(verdict); });
  }
  for (const auto& [json, first, count] : claims.responses) {
    const std::span<Verdict> own = std::span(verdicts).subspan(first, count);
    if (!std::ranges::all_of(own, &Verdict::verified)) continue;
    const std::optional<TextIdentity>& stated = claims.receipts[first].text;
    const api::ReadingTemplate reading = {chat_template ? &*chat_template : nullptr,
                                          stated && stated->chat_template == text.chat_template};
    api::check_response(*json, std::span(replays).subspan(first, count), reading, own);
  }
  loaded.confirm_weights();
}

bool verify_command(const VerifyArguments& arguments) {
  const Claims claims =
      read_receipts(read_text_file(arguments.receipt, kMostReceiptBytes), arguments.receipt);
  const std::vector<Claim>& receipts = claims.receipts;
  const EngineOptions options = engine_options(arguments, claims);
  const app::ModelFile model(choose_model(arguments, claims));
  const std::string weights = WeightsHash(model.file(), weights_hash_folder()).get();
  std::vector<Verdict> verdicts(receipts.size());
  for (size_t index = 0; index < receipts.size(); ++index) {
    check_hashes(receipts[index], verdicts[index]);
    check_forcing(receipts[index], arguments.forced, verdicts[index]);
    if (weights == receipts[index].weights) continue;
    verdicts[index].differences.push_back(
        concat("the model differs: the receipt's fingerprint has the weights ",
               quote(receipts[index].weights), ", and ", model.name(), " has ", quote(weights)));
  }
  if (weights == receipts.front().weights) recompute(arguments, claims, model, options, verdicts);

  for (size_t index = 0; index < receipts.size() && !arguments.json; ++index) {
    print_verdict(receipts[index], verdicts[index],
                  receipts.size() > 1 ? concat("receipt ", index, ": ") : "");
  }
  if (arguments.json) print(to_json_line(verdicts));
  return std::ranges::all_of(verdicts, &Verdict::verified);
}

}  // namespace

void add_verify(const Command& app) {
  const Command command =
      app.subcommand("verify", "Recompute a receipt, and name the first difference");
  VerifyArguments& arguments = command.runs(verify_command);
  command.argument("RECEIPT",
                   "From `run --json`, or a server's response or stream; -: standard input",
                   into(arguments.receipt));
  command.option("--model", "MODEL",
                 "A file, folder or stored name [the stored one with its weights]",
                 into(arguments.model));
  command.option("--chat-template", "FILE", "The template that replaced the model's, if one did",
                 into(arguments.options.template_file));
  command.flag("--forced", "Accept a reply whose tokens were forced", arguments.forced);
  command.flag("--json", "Print the verdict as JSON", arguments.json);
  add_engine_options(command, arguments.options.engine);
}

}  // namespace isobit::cli
