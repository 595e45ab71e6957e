#include "cli/command_line.h"

#include <CLI/CLI.hpp>
#include <algorithm>

#include "base/fail.h"
#include "chat/chat_template.h"
#include "cli/commands.h"
#include "cli/embed.h"
#include "cli/number.h"
#include "cli/store_commands.h"
#include "cli/terminal.h"
#include "cli/weight_cache.h"
#include "formats/encode.h"

namespace isobit::cli {
namespace {

using Reader = std::function<void(const std::string&)>;

// Values reach `read` as typed, once for each use: CLI11's own conversions take 010 for octal.
CLI::Option* add(CLI::App& command, const std::string& names, std::string_view placeholder,
                 std::string_view help, const Reader& read) {
  const std::string name = names.substr(names.find(',') + 1);
  const CLI::callback_t read_each = [name, read](const CLI::results_t& values) {
    for (const std::string& value : values) with_context(name, [&] { read(value); });
    return true;
  };
  CLI::Option* option = command.add_option(names, read_each, std::string(help));
  option->type_name(std::string(placeholder));
  return option->multi_option_policy(names.starts_with('-') ? CLI::MultiOptionPolicy::TakeAll
                                                            : CLI::MultiOptionPolicy::Throw);
}

template <class Text>
Reader into(Text& target) {
  return [&target](const std::string& value) { target = value; };
}

Reader count_into(int& target, int least) {
  return [&target, least](const std::string& value) {
    target = parse_number<int>(value);
    if (target < least) fail("expected ", least, " or more, found ", target);
  };
}

std::string with_default(std::string_view help, const std::string& value) {
  return concat(help, " [", value, "]");
}

void add_count(CLI::App& command, const std::string& names, std::string_view help, int& target,
               int least) {
  add(command, names, "N", with_default(help, std::to_string(target)), count_into(target, least));
}

void add_model(CLI::App& command, std::string& name) {
  add(command, "MODEL", "", "GGUF file, safetensors folder, tag or owner/repo[:QUANT]", into(name))
      ->required();
}

KvWidth parse_kv_width(std::string_view name) {
  if (name != "int16" && name != "int8") fail("expected int16 or int8, found ", quote(name));
  return name == "int8" ? KvWidth::int8 : KvWidth::int16;
}

void add_function_options(CLI::App& command, FunctionOptions& function) {
  command.option_defaults()->group("Function (changes the logits)");
  add(command, "--act", "int8|int16", "Width of quantized activations [int8]",
      [&function](const std::string& value) {
        if (value != "int8" && value != "int16")
          fail("expected int8 or int16, found ", quote(value));
        function.activations = value == "int8" ? ActivationWidth::int8 : ActivationWidth::int16;
      });
  add(command, "--requant", "TYPE",
      "Requantize the layers at load: q8_0, q4_0, q4_0_64, q4_0_128 or q4_0_c",
      [&function](const std::string& value) {
        requant_type(value);
        function.requant = value;
      });
  add(command, "--embd", "TYPE",
      "Format of the embedding table and the output: f16, q8_0, q8_0_c, q4_0_128 or q4_0_c",
      [&function](const std::string& value) {
        embedding_type(value);
        function.embedding = value;
      });
  add(command, "--kv", "TYPE[,TYPE]",
      "Width of cached keys and values, or of each: int16 or int8 [int16]",
      [&function](std::string_view value) {
        const size_t comma = value.find(',');
        function.keys = parse_kv_width(value.substr(0, comma));
        function.values = parse_kv_width(value.substr(comma + 1));
      });
}

void add_engine_options(CLI::App& command, EngineOptions& options) {
  command.option_defaults()->group("Schedule (never changes the result)");
  ScheduleOptions& schedule = options.schedule;
  add(command, "--backend", "NAME",
      with_default("One that `isobit devices` lists", schedule.backend), into(schedule.backend));
  add(command, "--isa", "NAME", with_default("Instruction set of the cpu backend", schedule.isa),
      into(schedule.isa));
  add(command, "--device", "NAME",
      "One of the backend's, as `isobit devices` lists them [its first]", into(schedule.device));
  add(command, "--gpu-layers", "N", "Layers on the GPU; the CPU runs the rest [as many as fit]",
      count_into(schedule.gpu_layers, 0));
  command.add_flag("--cpu-moe", schedule.cpu_moe,
                   "Keep experts on the CPU, and the rest on the GPU");
  add_count(command, "-t,--threads", "Compute threads; 0: all that it may use", schedule.threads,
            0);
  add_count(command, "--chunk", "Most prompt tokens in one step", schedule.chunk, 1);
  add_count(command, "-c,--ctx", "Context size; 0: the model's own, or what fits on the GPU",
            schedule.context, 0);
  WeightCacheOptions& cache = options.cache = default_weight_cache();
  add(command, "--weight-cache", "DIR|off",
      "Where packed weights are kept between loads [weight-cache in isobit's home]",
      [&cache](const std::string& value) { set_weight_cache(cache, value); });
  add(command, "--weight-cache-size", "GIB",
      with_default("Its cap", std::to_string(cache.most_bytes >> 30)),
      [&cache](const std::string& value) {
        int gibibytes = 0;
        count_into(gibibytes, 0)(value);
        cache.most_bytes = static_cast<uint64_t>(gibibytes) << 30;
      });
  add_function_options(command, options.function);
}

void add_template_options(CLI::App& command, TemplateArguments& arguments) {
  add(command, "--chat-template", "FILE", "Jinja template to use instead of the model's",
      into(arguments.file));
  add(command, "--date", "YYYY-MM-DD", "The day that the template sees [today]",
      [&arguments](const std::string& value) { arguments.date = parse_date(value); });
}

void add_sampling_options(CLI::App& command, Settings& settings) {
  command.option_defaults()->group("Sampling");
  for (const Parameter& parameter : parameters()) {
    const std::string names =
        concat(parameter.name == "max-tokens" ? "-n,--" : "--", parameter.name);
    const Reader read = [&](const std::string& value) { parameter.set(settings, value); };
    if (parameter.kind == Parameter::Kind::flag) {
      command.add_flag_callback(
          names, [read] { read("true"); }, std::string(parameter.help));
      continue;
    }
    const std::vector<std::string> preset = parameter.get(settings);
    add(command, names, parameter.placeholder,
        preset.empty() ? parameter.help : with_default(parameter.help, preset.front()), read);
  }
}

void add_run(CLI::App& app, RunArguments& arguments) {
  CLI::App& run = *app.add_subcommand("run", "Answer a prompt, or chat if there is none");
  add_model(run, arguments.model.name);
  add(run, "PROMPT", "", "Comes after any --file or piped input", into(arguments.prompt));

  run.option_defaults()->group("Prompt");
  add(run, "-f,--file", "FILE", "Read the prompt from FILE; -: standard input",
      into(arguments.prompt_file));
  add(run, "--tokens", "FILE", "Take the prompt as a JSON array of ids, exactly",
      into(arguments.token_file));
  run.add_flag("--raw", arguments.raw, "Continue the text, with no chat template");
  add(run, "--system", "TEXT", "System message", into(arguments.system));
  add_template_options(run, arguments.chat_template);

  add_sampling_options(run, arguments.settings);
  add(run, "--force-tokens", "FILE", "Generate exactly the ids in this JSON array",
      into(arguments.forced_file));

  run.option_defaults()->group("Output");
  run.add_flag("--json", arguments.json, "Print a receipt instead of the text");
  add(run, "--dump-logits", "DIR", "Write each token's raw f32 logits to DIR/step_N.bin",
      into(arguments.dump_folder));
  run.add_flag("-v,--verbose", arguments.verbose,
               "Report which ops run where, token counts and speeds");
  add_engine_options(run, arguments.model.engine);
  run.callback([&] {
    for (const CLI::Option* option : run.parse_order()) {
      arguments.flags_given.insert(option->get_single_name());
    }
    run_command(arguments);
  });
}

void add_bench(CLI::App& app, BenchArguments& arguments) {
  CLI::App& bench = *app.add_subcommand("bench", "Measure prefill and decode speed");
  add_model(bench, arguments.model.name);
  add_count(bench, "-p,--prefill", "Prompt tokens; 0: skip", arguments.prefill, 0);
  add_count(bench, "-n,--decode", "Generated tokens; 0: skip", arguments.decode, 0);
  add_count(bench, "-d,--depth", "Tokens already in the context", arguments.depth, 0);
  add_count(bench, "--parallel", "Sequences at once; speeds are totals", arguments.parallel, 1);
  add_count(bench, "-r,--repetitions", "Timed repetitions", arguments.repetitions, 1);
  bench.add_flag("--json", arguments.json, "Print the figures as JSON");
  add_engine_options(bench, arguments.model.engine);
  bench.callback([&arguments] { bench_command(arguments); });
}

void add_locate(CLI::App& app, LocateArguments& arguments, int& status) {
  CLI::App& locate =
      *app.add_subcommand("locate", "Name the first op at which two backends differ");
  add_model(locate, arguments.model);
  for (const int side : {0, 1}) {
    add(locate, side == 0 ? "FIRST" : "SECOND", "",
        "BACKEND or BACKEND:DEVICE, such as cuda:1 or cpu:avx2", into(arguments.backends[side]))
        ->required();
  }
  add(locate, "--tokens", "FILE", "A JSON array of ids to run [150 random ones]",
      into(arguments.token_file));
  add_count(locate, "--chunk", "Tokens in one step; the last one always runs alone",
            arguments.chunk, 1);
  add_function_options(locate, arguments.function);
  locate.callback([&] { status = locate_command(arguments) ? 0 : 1; });
}

void add_texts(CLI::App& command, const std::string& name, EmbedArguments& arguments) {
  // CLI11's usual way to take any number would read the text "[a, b]" as a list of two.
  constexpr int kMoreThanFitACommandLine = 1 << 22;
  add(command, name, "", "With none, each line of --file or of piped input is one",
      [&arguments](const std::string& text) { arguments.texts.push_back(text); })
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->expected(kMoreThanFitACommandLine, -1);
  add(command, "-f,--file", "FILE", "Read one from each line; -: standard input",
      into(arguments.file));
  command.add_flag("--truncate", arguments.truncate, "Cut what does not fit the context");
  add_count(command, "--parallel", "Texts at once", arguments.parallel, 1);
  add_engine_options(command, arguments.model.engine);
}

void add_embedding_tools(CLI::App& app, EmbedArguments& arguments) {
  CLI::App& embed = *app.add_subcommand("embed", "Print texts' embeddings as JSON");
  add_model(embed, arguments.model.name);
  add(embed, "--pooling", "NAME", "mean, cls, last or rank [the model's own]",
      [&arguments](const std::string& name) { arguments.options.pooling = parse_pooling(name); });
  embed.add_flag_callback(
      "--no-normalize", [&arguments] { arguments.options.normalize = false; },
      "Do not scale each to a length of 1");
  add_texts(embed, "TEXT", arguments);
  embed.callback([&arguments] { embed_command(arguments); });

  CLI::App& rerank = *app.add_subcommand("rerank", "Sort documents by relevance to a query");
  add_model(rerank, arguments.model.name);
  add(rerank, "QUERY", "", "What the documents are judged against", into(arguments.query))
      ->required();
  add_count(rerank, "--top", "Print only the best; 0: all", arguments.top, 0);
  add_texts(rerank, "DOCUMENT", arguments);
  rerank.callback([&arguments] { rerank_command(arguments); });
}

// Of the commands that take only a few.
struct ToolArguments {
  std::string model;
  std::string input = "-";
  TemplateArguments chat_template;
};

void add_text_tools(CLI::App& app, ToolArguments& arguments) {
  CLI::App& tokenize = *app.add_subcommand("tokenize", "Print a text's token ids as a JSON array");
  add_model(tokenize, arguments.model);
  add(tokenize, "-f,--file", "FILE", "The text [standard input]", into(arguments.input));
  tokenize.callback([&arguments] { tokenize_command(arguments.model, arguments.input); });

  CLI::App& render = *app.add_subcommand("template", "Print the prompt for a chat request");
  add_model(render, arguments.model);
  add(render, "-f,--file", "FILE", "An OpenAI-style request, as JSON [standard input]",
      into(arguments.input));
  add_template_options(render, arguments.chat_template);
  render.callback([&arguments] {
    template_command(arguments.model, arguments.input, arguments.chat_template);
  });
}

void add_store_tools(CLI::App& app, StoreArguments& arguments, int& status) {
  const Reader read_name = [&](const std::string& name) { arguments.models.push_back(name); };
  const auto add_names = [&](CLI::App& command, std::string_view help) {
    CLI::Option* names = add(command, "NAME", "", help, read_name);
    return names->expected(1, -1)->allow_extra_args();
  };
  CLI::App& pull = *app.add_subcommand("pull", "Download or repair models, and print their paths");
  add_names(pull, "A tag that `isobit list` shows, or owner/repo[:QUANT]")->required();
  pull.callback([&] { pull_command(arguments); });

  CLI::App& list = *app.add_subcommand("list", "List the models here, and the tags to pull");
  list.add_flag("--stored", arguments.stored_only, "Leave out the tags");
  list.callback([&] { list_command(arguments); });

  CLI::App& show = *app.add_subcommand("show", "Describe a model");
  add(show, "MODEL", "", "A stored model, a tag or a GGUF file", read_name)->required();
  show.callback([&] { show_command(arguments); });
  for (CLI::App* command : {&list, &show})
    command->add_flag("--json", arguments.json, "Print JSON");

  CLI::App& check = *app.add_subcommand("check", "Hash stored models again, to find damage");
  add_names(check, "As `isobit list` shows it [all]");
  check.callback([&] { status = check_command(arguments) ? 0 : 1; });

  CLI::App& remove = *app.add_subcommand("rm", "Delete models from the store");
  add_names(remove, "As `isobit list` shows it")->required();
  remove.callback([&] { remove_command(arguments); });

  CLI::App& convert = *app.add_subcommand("convert", "Write a model as a GGUF file, quantized");
  add(convert, "SRC", "", "GGUF file, safetensors folder, tag or owner/repo[:QUANT]", read_name)
      ->required();
  add(convert, "OUT", "", "The GGUF file to write", into(arguments.output))->required();
  add(convert, "--type", "TYPE",
      with_default("f32, f16, bf16, q8_0, q6_k, q5_k_m, q4_k_m or q4_0", arguments.type),
      into(arguments.type));
  convert.callback([&] { convert_command(arguments); });
}

}  // namespace

int run_command_line(int argument_count, const char* const* arguments) {
  CLI::App app("Runs GGUF language models, with the same logits on every backend.", "isobit");
  app.set_version_flag("--version",
                       concat("isobit " ISOBIT_VERSION ", numerics ", kNumericsVersion));
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(30);
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");

  RunArguments run;
  EmbedArguments embed;
  BenchArguments bench;
  LocateArguments locate;
  ToolArguments tools;
  StoreArguments store;
  int status = 0;
  add_run(app, run);
  add_embedding_tools(app, embed);
  add_text_tools(app, tools);
  add_bench(app, bench);
  add_locate(app, locate, status);
  add_store_tools(app, store, status);
  app.add_subcommand("devices", "List the backends and devices that this build can use")
      ->callback(devices_command);
  app.footer(
      "`isobit COMMAND --help` lists a command's options. To start:\n"
      "  isobit run HuggingFaceTB/SmolLM2-360M-Instruct");

  try {
    app.parse(argument_count, arguments);
    if (app.get_subcommands().empty()) fail("no command given; see isobit --help");
  } catch (const CLI::CallForVersion& version) {
    print(concat(version.what(), '\n'));
  } catch (const CLI::CallForHelp&) {
    print(app.help());
  } catch (const CLI::ParseError& error) {
    const auto commands = app.get_subcommands();
    const bool has_loose_words =
        error.get_exit_code() == static_cast<int>(CLI::ExitCodes::ExtrasError) &&
        app.got_subcommand("run") &&
        std::ranges::none_of(app.remaining(true),
                             [](const std::string& word) { return word.starts_with('-'); });
    fail(error.what(), has_loose_words ? " (a prompt goes in quotes)" : "", "; see isobit ",
         commands.empty() ? "" : commands.front()->get_name() + " ", "--help");
  }
  return status;
}

}  // namespace isobit::cli
