// GPT-2's scheme: words are cut out by patterns, and their bytes merged by a ranked list of pairs.

#include <algorithm>
#include <array>
#include <bit>

#include "base/fail.h"
#include "families/family.h"
#include "text/keys.h"
#include "text/merge_table.h"
#include "text/pre_tokenizer.h"
#include "text/subword_model.h"
#include "text/unicode.h"

namespace isobit {
namespace {

constexpr std::string_view kPreKey = "tokenizer.ggml.pre";

// A vocabulary spells each byte as a visible character: itself in Latin-1 if that is visible, and
// otherwise the next from U+0100 on.
class ByteAlphabet {
 public:
  ByteAlphabet() {
    bytes_.fill(-1);
    int next = 0x100;
    for (int byte = 0; byte < 256; ++byte) {
      const bool visible = (byte > 0x20 && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
      const int code = visible ? byte : next++;
      bytes_[code] = byte;
      if (code >= 0x80) letters_[byte] += static_cast<char>(0xc0 | code >> 6);
      letters_[byte] += static_cast<char>(code < 0x80 ? code : 0x80 | (code & 0x3f));
    }
  }

  std::string spell(std::string_view bytes) const {
    std::string spelling;
    for (const unsigned char byte : bytes) spelling += letters_[byte];
    return spelling;
  }

  // A spelling with other characters in it stands for itself.
  std::string read(std::string_view spelling) const {
    std::string bytes;
    for (size_t at = 0; at < spelling.size(); ++at) {
      int code = static_cast<unsigned char>(spelling[at]);
      if (code >= 0x80) {
        if (code < 0xc2 || code > 0xc5 || ++at == spelling.size()) return std::string(spelling);
        code = (code & 0x1f) << 6 | (spelling[at] & 0x3f);
      }
      if (bytes_[code] < 0) return std::string(spelling);
      bytes += static_cast<char>(bytes_[code]);
    }
    return bytes;
  }

 private:
  std::array<std::string, 256> letters_;
  std::array<int, 0x180> bytes_{};  // by code point; -1 outside the alphabet
};

// Ollama's files often say "default", or nothing, where the family or the vocabulary leaves no
// doubt.
PreTokenizer read_pre_tokenizer(const gguf::Metadata& metadata, const Vocabulary& vocabulary) {
  constexpr Token kLlama3Header = 128006;
  const TokenizerHabits& habits = tokenizer_habits(metadata);
  const std::string_view sign = habits.sign_of_pre_tokenizer;
  std::string_view usual =
      sign.empty() || vocabulary.find(sign) != kNoToken ? habits.pre_tokenizer : "";
  if (usual.empty() && vocabulary.find("<|start_header_id|>") == kLlama3Header) usual = "llama-bpe";
  const std::string_view said = metadata.text(kPreKey, "default");
  const bool means_usual = !usual.empty() && (said == "default" || said == habits.misnamed_as);
  const std::string_view name = means_usual ? usual : metadata.text(kPreKey);
  return with_context("key " + quote(kPreKey), [&] { return PreTokenizer(name); });
}

class ByteLevelBpe final : public SubwordModel {
 public:
  ByteLevelBpe(const gguf::Metadata& metadata, const Vocabulary& vocabulary)
      : vocabulary_(vocabulary),
        pre_tokenizer_(read_pre_tokenizer(metadata, vocabulary)),
        nfc_(metadata.flag(kNfcKey, pre_tokenizer_.steps().nfc)),
        ignores_merges_(metadata.flag(kIgnoreMergesKey, pre_tokenizer_.steps().ignore_merges)),
        // llama.cpp's converter respells an added "Ċ" as a line end, but not in the merges.
        merges_(metadata, vocabulary, [this](std::string_view absent) {
          const Token token = vocabulary_.find(alphabet_.read(absent));
          return token != kNoToken && vocabulary_.kind(token) != TokenKind::normal ? token
                                                                                   : kNoToken;
        }) {
    for (int byte = 0; byte < 256; ++byte) {
      byte_tokens_[byte] = find_word(std::string(1, static_cast<char>(byte)));
    }
  }

  std::string_view prefix(std::string_view /*text*/, bool /*starts_prompt*/) const override {
    return {};
  }

  std::string normalize(std::string_view text) const override {
    return nfc_ ? to_nfc(text) : std::string(text);
  }

  void encode(std::string_view text, TokenList& tokens) const override {
    Merger merger;
    std::vector<Symbol> symbols;
    // Most of a long text's words have come before, and their tokens are copied from there.
    struct Seen {
      std::string_view word;
      size_t first;
      size_t end;
    };
    std::vector<Seen> seen(std::bit_ceil(std::min<size_t>(text.size() / 4, 1 << 14)));
    pre_tokenizer_.split(text, [&](std::string_view word) {
      tokens.begin_word(word.size());
      Seen& last = seen[std::hash<std::string_view>()(word) & (seen.size() - 1)];
      if (last.word == word) {
        for (size_t at = last.first; at < last.end; ++at) tokens.ids.push_back(tokens.ids[at]);
        return;
      }
      const Token whole = ignores_merges_ ? find_word(word) : kNoToken;
      if (whole != kNoToken) return tokens.ids.push_back(whole);
      symbols.clear();
      for (int32_t at = 0; at < std::ssize(word); ++at) {
        const Token token = byte_tokens_[static_cast<unsigned char>(word[at])];
        // SmolLM2 has no token for some bytes, and its own tokenizer leaves them out.
        if (token != kNoToken) symbols.push_back({token, at, at + 1});
      }
      merger.merge(symbols, [this](const Symbol& left, const Symbol& right) {
        return merges_.find(left.token, right.token);
      });
      last = {word, tokens.ids.size(), tokens.ids.size() + symbols.size()};
      for (const Symbol& symbol : symbols) tokens.ids.push_back(symbol.token);
    });
  }

  std::string decode(Token token) const override {
    const std::string_view spelling = vocabulary_.spelling(token);
    // Added tokens are stored as plain text.
    return vocabulary_.kind(token) == TokenKind::normal ? alphabet_.read(spelling)
                                                        : std::string(spelling);
  }

  bool adds_bos_by_default() const override { return pre_tokenizer_.adds_bos(); }

 private:
  Token find_word(std::string_view bytes) const {
    const Token token = vocabulary_.find(alphabet_.spell(bytes));
    return vocabulary_.is_text(token) ? token : kNoToken;
  }

  const Vocabulary& vocabulary_;
  PreTokenizer pre_tokenizer_;
  bool nfc_;
  bool ignores_merges_;
  ByteAlphabet alphabet_;
  MergeTable merges_;
  std::array<Token, 256> byte_tokens_{};
};

}  // namespace

std::unique_ptr<SubwordModel> load_byte_level_bpe(const gguf::Metadata& metadata,
                                                  const Vocabulary& vocabulary) {
  return std::make_unique<ByteLevelBpe>(metadata, vocabulary);
}

}  // namespace isobit
