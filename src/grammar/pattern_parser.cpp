#include <cctype>
#include <charconv>
#include <optional>

#include "grammar/pattern.h"

namespace isobit {
namespace {

using Kind = Pattern::Kind;

// `name` is a general category, such as "Lu", or its first letter.
CodeSet characters_of_category(std::string_view name) {
  static const auto categories = [] {
    std::vector<std::pair<std::string_view, CodeRange>> runs;
    for (CodePoint code = 0; code <= kLastCodePoint; ++code) {
      const std::string_view category = category_of(code);
      if (runs.empty() || runs.back().first != category) runs.push_back({category, {code, code}});
      runs.back().second.last = code;
    }
    return runs;
  }();
  const std::string_view wanted = name == "Letter" ? "L" : name == "Number" ? "N" : name;
  std::vector<CodeRange> ranges;
  for (const auto& [category, range] : categories) {
    if (category.starts_with(wanted)) ranges.push_back(range);
  }
  if (name.empty() || ranges.empty()) fail("the property ", quote(name), " is not supported");
  return CodeSet(std::move(ranges));
}

class PatternParser {
 public:
  explicit PatternParser(std::string_view text) : rest_(text) {}

  Pattern parse() {
    Pattern pattern = read_choice(0);
    if (!rest_.empty()) fail("a ) has no (");
    return pattern;
  }

 private:
  bool take(std::string_view word) {
    const bool found = rest_.starts_with(word);
    rest_.remove_prefix(found ? word.size() : 0);
    return found;
  }
  std::string_view take_until(char end) {
    const size_t length = rest_.find(end);
    if (length == std::string_view::npos) fail("a ", end, " is missing");
    const std::string_view taken = rest_.substr(0, length);
    rest_.remove_prefix(length + 1);
    return taken;
  }
  CodePoint take_character() {
    if (rest_.empty()) fail("it ends inside a class or an escape");
    const CodePoint code = code_point_at(rest_, 0);
    rest_.remove_prefix(character_length(rest_[0]));
    return code;
  }
  static int number(std::string_view digits, int base) {
    uint32_t value = 0;
    const char* end = digits.data() + digits.size();
    const auto read = std::from_chars(digits.data(), end, value, base);
    if (read.ec != std::errc() || read.ptr != end || value > kLastCodePoint) {
      fail(quote(digits), " is not a valid number here");
    }
    return static_cast<int>(value);
  }
  CodePoint take_hexadecimal(size_t count) {
    if (rest_.size() < count) fail("it ends inside an escape");
    const CodePoint code = number(rest_.substr(0, count), 16);
    rest_.remove_prefix(count);
    return code;
  }

  Pattern read_choice(int depth) {
    if (depth > kMaxGrammarDepth) fail("groups nest deeper than ", kMaxGrammarDepth);
    Pattern choice = {Kind::choice};
    do {
      Pattern sequence = {Kind::sequence};
      while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')') {
        sequence.parts.push_back(read_quantifier(read_atom(depth)));
      }
      choice.parts.push_back(std::move(sequence));
    } while (take("|"));
    return choice;
  }

  Pattern read_quantifier(Pattern atom) {
    Pattern repeat = {Kind::repeat};
    if (take("+")) {
      repeat.least = 1;
    } else if (take("?")) {
      repeat.most = 1;
    } else if (rest_.size() > 1 && rest_[0] == '{' && rest_[1] >= '0' && rest_[1] <= '9') {
      const std::string_view counts = take_until('}').substr(1);
      const size_t comma = counts.find(',');
      repeat.least = number(counts.substr(0, comma), 10);
      if (!counts.ends_with(',')) repeat.most = number(counts.substr(comma + 1), 10);
      if (repeat.most >= 0 && repeat.most < repeat.least) fail("counts are the wrong way round");
    } else if (!take("*")) {
      return atom;
    }
    take("?");  // laziness does not change what matches
    repeat.parts.push_back(std::move(atom));
    return repeat;
  }

