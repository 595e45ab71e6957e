#include "receipts/receipt.h"

#include <array>
#include <charconv>
#include <cmath>

#include "base/escape.h"
#include "base/fail.h"
#include "generation/settings.h"
#include "generation/speed.h"
#include "io/json.h"
#include "io/sha256.h"

namespace isobit {
namespace {

// 0.95f is written 0.95, not 0.949999988079071. JSON has no number for an infinity.
Json float_json(float value) {
  if (std::isinf(value)) return value < 0 ? "-inf" : "inf";
  std::array<char, 32> text{};
  const char* end = std::to_chars(text.data(), text.data() + text.size(), value).ptr;
  double shortest = 0;
  std::from_chars(text.data(), end, shortest);
  // A reader rounds twice, through a double, and must still arrive at `value`.
  return static_cast<float>(shortest) == value ? shortest : static_cast<double>(value);
}

Json constraint_json(const Constraint& constraint) {
  if (constraint.grammar.empty()) return nullptr;
  return {{"gbnf", constraint.grammar},
          {"after", constraint.after},
          {"opener", constraint.opener},
          {"triggers", constraint.triggers}};
}

Json sampling_json(const TextRequest& request) {
  const SamplingOptions& sampling = request.options.sampling;
  Json biases = Json::object();
  for (const auto& [token, bias] : sampling.logit_bias) {
    biases[std::to_string(token)] = float_json(bias);
  }
  const Settings settings = {request.options};
  Json all;
  for (const Setting& row : all_settings()) {
    if (row.is_optional && row.is_default(settings)) continue;
    if (row.real != nullptr) all[std::string(row.key)] = float_json(sampling.*row.real);
    if (row.integer != nullptr) all[std::string(row.key)] = sampling.*row.integer;
  }
  all.update({
      {"logit_bias", biases},
      {"choice", sampling.choice},
      {"max_tokens", request.options.max_tokens},
      {"stop", request.options.stops},
      {"ignore_eos", request.options.ignore_eos},
      {"grammar", constraint_json(request.options.constraint)},
      {"starts_text", request.starts_text},
      {"forced", !request.forced.empty()},
  });
  const ReplyOptions& options = request.options;
  if (!options.dry_breakers.empty()) all["dry_sequence_breakers"] = options.dry_breakers;
  if (options.plain_stops && !options.stops.empty()) all["plain_stops"] = true;
  return all;
}

Json timings_json(const TextRequest& request, const TextResult& result, double load_s) {
  const Speed prefill = prefill_speed(request, result);
  const Speed decode = decode_speed(result);
  return {
      {"load_s", load_s},
      {"reused_tokens", result.reused_tokens},
      {"prefill_tokens", prefill.tokens},
      {"prefill_s", prefill.seconds},
      {"prefill_tps", prefill.tokens_per_second()},
      {"decode_tokens", decode.tokens},
      {"decode_s", decode.seconds},
      {"decode_tps", decode.tokens_per_second()},
      {"drafted", result.drafted},
      {"accepted", result.accepted},
  };
}

// Strings, since many readers hold a JSON number in a double.
std::vector<std::string> in_hexadecimal(std::span<const uint64_t> row_hashes) {
  std::vector<std::string> texts;
  for (const uint64_t hash : row_hashes) texts.push_back(row_hash_text(hash));
  return texts;
}

}  // namespace

std::vector<std::pair<std::string, std::string>> function_settings(
    const FunctionOptions& function) {
  const auto width = [](auto value) { return value == decltype(value)::int8 ? "int8" : "int16"; };
  const auto format = [](const std::string& value) { return value.empty() ? "none" : value; };
  return {{"act", width(function.activations)},
          {"requant", format(function.requant)},
          {"embd", format(function.embedding)},
          {"kv", concat(width(function.keys), ',', width(function.values))}};
}

std::vector<std::pair<std::string, std::string>> given_settings(const FunctionOptions& function) {
  auto settings = function_settings(function);
  const auto defaults = function_settings({});
  std::erase_if(settings, [&](const auto& setting) {
    if (setting.first == "requant") return function.requant.empty();
    return std::ranges::find(defaults, setting) != defaults.end();
  });
  return settings;
}

std::string changed_settings(const FunctionOptions& function) {
  std::string changed;
  for (const auto& [name, value] : given_settings(function))
    changed += concat(" --", name, ' ', value);
  return changed;
}

Json logits_fingerprint(const std::string& weights_hash, const EngineInfo& engine) {
  Json fingerprint = {
      {"weights", weights_hash},
      {"numerics", kNumericsVersion},
  };
  for (const auto& [name, value] : function_settings(engine.function)) fingerprint[name] = value;
  if (!engine.exact) {
    fingerprint["inexact_backend"] = engine.backend;
    fingerprint["inexact_device"] = engine.device;
  }
  return fingerprint;
}

Json make_fingerprint(const std::string& weights_hash, const EngineInfo& engine,
                      const TextIdentity& text) {
  Json fingerprint = logits_fingerprint(weights_hash, engine);
  fingerprint["tokenizer"] = text.tokenizer;
  fingerprint["end_tokens"] = text.end_tokens;
  fingerprint["template"] = text.chat_template;
  fingerprint["own_template"] = text.own_template;
  return fingerprint;
}

std::string fingerprint_id(const Json& fingerprint) {
  return "fp_" + Sha256().add(fingerprint.dump()).finish().substr(0, 16);
}

std::string row_hash_text(uint64_t hash) { return hex_digits(hash, 16); }

std::string digest(std::span<const uint64_t> row_hashes,
                   std::span<const uint64_t> prompt_row_hashes) {
  Sha256 hash;
  for (const auto rows : {prompt_row_hashes, row_hashes}) {
    hash.add(Bytes(reinterpret_cast<const uint8_t*>(rows.data()), rows.size_bytes()));
  }
  return hash.finish();
}

Json make_receipt(const Json& fingerprint, const TextRequest& request, const TextResult& result,
                  double load_s, std::span<const uint64_t> prompt_row_hashes) {
  Json receipt = {
      {"receipt_version", kReceiptVersion},
      {"text", result.text},
      {"prompt_tokens", request.prompt},
      {"tokens", result.tokens},
      {"finish_reason", finish_reason_name(result.finish_reason)},
      {"seed", request.options.sampling.seed},
      {"sampling", sampling_json(request)},
      {"fingerprint", fingerprint},
      {"row_hashes", in_hexadecimal(result.row_hashes)},
      {"digest", digest(result.row_hashes, prompt_row_hashes)},
  };
  if (!prompt_row_hashes.empty()) receipt["prompt_row_hashes"] = in_hexadecimal(prompt_row_hashes);
  receipt["receipt_hash"] = receipt_hash(receipt);
  receipt["timings"] = timings_json(request, result, load_s);
  return receipt;
}

std::string receipt_hash(nlohmann::json sorted) {
  sorted.erase("timings");
  sorted.erase("receipt_hash");
  return Sha256().add(sorted.dump()).finish();
}

}  // namespace isobit
