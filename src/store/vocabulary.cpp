#include "store/vocabulary.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <set>

#include "base/log.h"
#include "gguf/file.h"
#include "store/limits.h"
#include "text/keys.h"
#include "text/tokenizer.h"

namespace isobit::store {
namespace {

// The files that have a say in the tokenizer.
struct Sources {
  explicit Sources(const SourceFiles& all)
      : files(all),
        tokenizer(all.json("tokenizer.json")),
        settings(all.json("tokenizer_config.json")),
        special_tokens(all.json("special_tokens_map.json")),
        config(all.json("config.json")),
        generation(all.json("generation_config.json")) {}

  const SourceFiles& files;
  Field tokenizer;
  Field settings;
  Field special_tokens;
  Field config;
  Field generation;
};

// tokenizer.model comes first, for its true scores, unless tokenizer.json is of another kind.
BaseVocabulary read_base(const Sources& sources) {
  const std::string* model = sources.files.find("tokenizer.model");
  if (model != nullptr && !is_byte_level(sources.tokenizer)) {
    return with_context("tokenizer.model", [&] { return read_sentencepiece(*model); });
  }
  if (!sources.tokenizer) fail("found neither tokenizer.json nor tokenizer.model");
  return read_tokenizer_json(sources.tokenizer);
}

// Publishers often leave "special" unset on markers such as <|tool_call|>.
bool looks_special(std::string_view text) {
  return (text.starts_with("<|") && text.ends_with("|>")) ||
         (text.starts_with("<｜") && text.ends_with("｜>"));
}

void place_added_tokens(const Sources& sources, std::vector<Piece>& pieces) {
  std::set<size_t> beyond;
  const auto place = [&](size_t id, const std::string& text, const Field& flags) {
    if (id >= pieces.size()) {
      beyond.insert(id);
      return;
    }
    const bool is_control = flags["special"].flag(false) || looks_special(text);
    pieces[id] = {text, pieces[id].score, is_control ? PieceType::control : PieceType::user_defined,
                  flags["lstrip"].flag(false), flags["rstrip"].flag(false)};
  };
  const Field no_flags = Field::absent("");
  sources.files.json("added_tokens.json").for_each_member([&](const auto& text, const Field& id) {
    place(id.integer(0, kMaxVocabulary), text, no_flags);
  });
  const Field by_id = sources.settings["added_tokens_decoder"];
  by_id.for_each_member([&](const std::string& key, const Field& token) {
    size_t id = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), id);
    if (error != std::errc() || *end != '\0') token.expected("a token id as its key");
    place(id, token["content"].text(), token);
  });
  sources.tokenizer["added_tokens"].for_each_item([&](const Field& token) {
    place(token["id"].integer(0, kMaxVocabulary), token["content"].text(), token);
  });
  if (!beyond.empty()) {
    log_line("leaving out ", beyond.size(), " added tokens beyond vocab_size ", pieces.size());
  }
}

std::vector<int32_t> ids_with(bool Piece::*flag, const std::vector<Piece>& pieces) {
  std::vector<int32_t> ids;
  for (int32_t id = 0; id < std::ssize(pieces); ++id) {
    if (pieces[id].*flag) ids.push_back(id);
  }
  return ids;
}

void write_space_rules(const Sources& sources, const BaseVocabulary& vocabulary,
                       gguf::Writer& writer) {
  const std::vector<int32_t> left = ids_with(&Piece::strips_left, vocabulary.pieces);
  if (!left.empty()) writer.set_i32s(kLeftStripKey, left);
  // Written even if empty, since the tokenizer has a guess for files that do not say.
  writer.set_i32s(kRightStripKey, ids_with(&Piece::strips_right, vocabulary.pieces));

  std::string scheme = sources.tokenizer || sources.settings["legacy"].flag(true) ? "" : "first";
  for (const Field& step : steps_of(sources.tokenizer["pre_tokenizer"], "pretokenizers")) {
    if (step["type"].text() == "Metaspace") scheme = step["prepend_scheme"].text("always");
  }
  const bool adds_prefix = !vocabulary.byte_level && scheme != "never" &&
                           sources.settings["add_prefix_space"].flag(vocabulary.add_space_prefix);
  writer.set_flag("tokenizer.ggml.add_space_prefix", adds_prefix);
  if (adds_prefix && !scheme.empty()) writer.set_text(kPrependSchemeKey, scheme);
}

void write_pieces(const BaseVocabulary& vocabulary, gguf::Writer& writer) {
  std::vector<std::string> texts;
  std::vector<float> scores;
  std::vector<int32_t> types;
  for (const Piece& piece : vocabulary.pieces) {
    const bool is_gap = piece.text.empty();
    texts.push_back(is_gap ? "[PAD" + std::to_string(texts.size()) + "]" : piece.text);
    scores.push_back(piece.score);
    types.push_back(static_cast<int32_t>(is_gap ? PieceType::unused : piece.type));
  }
  writer.set_text("tokenizer.ggml.model", vocabulary.byte_level ? "gpt2" : "llama");
  writer.set_text("tokenizer.ggml.pre", vocabulary.pre_tokenizer);
  writer.set_texts("tokenizer.ggml.tokens", texts);
  writer.set_i32s("tokenizer.ggml.token_type", types);
  if (vocabulary.byte_level) {
    writer.set_texts("tokenizer.ggml.merges", vocabulary.merges);
  } else {
    writer.set_f32s("tokenizer.ggml.scores", scores);
  }
}

