#include "jinja/lexer.h"

#include <algorithm>
#include <charconv>

#include "base/fail.h"
#include "jinja/unicode.h"

namespace isobit::jinja {
namespace {

using Type = Lexeme::Type;

constexpr size_t kNone = std::string_view::npos;
constexpr size_t kMaxNameSize = 256;
constexpr std::string_view kDecimals = "0123456789";

// As jinja2 does, this drops one line end at the end of the file.
std::string with_plain_line_ends(std::string_view source) {
  std::string plain;
  for (size_t at = 0; at < source.size(); ++at) {
    if (source.substr(at, 2) != "\r\n") plain += source[at] == '\r' ? '\n' : source[at];
  }
  if (plain.ends_with('\n')) plain.pop_back();
  return plain;
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source) {}

  std::vector<Lexeme> run() {
    while (at_ < source_.size()) read_text_and_tag();
    emit(Type::end, "");
    return std::move(lexemes_);
  }

  int line() {
    line_ += std::count(source_.begin() + counted_, source_.begin() + at_, '\n');
    counted_ = at_;
    return line_;
  }

 private:
  bool is_at(size_t at, std::string_view text) const {
    return source_.substr(at).starts_with(text);
  }
  bool one_of(size_t at, std::string_view choices) const {
    return at < source_.size() && choices.find(source_[at]) != kNone;
  }
  size_t after_sign(size_t at) const { return at + (one_of(at, "+-") ? 1 : 0); }
  void emit(Type type, std::string_view text) {
    lexemes_.push_back({type, line(), std::string(text)});
  }
  void emit_until(Type type, size_t end) {
    emit(type, source_.substr(at_, end - at_));
    at_ = end;
  }

  void read_text_and_tag() {
    size_t tag = source_.find('{', at_);
    while (tag != kNone && !one_of(tag + 1, "{%#")) tag = source_.find('{', tag + 1);
    if (tag == kNone) return emit_until(Type::text, source_.size());
    read_text_before(tag);
    if (const size_t end = end_of_word_tag(tag, "raw", false); end != kNone) return read_raw(end);
    const std::string_view opener = source_.substr(tag, 2);
    at_ = after_sign(tag + 2);
    if (opener == "{#") return skip_comment();
    emit(Type::symbol, opener);
    read_code(opener == "{{" ? "}}" : "%}");
  }

  void read_text_before(size_t tag) {
    std::string_view text = source_.substr(at_, tag - at_);
    if (is_at(tag + 2, "-")) {
      text = text.substr(0, skip_space_before(text, text.size()));
    } else if (!is_at(tag + 2, "+") && !is_at(tag, "{{")) {
      const size_t last_line = text.rfind('\n') + 1;
      const bool starts_line = last_line > 0 || at_ == 0 || source_[at_ - 1] == '\n';
      if (starts_line && skip_space(text, last_line) == text.size())
        text = text.substr(0, last_line);
    }
    if (!text.empty()) emit(Type::text, text);
    at_ = tag;
  }

  // Where text resumes if a tag closes at `at`.
  size_t after_closer(size_t at, std::string_view closer, bool trims_line_end) const {
    if (is_at(at, "-") && is_at(at + 1, closer)) return skip_space(source_, at + 3);
    if (trims_line_end && is_at(at, "+") && is_at(at + 1, closer)) return at + 3;
    if (!is_at(at, closer)) return kNone;
    return at + (trims_line_end && is_at(at + 2, "\n") ? 3 : 2);
  }

  // Where text resumes if {% word %} starts at `tag`.
  size_t end_of_word_tag(size_t tag, std::string_view word, bool trims_line_end) const {
    if (!is_at(tag, "{%")) return kNone;
    const size_t start = skip_space(source_, after_sign(tag + 2));
    if (!is_at(start, word)) return kNone;
    return after_closer(skip_space(source_, start + word.size()), "%}", trims_line_end);
  }

  void read_raw(size_t begin) {
    at_ = begin;
    for (size_t tag = begin; (tag = source_.find("{%", tag)) != kNone; ++tag) {
      if (const size_t end = end_of_word_tag(tag, "endraw", true); end != kNone) {
        read_text_before(tag);
        at_ = end;
        return;
      }
    }
    fail("'raw' has no 'endraw'");
  }

  void skip_comment() {
    const size_t closer = source_.find("#}", at_);
    if (closer == kNone) fail("a comment is not closed");
    const bool has_sign = closer > at_ && one_of(closer - 1, "+-");
    at_ = after_closer(closer - (has_sign ? 1 : 0), "#}", true);
  }

