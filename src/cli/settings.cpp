#include "cli/settings.h"

#include <algorithm>
#include <array>
#include <random>

#include "base/fail.h"
#include "cli/number.h"
#include "text/stop_matcher.h"

namespace isobit::cli {
namespace {

using Texts = std::vector<std::string>;
using Kind = Parameter::Kind;

template <auto kField>
constexpr Parameter sampling_number(std::string_view name, std::string_view help) {
  using Number = std::remove_cvref_t<decltype(std::declval<SamplingOptions>().*kField)>;
  return {
      name,
      Kind::number,
      std::is_integral_v<Number> ? "N" : "X",
      help,
      [](Settings& settings, std::string_view text) {
        settings.reply.sampling.*kField = parse_number<Number>(text);
      },
      [](const Settings& settings) { return Texts{number_text(settings.reply.sampling.*kField)}; }};
}

void set_max_tokens(Settings& settings, std::string_view text) {
  const int limit = parse_number<int>(text);
  if (limit < -1) fail("expected 0 or more, or -1 for no limit, found ", limit);
  settings.reply.max_tokens = limit;
}

void add_stop(Settings& settings, std::string_view text) {
  const StopMatcher refuses_bad_stops({std::string(text)});
  settings.reply.stops.emplace_back(text);
}

void set_ignore_eos(Settings& settings, std::string_view text) {
  if (text != "true" && text != "false") fail("expected true or false, found ", quote(text));
  settings.reply.ignore_eos = text == "true";
}

void add_bias(Settings& settings, std::string_view text) {
  const size_t equals = text.find('=');
  if (equals == std::string_view::npos) {
    fail("expected ID=BIAS, such as 15=-inf, found ", quote(text));
  }
  const auto token = parse_number<Token>(text.substr(0, equals));
  settings.reply.sampling.logit_bias[token] = parse_number<float>(text.substr(equals + 1));
}

Texts get_biases(const Settings& settings) {
  Texts texts;
  for (const auto& [token, bias] : settings.reply.sampling.logit_bias) {
    texts.push_back(concat(token, '=', number_text(bias)));
  }
  return texts;
}

constexpr std::array kParameters = {
    Parameter{
        "max-tokens", Kind::number, "N", "Most tokens in a reply; -1: no limit", set_max_tokens,
        [](const Settings& settings) { return Texts{number_text(settings.reply.max_tokens)}; }},
    sampling_number<&SamplingOptions::temperature>("temp", "Temperature; 0: the likeliest token"),
    sampling_number<&SamplingOptions::top_k>("top-k", "Keep the N likeliest tokens; 0: off"),
    sampling_number<&SamplingOptions::top_p>("top-p", "Keep this much probability; 1: off"),
    sampling_number<&SamplingOptions::min_p>("min-p", "Drop tokens below X times the top; 0: off"),
    Parameter{"seed", Kind::number, "N", "Seed of the sampler; one is picked if absent",
              [](Settings& settings, std::string_view text) {
                settings.seed = parse_number<uint64_t>(text);
              },
              [](const Settings& settings) {
                return settings.seed ? Texts{number_text(*settings.seed)} : Texts();
              }},
    Parameter{"stop", Kind::list, "TEXT", "End the reply just before TEXT; repeatable", add_stop,
              [](const Settings& settings) { return settings.reply.stops; }},
    Parameter{"ignore-eos", Kind::flag, "", "Go on past end tokens", set_ignore_eos,
              [](const Settings& settings) {
                return Texts{settings.reply.ignore_eos ? "true" : "false"};
              }},
    sampling_number<&SamplingOptions::repeat_penalty>("repeat-penalty",
                                                      "Penalty on recent tokens; 1: off"),
    sampling_number<&SamplingOptions::repeat_last_n>("repeat-last-n",
                                                     "How many tokens are recent; -1: all"),
    sampling_number<&SamplingOptions::frequency_penalty>("frequency-penalty",
                                                         "Penalty for each use in the reply"),
    sampling_number<&SamplingOptions::presence_penalty>("presence-penalty",
                                                        "Penalty for any use in the reply"),
    Parameter{"logit-bias", Kind::list, "ID=BIAS", "Add to a logit; -inf bans; repeatable",
              add_bias, get_biases},
};

}  // namespace

ReplyOptions Settings::for_next_reply() const {
  ReplyOptions options = reply;
  if (seed) {
    options.sampling.seed = *seed;
  } else if (reply.sampling.temperature != 0) {
    // 32 bits, so that it survives readers that hold a JSON number in a double.
    options.sampling.seed = std::random_device()();
  }
  return options;
}

std::span<const Parameter> parameters() { return kParameters; }

const Parameter* lookup_parameter(std::string name) {
  std::ranges::replace(name, '_', '-');
  if (name == "temperature") name = "temp";
  if (name == "n" || name == "num-predict") name = "max-tokens";
  for (const Parameter& parameter : kParameters) {
    if (parameter.name == name) return &parameter;
  }
  return nullptr;
}

const Parameter& find_parameter(const std::string& name) {
  if (const Parameter* parameter = lookup_parameter(name)) return *parameter;
  std::vector<std::string_view> names;
  names.reserve(kParameters.size());
  for (const Parameter& parameter : kParameters) names.push_back(parameter.name);
  fail("unknown setting ", quote(name), "; there are ", join(names));
}

Settings without(const Settings& settings, const Parameter& parameter) {
  Settings rest;
  for (const Parameter& other : kParameters) {
    if (&other == &parameter) continue;
    for (const std::string& text : other.get(settings)) other.set(rest, text);
  }
  return rest;
}

}  // namespace isobit::cli
