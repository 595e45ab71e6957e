#include <algorithm>
#include <cctype>
#include <charconv>
#include <optional>

#include "base/fail.h"
#include "grammar/code_set.h"
#include "grammar/limits.h"
#include "grammar/rules.h"
#include "io/text_file.h"
#include "text/tokenizer.h"

namespace isobit {
namespace {

using Kind = Rules::Kind;

// A piece of the graph. The `next` of its last node is still the end of the rule.
struct Piece {
  int first;
  int last;
};

class Parser {
 public:
  Parser(std::string_view text, const Tokenizer& tokenizer) : text_(text), tokenizer_(tokenizer) {}

  Rules parse() {
    for (skip_space(); at_ < text_.size();) read_rule();
    if (!named_.contains("root")) fail("the grammar has no rule named 'root'");
    std::map<int, std::string> names;
    for (const auto& [name, rule] : named_) {
      names[rule.first] = concat("line ", rule.line, ": rule ", quote(name));
      if (!rule.defined) fail(names[rule.first], " is not defined");
    }
    const Piece root = add({.kind = Kind::call, .next = Rules::kAccept, .target = use("root")});
    rules_.start = root.first;
    rules_.start_after_marker = then(repeat(bytes("\n", "\n"), 0, 2), root).first;
    settle(rules_, names);
    return std::move(rules_);
  }

 private:
  struct Named {
    int first = 0;
    int line = 0;  // of its definition, or else of its first use
    bool defined = false;
  };

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail("line ", line_, ": ", parts...);
  }
  [[noreturn]] void expected(std::string_view what) const {
    const std::string_view rest = text_.substr(at_, text_.find_first_of("\r\n", at_) - at_);
    refuse("expected ", what, ", found ", rest.empty() ? "the end of the line" : quote(rest));
  }

  char peek() const { return at_ < text_.size() ? text_[at_] : '\0'; }
  bool take(std::string_view word) {
    const bool found = text_.substr(at_).starts_with(word);
    at_ += found ? word.size() : 0;
    return found;
  }
  void skip_space() {
    for (bool in_comment = false; at_ < text_.size(); ++at_) {
      const char c = peek();
      in_comment = c == '#' || (in_comment && c != '\n' && c != '\r');
      if (!in_comment && c != ' ' && c != '\t' && c != '\n' && c != '\r') return;
      line_ += c == '\n' ? 1 : 0;
    }
  }
  std::string_view read_name() {
    const size_t begin = at_;
    while (std::isalnum(static_cast<uint8_t>(peek())) != 0 || peek() == '-' || peek() == '_') ++at_;
    return text_.substr(begin, at_ - begin);
  }
  std::optional<int> read_number() {
    if (peek() < '0' || peek() > '9') return std::nullopt;
    int number = INT32_MAX;
    at_ = std::from_chars(&text_[at_], text_.data() + text_.size(), number).ptr - text_.data();
    if (number > kMaxRepetitions) refuse("a number is larger than ", kMaxRepetitions);
    return number;
  }

  Piece add(const Rules::Node& node) {
    if (rules_.nodes.size() == kMaxGrammarNodes) refuse("the grammar is too large");
    const int id = static_cast<int>(rules_.nodes.size());
    rules_.nodes.push_back(node);
    return {id, id};
  }
  Piece then(Piece before, Piece after) {
    rules_.nodes[before.last].next = after.first;
    return {before.first, after.last};
  }
  Piece either(const std::vector<Piece>& pieces) {
    if (pieces.size() < 2) return pieces.empty() ? add({Kind::never}) : pieces[0];
    const Piece joined = add({Kind::pass});
    int first = then(pieces[0], joined).first;
    for (size_t i = 1; i < pieces.size(); ++i) {
      first =
          add({.kind = Kind::fork, .next = then(pieces[i], joined).first, .target = first}).first;
    }
    return {first, joined.last};
  }
  Piece repeat(Piece piece, int least, int most) {
    return add({.kind = Kind::call, .target = piece.first, .least = least, .most = most});
  }
  Piece bytes(std::string_view lowest, std::string_view highest) {
    const auto byte = [&](size_t i) {
      return add({Kind::byte, static_cast<uint8_t>(lowest[i]), static_cast<uint8_t>(highest[i])});
    };
    Piece piece = lowest.empty() ? add({Kind::pass}) : byte(0);
    for (size_t i = 1; i < lowest.size(); ++i) piece = then(piece, byte(i));
    return piece;
  }
  Piece one_of(const CodeSet& set) {
    std::vector<Piece> blocks;
    for (const auto& [first, last] : utf8_blocks(set)) {
      blocks.push_back(bytes(to_utf8({first}), to_utf8({last})));
    }
    return either(blocks);
  }
  int use(std::string_view name) {
    Named& rule = named_[name];
    if (rule.first == 0) rule = {add({Kind::pass}).first, line_};
    return rule.first;
  }

  void read_rule() {
    const std::string_view name = read_name();
    if (name.empty()) expected("a rule's name");
    const int first = use(name);
    named_[name] = {first, line_, true};
    skip_space();
    if (!take("::=")) expected(concat("::= after ", quote(name)));
    then({first, first}, read_alternatives(0));
  }

  Piece read_alternatives(int depth) {
    if (depth > kMaxGrammarDepth) refuse("parentheses nest deeper than ", kMaxGrammarDepth);
    std::vector<Piece> alternatives;
    do {
      Piece sequence = add({Kind::pass});
      for (skip_space(); !at_sequence_end();) {
        sequence = then(sequence, read_repetitions(read_item(depth)));
      }
      alternatives.push_back(sequence);
    } while (take("|"));
    return either(alternatives);
  }