// One id or a list of them. Configs write -1, or an id past the end, to mean none.
std::vector<int64_t> read_ids(const Field& field, int64_t size) {
  std::vector<int64_t> ids;
  const auto add = [&](const Field& item) {
    const int64_t id = item.integer(-1, INT32_MAX);
    if (id >= 0 && id < size) ids.push_back(id);
  };
  if (field.is_list()) {
    field.for_each_item(add);
  } else if (field) {
    add(field);
  }
  return ids;
}

// The token that the tokenizer names for a role such as "bos", or else the one the model does.
std::optional<int64_t> find_special(const Sources& sources, const std::vector<Piece>& pieces,
                                    const std::string& role) {
  const std::string key = role + "_token";
  if (const Field token = sources.settings[key].otherwise(sources.special_tokens[key])) {
    const std::string text = token.is_text() ? token.text() : token["content"].text();
    const auto found = std::find_if(pieces.begin(), pieces.end(),
                                    [&](const Piece& piece) { return piece.text == text; });
    if (!text.empty() && found != pieces.end()) return found - pieces.begin();
  }
  const Field field = sources.config[key + "_id"].otherwise(sources.generation[key + "_id"]);
  const std::vector<int64_t> ids = read_ids(field, std::ssize(pieces));
  return ids.empty() ? std::nullopt : std::optional(ids[0]);
}

bool adds_bos(const Sources& sources) {
  for (const Field& step : steps_of(sources.tokenizer["post_processor"], "processors")) {
    if (step["type"].text() == "TemplateProcessing") {
      return step["single"].item(0).has("SpecialToken");
    }
  }
  return sources.settings["add_bos_token"].flag(!sources.tokenizer);
}

void write_special_ids(const Sources& sources, const std::vector<Piece>& pieces,
                       gguf::Writer& writer) {
  const auto set_id = [&](const char* role, std::optional<int64_t> id) {
    if (id) writer.set_u32(concat("tokenizer.ggml.", role, "_token_id"), *id);
  };
  const auto bos = find_special(sources, pieces, "bos");
  set_id("bos", bos);
  set_id("unknown", find_special(sources, pieces, "unk"));
  set_id("padding", find_special(sources, pieces, "pad"));
  writer.set_flag("tokenizer.ggml.add_bos_token", bos && adds_bos(sources));

  std::vector<int64_t> ends;
  if (const auto eos = find_special(sources, pieces, "eos")) ends.push_back(*eos);
  std::set<int64_t> seen(ends.begin(), ends.end());
  const Field listed = sources.generation["eos_token_id"].otherwise(sources.config["eos_token_id"]);
  for (const int64_t id : read_ids(listed, std::ssize(pieces))) {
    if (seen.insert(id).second) ends.push_back(id);
  }
  constexpr std::array kEndRoles = {"eos", "eot", "eom"};
  for (size_t i = 0; i < ends.size(); ++i) {
    if (i < kEndRoles.size()) {
      set_id(kEndRoles[i], ends[i]);
    } else {
      log_line("a GGUF names three end tokens, so ", quote(pieces[ends[i]].text), " is not one");
    }
  }
}

void write_chat_templates(const Sources& sources, gguf::Writer& writer) {
  constexpr char kKey[] = "tokenizer.chat_template";
  const Field templates = sources.settings["chat_template"];
  if (const std::string* file = sources.files.find("chat_template.jinja")) {
    writer.set_text(kKey, *file);
  } else if (templates.is_list()) {
    std::vector<std::string> names;
    templates.for_each_item([&](const Field& entry) {
      const std::string name = entry["name"].text();
      if (name != "default") names.push_back(name);
      writer.set_text(name == "default" ? kKey : concat(kKey, ".", name), entry["template"].text());
    });
    if (!names.empty()) writer.set_texts("tokenizer.chat_templates", names);
  } else if (templates) {
    writer.set_text(kKey, templates.text());
  }
}

}  // namespace

void write_vocabulary(const SourceFiles& files, int64_t size, gguf::Writer& writer) {
  const Sources sources(files);
  BaseVocabulary vocabulary = read_base(sources);
  if (std::ssize(vocabulary.pieces) > size) {
    sources.config["vocab_size"].expected(
        concat("at least the tokenizer's ", vocabulary.pieces.size(), " tokens"));
  }
  vocabulary.pieces.resize(size);
  place_added_tokens(sources, vocabulary.pieces);
  write_pieces(vocabulary, writer);
  write_special_ids(sources, vocabulary.pieces, writer);
  write_space_rules(sources, vocabulary, writer);
  write_chat_templates(sources, writer);

  // Better refused now than each time the converted file is loaded.
  const std::vector<uint8_t> bytes = writer.to_bytes();
  const Tokenizer loadable(gguf::File(bytes, "the converted tokenizer").metadata());
}

}  // namespace isobit::store
