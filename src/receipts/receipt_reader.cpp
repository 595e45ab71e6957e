#include "receipts/receipt_reader.h"

#include <cfloat>
#include <charconv>
#include <cmath>
#include <limits>
#include <set>

#include "base/fail.h"
#include "formats/encode.h"
#include "generation/settings.h"
#include "io/json.h"
#include "io/json_shape.h"
#include "receipts/event_stream.h"
#include "receipts/receipt.h"

namespace isobit {
namespace {

[[noreturn]] void refuse(std::string_view expected, const Json& found) {
  fail("expected ", expected, ", found ", quote(found.dump()));
}

template <class Whole>
Whole parse_whole(std::string_view text, int base) {
  Whole value{};
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), value, base);
  if (parsed.ec == std::errc() && parsed.ptr == text.data() + text.size()) return value;
  fail("expected a whole number in range, found ", quote(text));
}

template <class Whole>
void read(Json& json, Whole& value) {
  if (!json.is_number_integer()) refuse("a whole number", json);
  value = parse_whole<Whole>(json.dump(), 10);
}

void read(Json& json, bool& value) {
  if (!json.is_boolean()) refuse("true or false", json);
  value = json.get<bool>();
}

void read(Json& json, std::string& value) {
  if (!json.is_string()) refuse("a string", json);
  value = json.get<std::string>();
}

void read(Json& json, float& value) {
  if (json.is_string() && json.get_ref<const std::string&>() == "-inf") {
    value = -std::numeric_limits<float>::infinity();
    return;
  }
  if (!json.is_number() || std::abs(json.get<double>()) > FLT_MAX) refuse("a number", json);
  // jq and JavaScript write 1.0 as 1. This puts back the spelling that was hashed.
  json = json.get<double>();
  value = static_cast<float>(json.get<double>());
}

template <class Item>
void read(Json& json, std::vector<Item>& items) {
  if (!json.is_array()) refuse("an array", json);
  for (Json& item : json) read(item, items.emplace_back());
}

void read(Json& json, std::map<Token, float>& biases) {
  if (!json.is_object()) refuse("an object", json);
  for (auto entry = json.begin(); entry != json.end(); ++entry) {
    read(entry.value(), biases[parse_whole<Token>(entry.key(), 10)]);
  }
}

class RequiredFields {
 public:
  RequiredFields(Json& object, std::string prefix) : object_(&object), prefix_(std::move(prefix)) {}

  template <class Value>
  void take(const std::string& key, Value& value) {
    Json& json = at(key);
    with_context(prefix_ + key, [&] { read(json, value); });
  }

  template <class Value>
  Value get(const std::string& key) {
    Value value{};
    take(key, value);
    return value;
  }

  Json& at(const std::string& key) {
    if (!has(key)) fail("the field ", prefix_, key, " is missing");
    taken_.insert(key);
    return (*object_)[key];
  }

  bool has(const std::string& key) const { return object_->contains(key); }
  RequiredFields inner(const std::string& key) { return {at(key), prefix_ + key + '.'}; }

  // Another field might have changed the reply.
  void refuse_the_rest() const {
    for (auto entry = object_->begin(); entry != object_->end(); ++entry) {
      if (!taken_.contains(entry.key())) fail("unknown field ", quote(prefix_ + entry.key()));
    }
  }

 private:
  Json* object_;
  std::string prefix_;
  std::set<std::string> taken_;
};

Constraint read_constraint(RequiredFields fields) {
  Constraint constraint;
  fields.take("gbnf", constraint.grammar);
  fields.take("after", constraint.after);
  fields.take("opener", constraint.opener);
  fields.take("triggers", constraint.triggers);
  fields.refuse_the_rest();
  return constraint;
}

void read_sampling(RequiredFields fields, int version, Claim& claim) {
  ReplyOptions& options = claim.request.options;
  SamplingOptions& sampling = options.sampling;
  for (const Setting& row : all_settings()) {
    const std::string key(row.key);
    if (row.is_optional && !fields.has(key)) continue;
    if (row.real != nullptr) fields.take(key, sampling.*row.real);
    if (row.integer != nullptr) fields.take(key, sampling.*row.integer);
  }
  fields.take("logit_bias", sampling.logit_bias);
  fields.take("choice", sampling.choice);
  fields.take("max_tokens", options.max_tokens);
  require_within("sampling.max_tokens", options.max_tokens, -1, INT32_MAX);
  fields.take("stop", options.stops);
  options.plain_stops = version == 1;
  if (fields.has("plain_stops")) fields.take("plain_stops", options.plain_stops);
  if (fields.has("dry_sequence_breakers"))
    fields.take("dry_sequence_breakers", options.dry_breakers);
  fields.take("ignore_eos", options.ignore_eos);
  if (!fields.at("grammar").is_null())
    options.constraint = read_constraint(fields.inner("grammar"));
  fields.take("starts_text", claim.request.starts_text);
  if (fields.get<bool>("forced")) claim.request.forced = claim.result.tokens;
  fields.refuse_the_rest();
}

template <class Width>
Width width_named(std::string_view name) {
  if (name != "int8" && name != "int16") fail("fingerprint: unknown width ", quote(name));
  return name == "int8" ? Width::int8 : Width::int16;
}