  // A rule goes on, over any line breaks, until the next one begins.
  bool at_sequence_end() {
    if (at_ == text_.size() || peek() == '|' || peek() == ')') return true;
    const std::pair place(at_, line_);
    const bool is_name = !read_name().empty();
    skip_space();
    const bool begins_rule = is_name && take("::=");
    std::tie(at_, line_) = place;
    return begins_rule;
  }

  Piece read_item(int depth) {
    if (take("\"")) return read_literal();
    if (take("[")) return read_class();
    if (take(".")) return one_of(CodeSet::all());
    if (take("<")) return add({.kind = Kind::token, .target = read_token()});
    if (take("!<")) return add({.kind = Kind::other_token, .target = read_token()});
    if (const int opened = line_; take("(")) {
      const Piece group = read_alternatives(depth + 1);
      if (!take(")")) fail("line ", opened, ": a ( is not closed");
      return group;
    }
    const std::string_view name = read_name();
    if (name.empty()) expected("a name, a \"literal\", a [class] or a (group)");
    return add({.kind = Kind::call, .target = use(name)});
  }

  Piece read_repetitions(Piece piece) {
    for (skip_space();; skip_space()) {
      if (take("*")) {
        piece = repeat(piece, 0, Rules::kUnbounded);
      } else if (take("+")) {
        piece = repeat(piece, 1, Rules::kUnbounded);
      } else if (take("?")) {
        piece = repeat(piece, 0, 1);
      } else if (take("{")) {
        piece = read_counts(piece);
      } else {
        return piece;
      }
    }
  }

  Piece read_counts(Piece piece) {
    skip_space();
    const std::optional<int> least = read_number();
    if (!least) expected("a count");
    int most = *least;
    skip_space();
    if (take(",")) {
      skip_space();
      most = read_number().value_or(Rules::kUnbounded);
      skip_space();
    }
    if (!take("}")) expected("}");
    if (most < *least) refuse("the counts in {", *least, ",", most, "} are the wrong way round");
    return repeat(piece, *least, most);
  }

  Piece read_literal() {
    std::vector<CodePoint> codes;
    for (const int opened = line_; !take("\"");) {
      codes.push_back(read_character(opened, '"'));
      if (CodeSet::of(codes.back()).empty()) refuse("a surrogate is not a character; use \\U");
    }
    const std::string text = to_utf8(codes);
    return bytes(text, text);
  }

  Piece read_class() {
    const bool negated = take("^");
    std::vector<CodeRange> ranges;
    for (const int opened = line_; !take("]");) {
      const CodePoint first = read_character(opened, '[');
      const bool is_range = !text_.substr(at_).starts_with("-]") && take("-");
      ranges.push_back({first, is_range ? read_character(opened, '[') : first});
      if (ranges.back().last < first) refuse("a range of characters is the wrong way round");
    }
    const CodeSet set(std::move(ranges));
    return one_of(negated ? ~set : set);
  }

  CodePoint read_character(int opened, char opener) {
    if (at_ == text_.size()) fail("line ", opened, ": a ", opener, " is not closed");
    if (take("\\")) return read_escape();
    const CodePoint code = code_point_at(text_, at_);
    at_ += character_length(peek());
    line_ += code == '\n' ? 1 : 0;
    return code;
  }

  CodePoint read_escape() {
    if (take("n")) return '\n';
    if (take("r")) return '\r';
    if (take("t")) return '\t';
    if (std::ispunct(static_cast<uint8_t>(peek())) != 0) return text_[at_++];
    const size_t count = take("x") ? 2 : take("u") ? 4 : take("U") ? 8 : 0;
    if (count == 0) expected("n, r, t, x, u, U or punctuation after a backslash");
    const std::string_view digits = text_.substr(at_, count);
    uint32_t code = 0;
    const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), code, 16).ptr;
    if (static_cast<size_t>(end - digits.data()) != count || code > kLastCodePoint) {
      expected(concat("a character as ", count, " hexadecimal digits"));
    }
    at_ += count;
    return static_cast<CodePoint>(code);
  }

  Token read_token() {
    if (take("[")) {
      const std::optional<int> id = read_number();
      if (!id || !take("]>")) expected("a token as <[ID]>");
      if (*id >= tokenizer_.size()) refuse("the vocabulary has no token ", *id);
      return *id;
    }
    const size_t end = text_.find('>', at_);
    if (end == std::string_view::npos) refuse("a < is not closed");
    const std::string_view spelling = text_.substr(at_ - 1, end - at_ + 2);
    at_ = end + 1;
    const std::vector<Token> tokens = tokenizer_.encode(spelling);
    if (tokens.size() != 1) refuse(quote(spelling), " is not one token of this vocabulary");
    return tokens[0];
  }

  std::string_view text_;
  const Tokenizer& tokenizer_;
  size_t at_ = 0;
  int line_ = 1;
  Rules rules_;
  std::map<std::string_view, Named> named_;
};

}  // namespace

Rules parse_gbnf(std::string_view text, const Tokenizer& tokenizer) {
  if (text.size() > kMaxGrammarBytes) {
    fail("expected a grammar of at most ", kMaxGrammarBytes, " bytes, found ", text.size());
  }
  require_utf8(text, "the grammar");
  return Parser(text, tokenizer).parse();
}

}  // namespace isobit
