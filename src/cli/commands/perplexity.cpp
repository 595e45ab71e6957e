#include <algorithm>

#include "base/log.h"
#include "base/stopwatch.h"
#include "cli/command_list.h"
#include "cli/loaded_engine.h"
#include "cli/output_path.h"
#include "cli/shared_options.h"
#include "cli/terminal/terminal.h"
#include "eval/json_output.h"
#include "eval/perplexity_output.h"
#include "eval/scoring.h"
#include "formats/encode.h"
#include "io/terminal_reporter.h"
#include "io/text_file.h"
#include "os/machine.h"
#include "receipts/figures.h"
#include "receipts/receipt.h"

namespace isobit::cli {
namespace {

constexpr int kDefaultLength = 512;
// Short chunks are scored together, so that they fill a GPU's step.
constexpr int kTokensAtOnce = 2048;
constexpr int kMostChunksAtOnce = 16;

struct PerplexityArguments {
  ModelArguments model;
  std::optional<std::string> text_file;
  int length = 0;
  int chunks = -1;
  std::optional<std::string> base_file;
  bool reads_base_file = false;
  bool has_base_model = false;
  std::optional<std::string> base_model;
  std::optional<std::string> base_backend;
  FunctionOptions base_function;
  bool json = false;
  bool force = false;
  std::optional<std::string> report;
};

void refuse_conflicts(const PerplexityArguments& arguments) {
  if (arguments.chunks == 0) fail("--chunks: expected 1 or more, or -1 for all, found 0");
  if (arguments.has_base_model && arguments.base_file) {
    fail("a base model needs no file, so the --base options exclude --kl-divergence-base");
  }
  if (arguments.reads_base_file && !arguments.base_file && !arguments.has_base_model) {
    fail("--kl-divergence needs --kl-divergence-base FILE or --base-model MODEL");
  }
  if (!arguments.text_file && !(arguments.reads_base_file && arguments.base_file)) {
    fail("give the text with --file");
  }
  const auto& text = arguments.text_file;
  if (!arguments.reads_base_file)
    require_output(arguments.base_file, kBaseFile, arguments.force, {arguments.model.name, text});
  require_output(arguments.report, kReportFile, arguments.force,
                 {arguments.model.name, text, arguments.base_file, arguments.base_model});
}

std::string read_text(const std::string& path) {
  std::string text = read_text_file(path);
  if (text.find('\r') != std::string::npos) {
    log_line(path, " has CR or CRLF line ends, which are scored as they are");
  }
  return text;
}

// A base file sets the chunks' length and their most. A text beside it is only there to check it.
Chunks choose_chunks(const PerplexityArguments& arguments, const std::string& text,
                     const Tokenizer& tokenizer, const std::optional<BaseReader>& base) {
  int length = arguments.length > 0 ? arguments.length : kDefaultLength;
  int most = std::max(arguments.chunks, 0);
  if (base) {
    const Chunks& held = base->chunks();
    if (arguments.length > 0 && length != held.length) {
      fail(base->name(), " was made with --ctx ", held.length, ", not ", length);
    }
    length = held.length;
    if (most == 0 || most > held.count()) most = held.count();
    if (!arguments.text_file) {
      return {length, {held.tokens.begin(), held.tokens.begin() + ptrdiff_t{most} * length}};
    }
  }
  return with_context(arguments.text_file.value_or(""),
                      [&] { return cut_into_chunks(tokenizer, text, length, most); });
}

// The store's default type is a quantization, which would hide the very error that is measured.
std::string as_base(const std::string& model) {
  TerminalReporter reporter;
  std::string original = store::in_original_precision(model, reporter);
  if (original != model) log_line("a base is in its original precision, so it is ", original);
  return original;
}

FunctionOptions as_base(FunctionOptions function) {
  if (function.requant.empty()) function.requant = kNoRequant;
  return function;
}

void require_same_tokens(const app::ModelFile& base, const app::ModelFile& model) {
  const Tokenizer& theirs = base.tokenizer();
  const Tokenizer& ours = model.tokenizer();
  if (theirs.size() != ours.size()) {
    fail(base.name(), " has a vocabulary of ", theirs.size(), " tokens, but ", model.name(),
         " has one of ", ours.size());
  }
  for (Token token = 0; token < ours.size(); ++token) {
    // Tuning often renames spare control tokens, which no text holds.
    if (theirs.spelling(token) == ours.spelling(token) ||
        theirs.piece(token) == ours.piece(token)) {
      continue;
    }
    fail(base.name(), " has another vocabulary: its token ", token_label(&theirs, token), " is ",
         token_label(&ours, token), " in ", model.name());
  }
}

EngineOptions base_options(const PerplexityArguments& arguments, EngineOptions options) {
  options.function = as_base(arguments.base_function);
  if (!arguments.base_backend) return options;
  const ScheduleOptions& given = options.schedule;
  options.schedule = {.backend = *arguments.base_backend,
                      .threads = given.threads,
                      .chunk = given.chunk,
                      .context = given.context};
  return options;
}

void log_progress(std::span<const PositionScore> scores, const Chunks& chunks, bool has_base,
                  double seconds) {
  const int done = static_cast<int>(scores.size() / chunks.scored());
  log_line("chunk ", done, " of ", chunks.count(), ": perplexity ",
           fixed(perplexity_of(scores).value, 4),
           has_base ? ", mean KLD " + decimal(mean_kld_of(scores).value, 6) : "", ", ",
           fixed(seconds / done * (chunks.count() - done), 0), " s left");
}

std::vector<PositionScore> score_into_file(const std::string& path, LoadedEngine& loaded,
                                           const Chunks& chunks, ScoringOptions options) {
  log_line(std::filesystem::exists(path) ? "replacing " : "writing ", path, " (",
           format_size(base_file_size(chunks, loaded.info().vocabulary)), ")");
  BaseWriter writer(path);
  options.writer = &writer;
  std::vector<PositionScore> scores = score_chunks(loaded.engine(), chunks, options);
  loaded.confirm_weights();
  writer.commit();
  return scores;
}

void perplexity_command(const PerplexityArguments& arguments) {
  // Whatever can be refused without the model comes first: getting it may take minutes.
  refuse_conflicts(arguments);
  const std::string text = arguments.text_file ? read_text(*arguments.text_file) : "";
  std::optional<BaseReader> base_file;
  if (arguments.reads_base_file && arguments.base_file) base_file.emplace(*arguments.base_file);

  const bool writes_base = arguments.base_file && !base_file;
  const app::ModelFile model(writes_base ? as_base(arguments.model.name) : arguments.model.name);
  model.require_generation();
  const Chunks chunks = choose_chunks(arguments, text, model.tokenizer(), base_file);
  std::optional<app::ModelFile> base_model;
  if (arguments.has_base_model) {
    const app::ModelFile& base =
        base_model.emplace(arguments.base_model ? as_base(*arguments.base_model) : model.name());
    base.require_generation();
    require_same_tokens(base, model);
  }
  EngineOptions options = arguments.model.engine;
  options.schedule.context = chunks.length;
  if (writes_base) options.function = as_base(options.function);
  if (!arguments.base_file && !base_model) {
    options.schedule.scores_texts = true;
    options.schedule.sequences =
        std::clamp(kTokensAtOnce / chunks.length, 1, std::min(chunks.count(), kMostChunksAtOnce));
  }
  LoadedEngine loaded(model, options);

  ScoredText scored{model.name() + changed_settings(arguments.model.engine.function)};
  scored.text = arguments.text_file.value_or("that of the base");
  scored.tokenizer = &model.tokenizer();
  scored.chunks = &chunks;
  ScoringOptions scoring{.bos = model.tokenizer().frame().first};
  scoring.threads = options.schedule.threads > 0 ? options.schedule.threads : usable_cores();
  scoring.at_once = loaded.info().sequences;
  std::optional<LoadedEngine> base_engine;
  if (base_model) {
    scoring.base_engine =
        &base_engine.emplace(*base_model, base_options(arguments, options)).engine();
    scored.base = base_model->name() + changed_settings(arguments.base_function);
  } else if (base_file) {
    scoring.base_file = &*base_file;
    scored.base = base_file->name();
  }
  const Stopwatch clock;
  scoring.on_chunk = [&](std::span<const PositionScore> scores) {
    log_progress(scores, chunks, !scored.base.empty(), clock.seconds());
  };
  const std::vector<PositionScore> scores =
      writes_base ? score_into_file(*arguments.base_file, loaded, chunks, scoring)
                  : score_chunks(loaded.engine(), chunks, scoring);
  loaded.confirm_weights();
  if (base_engine) base_engine->confirm_weights();

  scored.scores = scores;
  print(arguments.json ? to_json_line(scored) : to_text(scored));
  if (arguments.report) write_report(*arguments.report, to_html(scored));
}

}  // namespace

void add_perplexity(const Command& app) {
  const Command command =
      app.subcommand("perplexity", "Measure perplexity, and KL divergence from a base");
  const auto held = std::make_shared<PerplexityArguments>();
  PerplexityArguments& arguments = *held;
  command.on_run([command, held] {
    held->has_base_model = std::ranges::any_of(
        command.given(), [](const std::string& name) { return name.starts_with("base-"); });
    perplexity_command(*held);
    return true;
  });
  add_model(command, arguments.model.name);
  command.option("-f,--file", "FILE", "The text; -: standard input", into(arguments.text_file));
  command.option("-c,--ctx", "N",
                 "Tokens in a chunk, whose second half is scored [512, or the base's]",
                 count_into(arguments.length, Chunks::kShortest));
  command.count("--chunks", "Most chunks; -1: all", arguments.chunks, -1);
  command.flag("--json", "Print the statistics as JSON", arguments.json);
  command.option("--report", "FILE", "Write an HTML page with plots", into(arguments.report));
  add_force(command, arguments.force);

  command.group("A file as the base");
  command.option("--kl-divergence-base", "FILE", "Write MODEL's log-probabilities to FILE",
                 into(arguments.base_file));
  command.flag("--kl-divergence", "Read that FILE instead, and compare MODEL with it",
               arguments.reads_base_file);

  command.group("A model as the base (any of these asks for one)");
  command.option("--base-model", "MODEL",
                 "The base, in its original precision unless it has a :TYPE [MODEL's file]",
                 into(arguments.base_model));
  command.option("--base-backend", "NAME", "Its backend [MODEL's]", into(arguments.base_backend));
  add_options(command, app::function_options(arguments.base_function), "base-");
  add_engine_options(command, arguments.model.engine, ContextOption::left_out);
}

}  // namespace isobit::cli
