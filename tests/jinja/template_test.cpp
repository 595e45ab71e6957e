// What jinja2 cannot be the judge of: trust, errors and limits. tests/cli/test_templates.py
// compares the output with jinja2's.

#include <random>

#include "base/fail.h"
#include "io/text_file.h"
#include "jinja/object.h"
#include "rendering.h"
#include "support/testing.h"

namespace isobit::jinja {
namespace {

using test::kSmallLimits;
using test::render;

struct Case {
  std::string source;
  std::string expected;
};

// Untrusted stretches stand between « and ».
std::string marked(const Text& text) {
  std::string out;
  for (size_t at = 0; at < text.size(); at = text.end_of_span(at)) {
    const std::string_view span = text.bytes().substr(at, text.end_of_span(at) - at);
    out += text.trusted_at(at) ? std::string(span) : concat("«", span, "»");
  }
  return out;
}

std::string times(int count, std::string_view text) {
  std::string out;
  while (count-- > 0) out += text;
  return out;
}

TEST(Trust, FollowsEachByte) {
  const Case cases[] = {
      {"<{{ u }}>", "<«a ß»>"},
      {"{{ '<' + u ~ '>' }}", "<«a ß»>"},
      {"{{ ('<' + u) * 2 }}", "<«a ß»<«a ß»"},
      {"{{ ('<' + u + '>')[3:] }}", "«ß»>"},
      {"{{ ('<' + u)[::-1] }}", "«ß a»<"},
      {"{{ ('<' + u + '>').split()|join('-') }}", "<«a»-«ß»>"},
      {"{{ ('<' + u + '>').rsplit(' ', 1)[1] }}", "«ß»>"},
      {"{{ u.partition(' ')[1] }}", "« »"},
      {"{{ (' <' + u + ' ')|trim }}", "<«a ß»"},
      {"{{ u.replace(' ', '<t>') }}", "«a»<t>«ß»"},
      {"{{ '<x>'|replace('x', u) }}", "<«a ß»>"},
      {"{{ u.join('<>') }}", "<«a ß»>"},
      {"{{ (u + 'x')|upper }}", "«A SS»X"},
      {"{{ ('x' + u)|title }}", "X«a SS»"},
      {"{{ ('x' + u)|capitalize }}", "X«a ß»"},
      {"{{ {u: 'v'}|tojson }}", R"(«{"a ß": "»v«"}»)"},
      {"{{ (u + 'é')|tojson(true) }}", R"(«"a \u00df»\u00e9«"»)"},
      {"{{ ['v', u] }}", "«['»v«', 'a ß']»"},
      {"{{ '<%s>' % u }}{{ '<{:.1}>'.format(u) }}", "<«a ß»><«a»>"},
      {"{{ (u + '%s')|format('v') }}{{ (u + '{}').format('v') }}", "«a ß»v«a ß»v"},
      {"{{ 'v'.ljust(3, u[0]) }}", "v«aa»"},
      {"{{ ('x\n' + u)|indent('>') }}", "x«\n»>«a ß»"},
      {"{{ ('<' + u)|e }}", "&lt;«a ß»"},
      {"{{ strftime_now(u + '%m') }}", "«a ß»01"},
      {"{% for c in 'x' + u %}{{ c }}{% endfor %}", "x«a ß»"},
      {"{% for key in {u: 1} %}{{ key }}{% endfor %}", "«a ß»"},
      {"{% macro m(x) %}<{{ x }}>{% endmacro %}{{ m(u)|lower }}", "<«a ß»>"},
      {"{% set x %}<{{ u }}>{% endset %}{{ x }}", "<«a ß»>"},
      {"{{ 1 + 1 }},{{ k + 1 }},{{ '%d' % k }},{{ k|string|int }}", "2,«8»,«7»,«7»"},
  };
  for (const auto& [source, expected] : cases) {
    EXPECT_EQ(marked(render(source, "a ß")), expected) << source;
  }
}

TEST(Trust, SurvivesRandomChainsOfOperations) {
  // The user writes only x and ж, the template only t.
  const std::string steps[] = {"|upper",
                               "|lower",
                               "|title",
                               "|trim",
                               "|reverse",
                               "|list|join('t')",
                               "[1:]",
                               "[::2]",
                               " + 't'",
                               " ~ u",
                               " * 2",
                               ".swapcase()",
                               ".split('t')|last",
                               "|center(9)",
                               "|indent('t', true)",
                               "|tojson",
                               "|sort|join",
                               "|unique|join",
                               ".replace('t', u)",
                               "|replace('x', 't')",
                               ".rsplit()|join(u)",
                               ".partition('ж')|join",
                               "|truncate(5)",
                               "|list|string"};
  std::mt19937 random(1);
  int checked = 0;
  for (int round = 0; round < 500; ++round) {
    std::string expression = "('t' + u + 't')";
    for (int step = 0; step < 4; ++step) {
      expression = concat("(", expression, steps[random() % std::size(steps)], ")");
    }
    const Text out = render("{{ " + expression + " }}", "xж x");
    for (size_t at = 0; at < out.size(); ++at) {
      const char c = out.bytes()[at];
      const bool users = c == 'x' || c == 'X' || (c & 0x80) != 0;
      if (!users && c != 't' && c != 'T') continue;
      ASSERT_EQ(out.trusted_at(at), !users) << expression << " gives " << marked(out);
      ++checked;
    }
  }
  EXPECT_GT(checked, 2000);
}

TEST(Errors, NameTheLineAndTheCause) {
  const Case cases[] = {
      {"a\r\n{# \n #}{{ 'x", "line 3: a string is not closed"},
      {"\n{% if u %}\n\n{{ 1 + }}", "line 4: expected an expression, got '}}'"},
      {"{% for x in u %}", "line 1: expected 'endfor', got the end of the template"},
      {"\n{% include 'x' %}", "line 2: the tag 'include' is not supported"},
      {"{% endif %}", "the tag 'endif' is out of place"},
      {"{{ 1 +\n u|urlize }}", "line 2: the filter 'urlize' is not supported"},
      {"{% macro m() %}\n{{ x.y }}{% endmacro %}\n{{ m() }}", "line 2: 'x' is undefined"},
      {"{% macro m() %}\n{% endmacro %}\n{{ m() + 1 }}", "line 3: cannot add string and integer"},
      {"{{ u.encode() }}", "the string attribute 'encode' is not supported"},
      {"{{ u|trim(1, 2) }}", "too many arguments to 'trim'"},
      {"{{ u|replace('a') }}", "'replace' needs the argument 'new'"},
      {"{{ 2 ** 64 }}", "integers past 64 bits are not supported"},
      {"{{ (-9223372036854775807 - 1) // -1 }}", "integers past 64 bits are not supported"},
      {"{{ u|select }}", "printing a generator is not supported"},
      {"{{ '{0.real}'.format(1) }}", "the format '{0.real}' is malformed or not supported"},
      {"{{ strftime_now('%Q') }}", "the date format '%Q' is not supported"},
      {"{{ '\\ud800' }}", "is not a character"},
      {"\xff", "is not UTF-8"},
      {"{% set n = namespace() %}{% for x in 'a' %}{% set n.l = loop %}{% endfor %}{{ n.l.last }}",
       "after its loop has ended"},
      {"{% set n = namespace() %}{% with %}{% macro m() %}{% endmacro %}{% set n.m = m %}"
       "{% endwith %}{{ n.m() }}",
       "after its block has ended"},
  };
  for (const Case& one : cases) EXPECT_FAILS(render(one.source), one.expected);
}

TEST(Errors, ARefusalIsTheTemplatesMessageOnOneLine) {
  try {
    render("\n{{ raise_exception('No ' + u) }}", "system\nrole");
    FAIL();
  } catch (const Refusal& refusal) {
    EXPECT_STREQ(refusal.what(), "No system role");
  }
}

// A template that sets n.x to `next` many times.
std::string iterated(std::string_view first, int count, std::string_view next) {
  return concat("{% set n = namespace(x=", first, ") %}{% for i in range(", count,
                ") %}{% set n.x = ", next, " %}{% endfor %}");
}

TEST(Limits, StopDeepNesting) {
  constexpr int kMany = 20'000;
  const std::string sources[] = {
      "{{ " + times(kMany, "(") + " }}",
      "{{ " + times(kMany, "[") + " }}",
      "{{ " + times(kMany, "not ") + "1 }}",
      "{{ " + times(kMany, "-") + "1 }}",
      "{{ 1" + times(kMany, "+1") + " }}",
      "{{ u" + times(kMany, "|trim") + " }}",
      "{{ u" + times(kMany, ".a") + " }}",
      "{{ " + times(kMany, "1 if 0 else ") + "1 }}",
      "{% set " + times(kMany, "(") + " %}",
      times(kMany, "{% if 1 %}"),
      "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",
      "{% macro m(a=m()) %}{% endmacro %}{{ m() }}",
      "{% for x in 'a' recursive %}{{ loop(x) }}{% endfor %}",
      "{{ 'a'|map(*['map'] * 2000) }}",
      iterated("[]", kMany, "[n.x]"),
      iterated("{}", kMany, "{1: n.x}"),
      iterated("[]", kMany, "[n.x].copy"),
      iterated("[]", kMany, "joiner(n.x)"),
  };
  for (const std::string& source : sources) EXPECT_FAILS(render(source), "deeper than");
}

TEST(Limits, StopWorkAndGrowth) {
  const std::string shared = iterated("[1]", 60, "[n.x, n.x]");
  const Case cases[] = {
      {"{% for a in range(999) %}{% for b in range(999) %}{% endfor %}{% endfor %}", "steps"},
      {"{% set t = 'a' * 9999 %}{% for a in range(999) if 'b' in t %}{% endfor %}", "steps"},
      {"{% set t = 'a' * 999 %}{% for a in range(999) if t.isalpha() %}{% endfor %}", "steps"},
      {shared + "{% set a = n.x %}" + shared + "{{ a == n.x }}", "steps"},
      {shared + "{{ n.x }}", "over the limit"},
      {shared + "{{ n.x|tojson }}", "over the limit"},
      {iterated("'a'", 60, "n.x + n.x"), "text over the limit"},
      {"{% for a in range(999) %}" + times(99, "a") + "{% endfor %}", "text over the limit"},
      {"{{ '%99999999999999999999d' % 1 }}", "text over the limit"},
      {"{{ 'a' * 2 ** 62 }}", "over the limit"},
      {"{{ [1] * 2 ** 62 }}", "bytes of memory"},
      {"{{ [1]|batch(2 ** 62, 0) }}", "bytes of memory"},
      {iterated("[1]", 60, "n.x + n.x"), "bytes of memory"},
      {times(kMaxSourceSize + 1, "a"), "over the limit"},
  };
  for (const Case& one : cases) EXPECT_FAILS(render(one.source, "", kSmallLimits), one.expected);
}

TEST(Limits, FreedMemoryIsNotCounted) {
  const std::string source = iterated("''", 1000, "n.x + 'abcd'") + "{{ n.x|length }}";
  EXPECT_EQ(render(source, "", {.memory = 1 << 18}).bytes(), "4000");
  EXPECT_FAILS(render(source, "", {.memory = 1 << 12}), "bytes of memory");
}

TEST(Limits, RingsAndLongChainsAreFreed) {
  const auto token = std::make_shared<Namespace>(Dict());
  {
    Dict variables;
    variables.set(Value::literal("token"), Value(token, 0));
    const Template ring(iterated("token", 100'000, "namespace(x=n.x)") +
                        "{% set n.self = n %}{% set held = token %}{% macro m() %}{% endmacro %}"
                        "{% for x in [token] %}{{ loop.changed(loop, x) }}{% endfor %}");
    EXPECT_EQ(ring.render(variables, {}).bytes(), "True");
    EXPECT_EQ(token.use_count(), 2);
  }
  EXPECT_EQ(token.use_count(), 1);
}

TEST(Property, AMangledTemplateRendersUtf8OrFailsWithALine) {
  const std::string original =
      "{% macro m(a, b='é') -%} {{ a[1:]|tojson ~ b }}{% endmacro %}{# c #}"
      "{% for x in u.split(',') if x %}{{ m(x)|upper }}{{ '%3d' % loop.index }}{% endfor %}";
  constexpr std::string_view kAlphabet = "{}%#()[]|.,:-+*~'\\ \n019xu";
  std::mt19937 random(2);
  int rendered = 0;
  int refused = 0;
  for (int round = 0; round < 3000; ++round) {
    std::string source = original;
    for (int edit = 0; edit < 2; ++edit) {
      char& c = source[random() % source.size()];
      if ((c & 0x80) == 0) c = kAlphabet[random() % kAlphabet.size()];
    }
    try {
      require_utf8(render(source, "aé,🦩b", kSmallLimits).bytes(), "the output");
      ++rendered;
    } catch (const Error& error) {
      ASSERT_TRUE(std::string_view(error.what()).starts_with("line ")) << error.what();
      ++refused;
    }
  }
  EXPECT_GT(rendered, 50);
  EXPECT_GT(refused, 50);
}

}  // namespace
}  // namespace isobit::jinja