  void read_code(std::string_view closer) {
    int open_braces = 0;
    while ((at_ = skip_space(source_, at_)) < source_.size()) {
      const size_t end = open_braces > 0 ? kNone : after_closer(at_, closer, closer == "%}");
      if (end != kNone) {
        emit(Type::symbol, closer);
        at_ = end;
        return;
      }
      open_braces += is_at(at_, "{") ? 1 : is_at(at_, "}") ? -1 : 0;
      if (one_of(at_, kDecimals)) {
        read_number();
      } else if (one_of(at_, "'\"")) {
        read_string();
      } else if (one_of(at_, "+-*/%~[](){}=<>.:|,") || is_at(at_, "!=")) {
        const bool is_long =
            is_at(at_, "//") || is_at(at_, "**") || (one_of(at_, "=!<>") && is_at(at_ + 1, "="));
        emit_until(Type::symbol, at_ + (is_long ? 2 : 1));
      } else {
        read_name();
      }
    }
  }

  void read_name() {
    size_t end = at_;
    for (size_t next = at_; next < source_.size(); end = next) {
      const char32_t c = read_char(source_, next);
      if (c == '_' || is_alphanumeric(c)) continue;
      if (end == at_) fail("unexpected character ", quote(encode_char(c)));
      break;
    }
    if (end - at_ > kMaxNameSize) fail("a name is over the limit of ", kMaxNameSize, " bytes");
    emit_until(Type::name, end);
  }

  size_t after_digits(size_t at, std::string_view digits) const {
    while (one_of(at, digits) || (is_at(at, "_") && one_of(at + 1, digits))) ++at;
    return at;
  }

  void read_number() {
    if (is_at(at_, "0") && one_of(at_ + 1, "bBoOxX")) {
      return emit_until(Type::integer, after_digits(at_ + 2, "0123456789abcdefABCDEF"));
    }
    const size_t whole = after_digits(at_, kDecimals);
    size_t end = whole;
    // In `pairs.0.1` the digits are two subscripts.
    if (source_[at_ - 1] != '.') {
      if (is_at(end, ".") && one_of(end + 1, kDecimals)) end = after_digits(end + 1, kDecimals);
      if (one_of(end, "eE") && one_of(after_sign(end + 1), kDecimals)) {
        end = after_digits(after_sign(end + 1), kDecimals);
      }
    }
    emit_until(end == whole ? Type::integer : Type::real, end);
  }

  void read_string() {
    const char mark = source_[at_];
    std::string text;
    size_t at = at_ + 1;
    while (at < source_.size() && source_[at] != mark) {
      const char c = source_[at++];
      text += c == '\\' && at < source_.size() ? read_escape(at) : std::string(1, c);
    }
    if (at == source_.size()) fail("a string is not closed");
    emit(Type::string, text);
    at_ = at + 1;
  }

  // `at` is just past the backslash.
  std::string read_escape(size_t& at) const {
    const auto read_code_point = [&](size_t most, int base, size_t fewest) {
      const std::string_view digits = source_.substr(at, most);
      uint32_t code = 0;
      const char* end = std::from_chars(digits.begin(), digits.end(), code, base).ptr;
      if (end < digits.begin() + fewest) fail("an escape in a string lacks digits");
      at += end - digits.begin();
      return encode_char(code);
    };
    if (one_of(at, "01234567")) return read_code_point(3, 8, 1);
    const char32_t c = read_char(source_, at);
    if (const size_t place = std::u32string_view(U"\\'\"abfnrtv").find(c); place != kNone) {
      return {"\\'\"\a\b\f\n\r\t\v"[place]};
    }
    if (const size_t place = std::u32string_view(U"xuU").find(c); place != kNone) {
      return read_code_point(2 << place, 16, 2 << place);
    }
    if (c == 'N') fail("the escape \\N is not supported");
    if (c == '\n') return "";
    // jinja2 spells a character past ASCII as an escape, whose backslash this one then cancels.
    return c < 0x80 ? "\\" + encode_char(c) : hex_escape(c);
  }

  std::string_view source_;
  size_t at_ = 0;
  size_t counted_ = 0;
  int line_ = 1;
  std::vector<Lexeme> lexemes_;
};

}  // namespace

std::vector<Lexeme> lex(std::string_view source) {
  const std::string plain = with_plain_line_ends(source);
  Lexer lexer(plain);
  try {
    return lexer.run();
  } catch (const Error& error) {
    fail("line ", lexer.line(), ": ", error.what());
  }
}

}  // namespace isobit::jinja