  Pattern read_atom(int depth) {
    if (take("^")) return {Kind::start};
    if (take("$")) return {Kind::end};
    if (take("(")) return read_group(depth);
    if (take("*") || take("+") || take("?") || take("{,")) fail("a quantifier is misplaced");
    const CodeSet characters = take(".")   ? ~CodeSet{{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}}
                               : take("[") ? read_class()
                                           : read_characters();
    return {Kind::character, {}, characters};
  }

  Pattern read_group(int depth) {
    Pattern group = {take("?=") ? Kind::ahead : take("?!") ? Kind::not_ahead : Kind::sequence};
    if (take("?<=") || take("?<!")) fail("lookbehind is not supported");
    if (take("?<") || take("?P<")) {
      take_until('>');
    } else if (!take("?:") && take("?")) {
      fail("flags in a group are not supported");
    }
    group.parts.push_back(read_choice(depth + 1));
    if (!take(")")) fail("a ( is not closed");
    return group;
  }

  CodeSet read_class() {
    const auto only = [](const CodeSet& set) -> std::optional<CodePoint> {
      if (set.empty()) fail("a lone surrogate is not supported");
      const CodePoint first = set.ranges().front().first;
      return first == set.ranges().back().last ? std::optional(first) : std::nullopt;
    };
    const bool negated = take("^");
    CodeSet set;
    while (!take("]")) {
      const CodeSet item = read_characters();
      set = set | item;
      if (rest_.starts_with("-]") || !take("-")) continue;
      const CodeSet other = read_characters();
      const std::optional<CodePoint> first = only(item);
      const std::optional<CodePoint> last = only(other);
      if (first && last && *last < *first) fail("a range is the wrong way round");
      // In [\w-.] the hyphen stands for itself.
      set = set | (first && last ? CodeSet{{*first, *last}} : other | CodeSet::of('-'));
    }
    return negated ? ~set : set;
  }

  CodeSet read_characters() {
    if (!take("\\")) return CodeSet::of(take_character());
    const CodePoint code = take_character();
    if (code > 0x7f || std::isalnum(code) == 0) return CodeSet::of(code);
    if (const std::optional<CodeSet> set = read_named_class(std::tolower(code))) {
      return std::isupper(code) != 0 ? ~*set : *set;
    }
    if (code == 'x') return CodeSet::of(take_hexadecimal(2));
    if (code == 'u') return CodeSet::of(read_unicode_escape());
    const size_t control = std::string_view("tnvfr").find(static_cast<char>(code));
    if (control != std::string_view::npos) return CodeSet::of('\t' + static_cast<int>(control));
    fail('\\', static_cast<char>(code), " is not supported");
  }

  std::optional<CodeSet> read_named_class(int letter) {
    if (letter == 'd') return CodeSet{{'0', '9'}};
    if (letter == 'w') return CodeSet{{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
    if (letter == 's') {
      return CodeSet{{'\t', '\r'},     {' ', ' '},       {0xa0, 0xa0},     {0x1680, 0x1680},
                     {0x2000, 0x200a}, {0x2028, 0x2029}, {0x202f, 0x202f}, {0x205f, 0x205f},
                     {0x3000, 0x3000}, {0xfeff, 0xfeff}};
    }
    if (letter == 'p' && take("{")) return characters_of_category(take_until('}'));
    return std::nullopt;
  }

  CodePoint read_unicode_escape() {
    if (take("{")) return number(take_until('}'), 16);
    const CodePoint high = take_hexadecimal(4);
    if (high >> 10 != 0xd800 >> 10 || !take("\\u")) return high;
    const CodePoint low = take_hexadecimal(4);
    if (low >> 10 != 0xdc00 >> 10) fail("a lone surrogate is not supported");
    return 0x10000 + ((high & 0x3ff) << 10 | (low & 0x3ff));
  }

  std::string_view rest_;
};

}  // namespace

Pattern parse_pattern(std::string_view text) {
  if (text.size() > kMaxPatternBytes) fail("it is longer than ", kMaxPatternBytes, " bytes");
  return PatternParser(text).parse();
}

}  // namespace isobit