void read_fingerprint(RequiredFields fields, int version, Claim& claim) {
  if (const int numerics = fields.get<int>("numerics"); numerics != kNumericsVersion) {
    fail("it was made with numerics version ", numerics, ", and this isobit computes version ",
         kNumericsVersion);
  }
  if (fields.has("inexact_backend")) {
    fail("it was made on ", quote(fields.get<std::string>("inexact_backend")),
         ", a backend whose bits cannot be recomputed");
  }
  fields.take("weights", claim.weights);
  FunctionOptions& function = claim.function;
  function.activations = width_named<ActivationWidth>(fields.get<std::string>("act"));
  const auto widths = fields.get<std::string>("kv");
  function.keys = width_named<KvWidth>(widths.substr(0, widths.find(',')));
  function.values = width_named<KvWidth>(widths.substr(widths.find(',') + 1));
  requant_type(function.requant = fields.get<std::string>("requant"));
  // That would take the default, which the fingerprint does not name.
  if (function.requant.empty()) fail("fingerprint: requant is empty");
  if (const auto name = fields.get<std::string>("embd"); name != "none") {
    embedding_type(function.embedding = name);
  }
  const EngineInfo engine = {.function = function};
  claim.fingerprint_id = fingerprint_id(logits_fingerprint(claim.weights, engine));
  if (version > 1) {
    TextIdentity& text = claim.text.emplace();
    fields.take("tokenizer", text.tokenizer);
    fields.take("end_tokens", text.end_tokens);
    fields.take("template", text.chat_template);
    fields.take("own_template", text.own_template);
    claim.fingerprint_id = fingerprint_id(make_fingerprint(claim.weights, engine, text));
  }
  fields.refuse_the_rest();
}

FinishReason finish_reason_named(std::string_view name) {
  for (const auto reason : {FinishReason::stop, FinishReason::length, FinishReason::cancelled}) {
    if (finish_reason_name(reason) == name) return reason;
  }
  fail("finish_reason: expected stop, length or cancelled, found ", quote(name));
}

std::vector<uint64_t> read_row_hashes(RequiredFields& fields, const std::string& key) {
  std::vector<uint64_t> hashes;
  for (const std::string& hash : fields.get<std::vector<std::string>>(key)) {
    hashes.push_back(with_context(key, [&] { return parse_whole<uint64_t>(hash, 16); }));
  }
  return hashes;
}

Claim read_claim(Json& receipt) {
  RequiredFields fields(receipt, "");
  if (!fields.has("receipt_version")) {
    fail("it holds no receipt; `run --json` prints one, and so does the server if asked for ",
         "\"receipt\": true");
  }
  const int version = fields.get<int>("receipt_version");
  if (version < 1 || version > kReceiptVersion) {
    fail("it has receipt_version ", version, ", and this isobit reads 1 to ", kReceiptVersion);
  }
  const std::string hash_as_written = receipt_hash(receipt);
  Claim claim;
  fields.take("text", claim.result.text);
  fields.take("prompt_tokens", claim.request.prompt);
  if (claim.request.prompt.empty()) fail("prompt_tokens is empty");
  fields.take("tokens", claim.result.tokens);
  claim.result.finish_reason = finish_reason_named(fields.get<std::string>("finish_reason"));
  fields.take("seed", claim.request.options.sampling.seed);
  read_sampling(fields.inner("sampling"), version, claim);
  read_fingerprint(fields.inner("fingerprint"), version, claim);
  claim.result.row_hashes = read_row_hashes(fields, "row_hashes");
  if (version > 1 && fields.has("prompt_row_hashes")) {
    claim.prompt_row_hashes = read_row_hashes(fields, "prompt_row_hashes");
  }
  fields.take("digest", claim.digest);
  fields.take("receipt_hash", claim.receipt_hash);
  if (fields.has("timings")) fields.at("timings");
  fields.refuse_the_rest();
  claim.hash_fits =
      claim.receipt_hash == hash_as_written || claim.receipt_hash == receipt_hash(receipt);
  return claim;
}

void read_one_or_more(Json& held, Claims& claims) {
  if (!held.is_array() || held.empty()) return claims.receipts.push_back(read_claim(held));
  for (Json& receipt : held) claims.receipts.push_back(read_claim(receipt));
}

void read_receipt_or_response(Json document, Claims& claims) {
  // A row of a batch job, or the event that ends a stream of the Responses API.
  for (const char* key : {"response", "body"}) {
    const bool is_inside = !document.contains("receipt") && document.contains(key);
    if (is_inside) document = Json(std::move(document[key]));
  }
  if (!document.contains("receipt") || document.contains("receipt_version")) {
    return claims.receipts.push_back(read_claim(document));
  }
  if (document["model"].is_string()) read(document["model"], claims.model);
  const size_t first = claims.receipts.size();
  read_one_or_more(document["receipt"], claims);
  document.erase("receipt");
  claims.responses.push_back(
      {std::make_shared<const Json>(std::move(document)), first, claims.receipts.size() - first});
}

}  // namespace

Claims read_receipts(std::string_view text, std::string_view name) {
  if (require_json_within(text, name, kMaxJsonDepth, SIZE_MAX) > kMostReceiptValues) {
    fail(name, " holds more than ", kMostReceiptValues, " values");
  }
  std::optional<Json> joined = with_context(name, [&] { return join_stream(text); });
  Json document = joined ? std::move(*joined) : parse_json(text, name);
  if (!document.is_array() || document.empty()) document = Json::array({std::move(document)});
  return with_context(name, [&] {
    Claims claims;
    for (Json& item : document) read_receipt_or_response(std::move(item), claims);
    return claims;
  });
}

}  // namespace isobit
