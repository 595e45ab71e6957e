#include <deque>
#include <iostream>

#include <filesystem>
#include <mutex>
#include <utility>
#include "app/pool.h"
#include "base/log.h"
#include "batch/in_order.h"
#include "batch/output.h"
#include "batch/rows.h"
#include "cli/command_list.h"
#include "cli/output_path.h"
#include "cli/shared_options.h"
#include "cli/terminal/terminal.h"
#include "families/model.h"
#include "formats/encode.h"
#include "io/json.h"
#include "io/sha256.h"
#include "os/machine.h"
#include "receipts/receipt.h"
#include "weights/weight_watch.h"

namespace isobit::cli {
namespace {

using app::SamplingRules;
using batch::Line;
using batch::LineReader;

// Today's date would change the rows overnight.
constexpr const char* kDefaultDate = "2026-01-01";
// They prepare the next requests, so that the model does not wait for them.
constexpr int kSpareThreads = 16;
// How far the others may get ahead of a long reply.
constexpr int kRowsPerThread = 8;

struct BatchArguments {
  std::string model;
  app::ModelOptions options;
  bool force = false;
  std::string input;
  std::string output;
  // The two halves that isobit-ray joins.
  bool is_worker = false;
  std::optional<std::string> workers_setup;
  std::string drivers_earlier_setup;
};

app::RequestDefaults defaults_under(SamplingRules rules, const app::Model& model) {
  return app::request_defaults(model.file(), model.options(), rules);
}

// Of all that a row depends on, besides its request.
std::string setup_hash(const app::Model& model, const EngineInfo& engine, SamplingRules rules) {
  const app::RequestDefaults defaults = defaults_under(rules, model);
  engine.weight_watch->confirm();
  Sha256 hash;
  const auto add = [&hash](std::string_view name, std::string_view value) {
    hash.add(concat(name.size(), ':', name, value.size(), ':')).add(value);
  };
  add("name", model.name());
  add("fingerprint", fingerprint_id(logits_fingerprint(model.fingerprinter().weights(), engine)));
  for (const auto& [key, value] : model.metadata().values()) {
    if (key.starts_with("tokenizer.")) add(key, Sha256().add(value.bytes).finish());
  }
  if (const auto& source = model.options().chat_template) add("chat-template", *source);
  if (const auto date = model.options().date) {
    add("date", concat(std::chrono::sys_days(*date).time_since_epoch().count()));
  }
  add("ctx", concat(model.info().context, ' ', model.context_for(0)));
  if (defaults.system) add("system", *defaults.system);
  for (const Setting& setting : all_settings()) {
    // So that a new setting leaves earlier ids as they are.
    if (setting.is_default(defaults)) continue;
    for (const std::string& value : setting.get(defaults)) add(setting.name, value);
  }
  if (rules == SamplingRules::current) {
    const SamplingOptions& uncut = defaults.uncut_sampling;
    add("uncut", concat(std::hexfloat, uncut.top_k, ' ', uncut.top_p, ' ', uncut.min_p));
  }
  return hash.finish().substr(0, batch::kSetupDigits);
}

// Those that give this setup, if any do.
std::optional<SamplingRules> rules_of(const std::string& setup, const app::Model& model,
                                      const EngineInfo& engine) {
  for (const SamplingRules rules : {SamplingRules::current, SamplingRules::batch_v1}) {
    if (!setup.empty() && setup == setup_hash(model, engine, rules)) return rules;
  }
  return std::nullopt;
}

// Says once that requests name another model, when the job is under way.
class OtherModelNote {
 public:
  void remember(const std::string& named) {
    const std::lock_guard lock(mutex_);
    if (!named_) named_ = named;
  }

  void show_once(const std::string& answering) {
    const std::lock_guard lock(mutex_);
    if (!named_ || std::exchange(shown_, true)) return;
    log_line("a request names the model ", quote(*named_), "; ", answering,
             " answers every request");
  }

 private:
  std::mutex mutex_;
  std::optional<std::string> named_;
  bool shown_ = false;
};

// The model, loaded so that nothing about this machine shows in a row.
class Answerer {
 public:
  // A job that began under earlier rules, as `earlier_setup` shows, ends under them.
  Answerer(const BatchArguments& arguments, const std::string& earlier_setup) {
    app::ModelOptions options = app::checked(arguments.options);
    const app::ModelFile file(arguments.model);
    ScheduleOptions& schedule = options.engine.schedule;
    // Left at 0, it would shrink to what the device holds.
    schedule.context = load_model(*file.file()).context(schedule.context);
    // Every row is one user's.
    schedule.share_any_prefix = true;
    app::Model* model = &load(file, options);
    std::string& requant = options.engine.function.requant;
    std::optional<SamplingRules> rules = rules_of(earlier_setup, *model, model->info());
    if (!rules && requant.empty()) {
      EngineInfo with_own_floats = model->info();
      with_own_floats.function.requant = kNoRequant;
      if (rules_of(earlier_setup, *model, with_own_floats)) {
        log_line("the job began with the file's own floats, so it goes on with --requant none");
        requant = kNoRequant;
        model = &load(file, options);
        rules = rules_of(earlier_setup, *model, model->info());
      }
    }
    if (rules == SamplingRules::batch_v1)
      model->set_defaults(defaults_under(SamplingRules::batch_v1, *model));
    name_ = model->name();
    setup_ = rules ? earlier_setup : setup_hash(*model, model->info(), SamplingRules::current);
    if (!options.chosen.contains("date") &&
        model->template_source().find("strftime_now") != std::string::npos) {
      log_line("the chat template is told that today is ", kDefaultDate, "; --date sets the day");
    }
  }

