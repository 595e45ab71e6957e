#include "app/options.h"

#include <iomanip>
#include <limits>
#include <utility>

#include "app/model_file.h"
#include "base/fail.h"
#include "base/front_end.h"
#include "base/number.h"
#include "formats/encode.h"
#include "io/home.h"
#include "io/text_file.h"
#include "runtime/sampler.h"

namespace isobit::app {
namespace {

using Text = const std::string&;

auto text_into(std::string& target) {
  return [&target](Text text) { target = text; };
}

template <class Width>
Width parse_width(std::string_view name, std::string_view expected) {
  if (name != "int8" && name != "int16") fail("expected ", expected, ", found ", quote(name));
  return name == "int8" ? Width::int8 : Width::int16;
}

std::string date_text(Date date) {
  return concat(static_cast<int>(date.year()), '-', std::setfill('0'), std::setw(2),
                static_cast<unsigned>(date.month()), '-', std::setw(2),
                static_cast<unsigned>(date.day()));
}

void set_weight_cache(WeightCacheOptions& options, const std::string& where) {
  if (where.empty()) fail("expected a folder or off");
  options.folder = where == "off" ? "" : where;
}

Option with_letter(std::string_view letter, Option option) {
  option.letter = letter;
  return option;
}

}  // namespace

ModelOptions checked(ModelOptions options) {
  // Token ids are checked again once the vocabulary is known.
  validate(options.settings.reply.sampling, std::numeric_limits<Token>::max());
  if (options.system) require_utf8(*options.system, option_name("system"));
  if (const std::optional<std::string>& file = options.template_file) {
    const std::string& source = options.chat_template.emplace(read_text_file(*file));
    if (source.empty()) fail(*file, ": the chat template is empty");
    with_context(*file, [&] { const ChatTemplate refuses_bad_source(source, "", ""); });
  }
  return options;
}

Option count_option(std::string_view name, std::string_view help, int& target, int least) {
  return {name, "N", help, [&target, least](Text text) { target = parse_count(text, least); },
          std::to_string(target)};
}

Options function_options(FunctionOptions& function) {
  return {
      {"act", "int8|int16", "Width of quantized activations",
       [&function](Text text) {
         function.activations = parse_width<ActivationWidth>(text, "int8 or int16");
       },
       "int8"},
      {"requant", "TYPE",
       "Requantize the layers at load: r8, q16 (the default for floats), q8_0, q4_0, q4_0_64, "
       "q4_0_128, q4_0_c or none",
       [&function](Text text) {
         requant_type(text);
         function.requant = text;
       }},
      {"embd", "TYPE",
       "Format of the embedding table and the output: f16, q8_0, q8_0_c, q4_0_128 or q4_0_c",
       [&function](Text text) {
         embedding_type(text);
         function.embedding = text;
       }},
      {"kv", "TYPE[,TYPE]", "Width of cached keys and values, or of each: int16 or int8",
       [&function](std::string_view text) {
         const size_t comma = text.find(',');
         function.keys = parse_width<KvWidth>(text.substr(0, comma), "int16 or int8");
         function.values = parse_width<KvWidth>(text.substr(comma + 1), "int16 or int8");
       },
       "int16"},
  };
}

Options schedule_options(EngineOptions& engine) {
  ScheduleOptions& schedule = engine.schedule;
  DraftOptions& draft = schedule.draft;
  WeightCacheOptions& cache = engine.cache = default_weight_cache();
  return {
      {"backend", "NAME", "One that `isobit devices` lists", text_into(schedule.backend),
       schedule.backend},
      {"isa", "NAME", "Instruction set of the cpu backend", text_into(schedule.isa), schedule.isa},
      {"device", "NAME", "One of the backend's, as `isobit devices` lists them",
       text_into(schedule.device), "its first"},
      {"gpu-layers", "N", "Layers on the GPU; the CPU runs the rest",
       [&schedule](Text text) { schedule.gpu_layers = parse_count(text, 0); }, "as many as fit"},
      {"cpu-moe", "", "Keep experts on the CPU, and the rest on the GPU",
       [&schedule](Text) { schedule.cpu_moe = true; }},
      with_letter("t", count_option("threads", "Compute threads; 0: all that it may use",
                                    schedule.threads, 0)),
      {"chunk", "N", "Most prompt tokens in one step",
       [&schedule](Text text) { schedule.chunk = parse_count(text, 1); },
       "512, or up to 2048 where a GPU gains"},
      with_letter("c",
                  count_option("ctx", "Context size; 0: the model's own, or what fits on the GPU",
                               schedule.context, 0)),
      count_option("kv-tokens", "Attention state that all requests share; 0: what fits",
                   schedule.kv_tokens, 0),
      {"draft", "none|ngram|mtp|MODEL", "What guesses tokens ahead",
       [&draft](Text name) {
         const bool is_model = name != "none" && name != "ngram" && name != "mtp";
         draft.drafter =
             is_model ? ModelFile(name, ModelFile::Parts::file_only).file()->name() : name;
       },
       draft.drafter},
      count_option("draft-max", "Most tokens guessed in one step", draft.most, 1),
      {"draft-always", "", "Check every guess, even where that is slower",
       [&draft](Text) { draft.adaptive = false; }},
      {"weight-cache", "DIR|off", "Where packed weights are kept between loads",
       [&cache](Text text) { set_weight_cache(cache, text); }, "weight-cache in isobit's home"},
      {"weight-cache-size", "GIB", "Its cap",
       [&cache](Text text) {
         cache.most_bytes = static_cast<uint64_t>(parse_count(text, 0)) << 30;
       },
       std::to_string(cache.most_bytes >> 30)},
  };
}

Options parallel_options(ScheduleOptions& schedule, int preset) {
  schedule.sequences = schedule.cached_prompts = preset;
  return {
      count_option("parallel", "Replies that a model works on at once", schedule.sequences, 1),
      count_option("cached-prompts", "States that the prefix cache keeps", schedule.cached_prompts,
                   0),
  };
}

Options template_options(ModelOptions& options) {
  return {
      {"chat-template", "FILE", "Jinja template to use instead of the model's",
       [&options](Text file) { options.template_file = file; }},
      {"date", "YYYY-MM-DD", "The day that the template sees",
       [&options](Text text) { options.date = parse_date(text); },
       options.date ? date_text(*options.date) : "today"},
  };
}

Options reply_options(Settings& settings) {
  Options options;
  for (const Setting& row : all_settings()) {
    options.push_back({row.name, row.placeholder, row.help,
                       [&row, &settings](Text text) { row.set(settings, text); },
                       join(row.get(settings)), row.letter});
  }
  return options;
}

WeightCacheOptions default_weight_cache() {
  WeightCacheOptions options;
  try {
    const std::filesystem::path chosen = first_folder_set({{"ISOBIT_WEIGHT_CACHE", ""}});
    set_weight_cache(options, chosen.empty() ? isobit_home() / "weight-cache" : chosen);
  } catch (const Error&) {
    // A model named by its path runs without a home.
  }
  return options;
}

}  // namespace isobit::app
