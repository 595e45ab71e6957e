#include "cli/shared_options.h"

#include <iomanip>

#include "base/fail.h"
#include "cli/commands.h"
#include "cli/model.h"
#include "cli/weight_cache.h"
#include "formats/encode.h"

namespace isobit::cli {
namespace {

KvWidth parse_kv_width(std::string_view name) {
  if (name != "int16" && name != "int8") fail("expected int16 or int8, found ", quote(name));
  return name == "int8" ? KvWidth::int8 : KvWidth::int16;
}

std::string date_text(Date date) {
  return concat(static_cast<int>(date.year()), '-', std::setfill('0'), std::setw(2),
                static_cast<unsigned>(date.month()), '-', std::setw(2),
                static_cast<unsigned>(date.day()));
}

}  // namespace

void add_model(const Command& command, std::string& name) {
  command.argument("MODEL", "GGUF file, safetensors folder, tag or owner/repo[:QUANT]", into(name));
}

void add_function_options(const Command& command, FunctionOptions& function,
                          const std::string& prefix) {
  if (prefix.empty()) command.group("Function (changes the logits)");
  command.option("--" + prefix + "act", "int8|int16", "Width of quantized activations [int8]",
                 [&function](const std::string& value) {
                   if (value != "int8" && value != "int16")
                     fail("expected int8 or int16, found ", quote(value));
                   function.activations =
                       value == "int8" ? ActivationWidth::int8 : ActivationWidth::int16;
                 });
  command.option("--" + prefix + "requant", "TYPE",
                 "Requantize the layers at load: q8_0, q4_0, q4_0_64, q4_0_128 or q4_0_c",
                 [&function](const std::string& value) {
                   requant_type(value);
                   function.requant = value;
                 });
  command.option(
      "--" + prefix + "embd", "TYPE",
      "Format of the embedding table and the output: f16, q8_0, q8_0_c, q4_0_128 or q4_0_c",
      [&function](const std::string& value) {
        embedding_type(value);
        function.embedding = value;
      });
  command.option("--" + prefix + "kv", "TYPE[,TYPE]",
                 "Width of cached keys and values, or of each: int16 or int8 [int16]",
                 [&function](std::string_view value) {
                   const size_t comma = value.find(',');
                   function.keys = parse_kv_width(value.substr(0, comma));
                   function.values = parse_kv_width(value.substr(comma + 1));
                 });
}

void add_engine_options(const Command& command, EngineOptions& options, ContextOption context) {
  command.group("Schedule (never changes an exact backend's result)");
  ScheduleOptions& schedule = options.schedule;
  command.option("--backend", "NAME",
                 with_default("One that `isobit devices` lists", schedule.backend),
                 into(schedule.backend));
  command.option("--isa", "NAME", with_default("Instruction set of the cpu backend", schedule.isa),
                 into(schedule.isa));
  command.option("--device", "NAME",
                 "One of the backend's, as `isobit devices` lists them [its first]",
                 into(schedule.device));
  command.option("--gpu-layers", "N", "Layers on the GPU; the CPU runs the rest [as many as fit]",
                 count_into(schedule.gpu_layers, 0));
  command.flag("--cpu-moe", "Keep experts on the CPU, and the rest on the GPU", schedule.cpu_moe);
  command.count("-t,--threads", "Compute threads; 0: all that it may use", schedule.threads, 0);
  command.count("--chunk", "Most prompt tokens in one step", schedule.chunk, 1);
  if (context == ContextOption::added) {
    command.count("-c,--ctx", "Context size; 0: the model's own, or what fits on the GPU",
                  schedule.context, 0);
  }
  command.count("--kv-tokens", "Attention state that all requests share; 0: what fits",
                schedule.kv_tokens, 0);
  DraftOptions& draft = schedule.draft;
  command.option(
      "--draft", "none|ngram|mtp|MODEL", with_default("What guesses tokens ahead", draft.drafter),
      [&draft](const std::string& name) {
        const bool is_model = name != "none" && name != "ngram" && name != "mtp";
        draft.drafter =
            is_model ? ModelFile(name, ModelFile::Parts::file_only).file()->name() : name;
      });
  command.count("--draft-max", "Most tokens guessed in one step", draft.most, 1);
  command.flag("--draft-always", "Check every guess, even where that is slower",
               [&draft] { draft.adaptive = false; });
  WeightCacheOptions& cache = options.cache = default_weight_cache();
  command.option("--weight-cache", "DIR|off",
                 "Where packed weights are kept between loads [weight-cache in isobit's home]",
                 [&cache](const std::string& value) { set_weight_cache(cache, value); });
  command.option("--weight-cache-size", "GIB",
                 with_default("Its cap", std::to_string(cache.most_bytes >> 30)),
                 [&cache](const std::string& value) {
                   int gibibytes = 0;
                   count_into(gibibytes, 0)(value);
                   cache.most_bytes = static_cast<uint64_t>(gibibytes) << 30;
                 });
  add_function_options(command, options.function);
}

void add_template_options(const Command& command, TemplateArguments& arguments) {
  command.option("--chat-template", "FILE", "Jinja template to use instead of the model's",
                 into(arguments.file));
  const std::string preset = arguments.date ? date_text(*arguments.date) : "today";
  command.option("--date", "YYYY-MM-DD", with_default("The day that the template sees", preset),
                 [&arguments](const std::string& value) { arguments.date = parse_date(value); });
}

void add_sampling_options(const Command& command, Settings& settings) {
  command.group("Sampling");
  for (const Parameter& parameter : parameters()) {
    const std::string names =
        concat(parameter.name == "max-tokens" ? "-n,--" : "--", parameter.name);
    const Reader read = [&](const std::string& value) { parameter.set(settings, value); };
    if (parameter.kind == Parameter::Kind::flag) {
      command.flag(names, parameter.help, [read] { read("true"); });
      continue;
    }
    const std::vector<std::string> preset = parameter.get(settings);
    command.option(names, parameter.placeholder,
                   preset.empty() ? parameter.help : with_default(parameter.help, preset.front()),
                   read);
  }
}

}  // namespace isobit::cli