  const std::string& setup() const { return setup_; }

  // `first` comes before the lines, if there is one.
  void answer(std::optional<Line> first, LineReader& lines,
              const std::function<void(const std::string&)>& write) {
    OtherModelNote note;
    const batch::OtherModel remember = [&note](const std::string& named) { note.remember(named); };
    const batch::Stages stages = {
        .read =
            [&](const auto& stop) { return first ? std::exchange(first, {}) : lines.next(stop); },
        .answer =
            [&](const Line& line, const auto& stop) {
              return batch::answer(setup_, line, *pool_, stop, remember);
            },
        .write =
            [&](const std::string& row) {
              write(row);
              note.show_once(name_);
            }};
    const int threads = pool_->options().model.engine.schedule.sequences + kSpareThreads;
    batch::run_in_order(stages, threads, threads * kRowsPerThread);
  }

 private:
  app::Model& load(const app::ModelFile& file, const app::ModelOptions& options) {
    pool_.reset();
    pool_ = std::make_unique<app::Pool>(app::PoolOptions{options});
    return pool_->serve(file);
  }

  std::unique_ptr<app::Pool> pool_;
  std::string name_;
  std::string setup_;
};

// Prints its setup, then a row for each numbered line that it reads.
void work(const BatchArguments& arguments) {
  LineReader lines(arguments.input, LineReader::Form::numbered);
  Answerer answerer(arguments, arguments.drivers_earlier_setup);
  print(answerer.setup() + '\n');
  answerer.answer({}, lines, [](const std::string& row) { print(row + '\n'); });
}

// Prints the numbered lines that have no row yet and an empty line, then reads their rows.
void relay(const std::string& setup, LineReader& lines, batch::Output& output) {
  std::deque<std::string> starts;
  for (std::optional<Line> line = output.resume(setup, lines); line; line = lines.next()) {
    starts.push_back(batch::row_start(setup, *line));
    print(batch::numbered_text(*line));
  }
  print("\n");
  for (const std::string& start : starts) {
    std::string row;
    if (!std::getline(std::cin, row).good()) fail("stopped early; the same command resumes");
    const std::string_view why = batch::is_whole(row) ? batch::why_not(row, start) : "is damaged";
    if (!why.empty()) fail("a worker's row ", why);
    output.add(row);
  }
}

// Not even --force may replace these.
void require_apart(const BatchArguments& arguments) {
  const auto path_of = [](const std::string& name, const char* stream) {
    return name == "-" ? stream : name;
  };
  const std::filesystem::path output = path_of(arguments.output, "/dev/stdout");
  std::error_code absent;
  if (!is_regular_file(output, absent)) return;
  for (const std::string& other : {path_of(arguments.input, "/dev/stdin"), arguments.model,
                                   arguments.options.template_file.value_or("")}) {
    if (equivalent(output, other, absent))
      fail("writing ", output.string(), " would change ", other);
  }
}

bool batch_command(const BatchArguments& arguments) {
  economize_if_memory_is_tight();
  if (arguments.is_worker) {
    work(arguments);
    return true;
  }
  require_apart(arguments);
  LineReader lines(arguments.input);
  batch::Output output(arguments.output, batch::count_lines(arguments.input), arguments.force);
  if (arguments.workers_setup) {
    relay(*arguments.workers_setup, lines, output);
  } else {
    Answerer answerer(arguments, output.earlier_setup());
    answerer.answer(output.resume(answerer.setup(), lines), lines,
                    [&output](const std::string& row) { output.add(row); });
  }
  return output.finish();
}

}  // namespace

void add_batch(const Command& app) {
  const Command command = app.subcommand("batch", "Answer a file of requests in OpenAI's format");
  const auto held = std::make_shared<BatchArguments>();
  app::ModelOptions& options = held->options;
  command.on_run([command, held] {
    held->options.chosen = command.given();
    return batch_command(*held);
  });
  add_model(command, held->model);
  command.argument("IN", "JSONL with a request on each line; -: standard input", into(held->input));
  command.argument("OUT", "Gets a row for each, and is resumed if it exists; -: standard output",
                   into(held->output));
  add_force(command, held->force);

  command.group("Requests");
  ScheduleOptions& schedule = options.engine.schedule;
  command.count("-c,--ctx", "Context size; 0: the model's own", schedule.context, 0);
  command.option("--system", "TEXT", "System message for chats that have none",
                 into(options.system));
  options.date = parse_date(kDefaultDate);
  add_options(command, app::template_options(options));
  command.group("Sampling");
  add_options(command, app::reply_options(options.settings));
  command.group(kScheduleHeading);
  add_options(command, app::parallel_options(schedule, kDefaultParallel));
  add_engine_options(command, options.engine, ContextOption::left_out);

  // Options without a heading are not listed.
  command.group("");
  command.flag("--ray-worker", "", held->is_worker);
  command.option("--ray-resumes", "SETUP", "", into(held->drivers_earlier_setup));
  command.option("--ray-driver", "SETUP", "", into(held->workers_setup));
}

}  // namespace isobit::cli
