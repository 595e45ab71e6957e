// BERT's scheme: text is cut at spaces and punctuation, and each word into the longest tokens
// that fit, from the left. A GGUF spells a word's first token "▁word", and a later one "ing".

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "text/keys.h"
#include "text/subword_model.h"
#include "text/unicode.h"

namespace isobit {
namespace {

bool is_dropped(CodePoint code) {
  if (code == '\t' || code == '\n' || code == '\r') return false;
  const std::string_view category = category_of(code);
  return code == 0xfffd || category == "Cc" || category == "Cf" || category == "Co";
}

bool is_ideograph(CodePoint code) {
  // Extension E starts at U+2B820, but Hugging Face's tokenizers has it at U+2B920.
  constexpr std::array<std::array<CodePoint, 2>, 7> kRanges = {{{0x3400, 0x4dbf},
                                                                {0x4e00, 0x9fff},
                                                                {0xf900, 0xfaff},
                                                                {0x20000, 0x2a6df},
                                                                {0x2a700, 0x2b81f},
                                                                {0x2b920, 0x2ceaf},
                                                                {0x2f800, 0x2fa1f}}};
  return std::any_of(kRanges.begin(), kRanges.end(),
                     [&](const auto& range) { return code >= range[0] && code <= range[1]; });
}

// In ASCII, signs such as '$' and '^' count too.
bool is_punctuation(CodePoint code) {
  const char major = category_of(code)[0];
  return major == 'P' || (major == 'S' && code < 0x80);
}

// Older files do not say, but only a cased vocabulary has a capital letter for a word.
bool is_cased(const Vocabulary& vocabulary) {
  return vocabulary.find(concat(kSpaceSign, 'A')) != kNoToken;
}

class WordPiece final : public SubwordModel {
 public:
  WordPiece(const gguf::Metadata& metadata, const Vocabulary& vocabulary)
      : vocabulary_(vocabulary),
        lowercases_(metadata.flag(kLowercaseKey, !is_cased(vocabulary))),
        strips_accents_(metadata.flag(kStripAccentsKey, lowercases_)),
        unknown_(required(vocabulary.unknown(), "[UNK]")),
        frame_{required(vocabulary.bos(), "[CLS]"), required(vocabulary.separator(), "[SEP]")} {}

  std::string_view prefix(std::string_view /*text*/, bool /*starts_prompt*/) const override {
    return {};
  }

  std::string normalize(std::string_view text) const override {
    std::vector<CodePoint> codes;
    for (const CodePoint code : to_code_points(text)) {
      if (is_ideograph(code)) {
        codes.insert(codes.end(), {' ', code, ' '});
      } else if (!is_dropped(code)) {
        codes.push_back(is_space(code) ? ' ' : code);
      }
    }
    if (strips_accents_) {
      codes = decompose(codes);
      std::erase_if(codes, [](CodePoint code) { return category_of(code) == "Mn"; });
    }
    return to_utf8(lowercases_ ? to_lowercase(codes) : codes);
  }

  void encode(std::string_view text, TokenList& tokens) const override {
    size_t start = 0;
    for (size_t at = 0; at < text.size();) {
      const CodePoint code = code_point_at(text, at);
      const size_t next = at + character_length(text[at]);
      if (code == ' ' || is_punctuation(code)) {
        encode_word(text.substr(start, at - start), tokens);
        if (code != ' ') encode_word(text.substr(at, next - at), tokens);
        start = next;
      }
      at = next;
    }
    encode_word(text.substr(start), tokens);
  }

  std::string decode(Token token) const override {
    const std::string_view spelling = vocabulary_.spelling(token);
    if (!spelling.starts_with(kSpaceSign)) return std::string(spelling);
    return std::string(" ").append(spelling.substr(kSpaceSign.size()));
  }

  bool adds_bos_by_default() const override { return true; }
  std::optional<Frame> fixed_frame() const override { return frame_; }

 private:
  Token required(std::optional<Token> named, std::string_view usual) const {
    const Token token = named.value_or(vocabulary_.find(usual));
    if (token == kNoToken) fail("the WordPiece vocabulary has no ", usual, " token");
    return token;
  }

  // A word that is too long, or any part of which has no token, is unknown as a whole.
  void encode_word(std::string_view word, TokenList& list) const {
    if (word.empty()) return;
    list.begin_word(std::min(word.size(), kMaxWordBytes));  // a longer one is unknown at once
    std::vector<Token>& tokens = list.ids;
    const size_t before = tokens.size();
    if (std::count_if(word.begin(), word.end(), starts_character) > kMaxWordPieceCharacters ||
        !append_pieces(std::string(kSpaceSign).append(word), tokens)) {
      tokens.resize(before);
      tokens.push_back(unknown_);
    }
  }

  bool append_pieces(std::string_view rest, std::vector<Token>& tokens) const {
    for (bool first = true; !rest.empty(); first = false) {
      const size_t least = first ? kSpaceSign.size() + 1 : 1;
      // The text's own space sign must not pass for the start of a word.
      size_t length = !first && rest.starts_with(kSpaceSign) ? kSpaceSign.size() : rest.size();
      while (!is_piece(rest, length)) {
        if (--length < least) return false;
      }
      tokens.push_back(vocabulary_.find(rest.substr(0, length)));
      rest.remove_prefix(length);
    }
    return true;
  }

  bool is_piece(std::string_view text, size_t length) const {
    return (length == text.size() || starts_character(text[length])) &&
           vocabulary_.is_text(vocabulary_.find(text.substr(0, length)));
  }

  const Vocabulary& vocabulary_;
  bool lowercases_;
  bool strips_accents_;
  Token unknown_;
  Frame frame_;
};

}  // namespace

std::unique_ptr<SubwordModel> load_wordpiece(const gguf::Metadata& metadata,
                                             const Vocabulary& vocabulary) {
  return std::make_unique<WordPiece>(metadata, vocabulary);
}

}  // namespace isobit
