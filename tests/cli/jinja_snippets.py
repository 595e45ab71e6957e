"""Templates to compare with jinja2, one a line, and the variables that they see."""

VARIABLES = {
    "s": "  Hello, wörld! 🦩\n",
    "n": 7,
    "nothing": None,
    "xs": [3, 1, 2],
    "words": ["pear", "Apple", "fig", "apple"],
    "d": {"b": 1, "a": [True, None, 2.5], "C": {"é": 'q"\\\n\x01\x7f🦩'}},
    "people": [
        {"name": "Bo", "age": 30, "city": {"name": "Oslo"}},
        {"name": "al", "age": 25, "city": {"name": "Rome"}, "admin": True},
        {"name": "Cy", "age": 30, "city": {"name": "oslo"}},
    ],
    "tree": [{"v": 1, "kids": [{"v": 2, "kids": [{"v": 3}]}, {"v": 4}]}, {"v": 5}],
    "huge": 18446744073709551615,
}

WHITE_SPACE = [
    "a\n  {% if true %}\n  b\n  {% endif %}\nc\n",
    "a\r\n\t{% for x in xs %}\r\n{{ x }}\r\n{% endfor %}\r\n{{ 'in\r\nstring' }}\rz\r\n\r\n",
    "a \n {%- if true -%} \n b \n {%- endif -%} \n c \u00a0{{- 1 -}}\u3000 d",
    "  {%+ if true +%}\n b\n  {%+ endif %}\n  {{+ 1 }}\n  {{ 2 }}  {% if true %}x{% endif %}",
    "  {# note #}\na {# {{ #} b {#- x -#} c\n {#+ y +#}\nd{#-#} e",
    "  {% raw %}\n{{ x }} {% if %}\n  {% endraw %}\nz {%- raw -%} a {%- endraw -%} b",
    "{ {a} }} %} #} {{ {'a': {'b': 1}} }} {{ '}}' }}{% set x = '%}' %}{{ x }}{",
    "{{ 'a\\\nb' }}\n\n",
]

RENDERED = r"""
{{ 'a' "b" }} {{ '\n\t\\\'\"\x41\u00e9\U0001f9a9\101\q\é' }}
{{ [1_000, 0x1F, 0o17, 0b11, 1e3, 1.5e-7, 1_0.2_5, True, false, None, (), (1,), (1, 2), [], {}] }}
{{ [0.1 + 0.2, 1e15, 1e16, 0.0001, 0.00001, -0.0, 1 / 3, 5e-324, 1.7e308 * n, 123456789.125] }}
{{ d }} {{ ["it's", 'a"b', 'a\'"', '\u200b\x85\xa0é', missing] }} {{ 1, 'a' }} {{ nothing }}
{{ d.keys() }} {{ d.values() }} {{ d.items() }} {{ huge }} {{ huge > n }} {{ [huge]|tojson }}
{{ [7 // 2, -7 // 2, 7 // -2, 7 % 3, -7 % 3, 7 % -3, 7.5 // 2, -7.5 % 2, 6 / 3, 1 // 0.1] }}
{{ [2 ** 62, 2 ** -1, 2 ** 3 ** 2, -n ** 2, 1 + 2 * 3, true + true, -true, +n, 4 ** 0.5] }}
{{ 'a' ~ 1 ~ none ~ missing ~ [1] }} {{ 2 * 3 ~ 4 }} {{ 'ab' * 2 }} {{ 2 * xs }} {{ xs + [0] }}
{{ [1 < 2 < 3, 1 < 3 < 2, 1 == 1.0, true == 1, 'a' < 'é', [1, 2] < [1, 3], (1,) == [1], d == d] }}
{{ ['ö' in s, '' in '', 'b' in d, 2 not in xs, 1 in missing, ('b', 1) in d.items()] }}
{{ [0 or 'x', 1 and [], none or none, not 1 == 2, 1 if n else 2, 1 if not n, 1 if 0 else 2 if n] }}
{{ [xs[0], xs[-1], xs[9], xs.1, [[1, 2]].0.1, d.b, d['a'][2], d.zz, s[10], s[-2], d[[1]]] }}
{{ [xs[::-1], xs[1:], xs[:-1], xs[5:], xs[-9:9], xs[::2], xs[2:0:-1], xs[none:1], (1, 2)[1:]] }}
{{ [s[::-1], s[9:12], s[-3:], s[3:1], s[1::3], s[:], s|length, s|list] }}
{{ [d['items'] is callable, {'items': 1}.items is callable, {'items': 1}['items'], nothing.x] }}
{{ [{'pop': 1}.pop, {'pop': 1}['pop'], xs.append, s.__class__, {'_a': 1}._a, s.title is defined] }}
{{ [missing|length, missing|list, missing|string, missing|first, missing == other, missing|trim] }}
{{ {1: 'a', 1.0: 'b', true: 'c', (1, 2): none, none: 0} }} {{ dict(d, z=1) }} {{ dict([(1, 2)]) }}
{{ [d.get('b'), d.get('z'), d.get('z', 5), d.copy().b, xs.index(2), xs.count(1), xs.copy()] }}
{{ [s.strip(), s.lstrip(), s.rstrip(), s.strip(' H\n🦩'), s|trim, 'xax'|trim('x'), n|trim] }}
{{ [s.split(), s.split(' '), s.split(none, 1), s.split('l', maxsplit=1), ''.split(), s.split(s)] }}
{{ [s.rsplit(none, 1), s.rsplit('l', 1), 'aaa'.rsplit('aa'), s.partition(','), s.rpartition('?')] }}
{{ 'a\nb\r\nc\x0bd\u2028\n'.splitlines() }} {{ 'a\r\nb'.splitlines(true) }}
{{ [s.replace('l', 'L', 2), 'aé'.replace('', '-'), ''.replace('', 'x'), 1001|replace(0, 2)] }}
{{ [s.find('!'), s.rfind('l'), s.find('l', 6), s.find('z'), s.find('', 99), s.index('ö', -9, -1)] }}
{{ [s.count('l'), s.count(''), s.startswith(('x', '  H')), s.endswith('d', 0, 14)] }}
{{ ['ab'.removeprefix('a'), 'ab'.removesuffix('a'), '-5'.zfill(4), ', '.join(words)] }}
{{ ['ab'.center(5, 'é'), 'a'.center(4), 'a'.ljust(3, '.'), 'a'.rjust(3), 'ab'|center(7)] }}
{% set t = "straße ﬁn ǆ İ ΟΔΟΣ it's a-b" %}{{ [t.upper(), t.lower(), t.title(), t.swapcase()] }}
{% set t = "ǆ straße (ΟΔΟΣ) it's a-b" %}{{ [t|upper, t|lower, t|title, t|capitalize, n|upper] }}
{% for t in ['', 'é', '1²', 'A1', ' '] %}{{ t.isalpha(), t.isdigit(), t.isalnum() }}{% endfor %}
{% for t in ['', 'é', '12', 'A1', ' '] %}{{ t.isspace(), t.isupper(), t is lower }}{% endfor %}
{{ '%s %r %5d|%-5d|%05d %+.2f %e %g %x %%'|format(xs, s, 1, 2, -3, 1.005, 1e5, 1e-5, 255) }}
{{ '%(b)s' % d }} {{ '%.3s|%6s' % (s, 'é') }} {{ '%s' % xs }} {{ '%(a)d'|format(a=2.7) }}
{{ '{} {{{}}} {a!r}'.format(1, none, a='x') }} {{ '{1}{0}'.format(*xs) }} {{ '{b}'.format(**d) }}
{{ '{:>4}|{:é^6}|{:04d}|{:.2f}|{:,}|{:+.1%}|{:X}'.format('a', 'b', -5, 2, 1234567, 0.25, 255) }}
{{ d|tojson }} {{ d|tojson(ensure_ascii=true, sort_keys=true) }} {{ d|tojson(2) }}
{{ [d, [], {}]|tojson(indent=2) }} {{ xs|tojson(indent='\t') }} {{ xs|tojson(indent=0) }}
{{ d|tojson(separators=(',', ':')) }} {{ {1: (1e16, 1.0), none: '<&>', 2.5: 1e308 * n}|tojson }}
{{ '<a>' + '<b>'|safe + '&' }} {{ '<' ~ '>'|safe }} {{ '<"\''|e|e }} {{ ['<'|safe|trim] }}
{{ ('a b'|safe).split()[0] + '<' }} {{ ('ab'|safe)[1:] + '>' }} {{ '<'|safe|forceescape }}
{{ ['12'|int, ' -1_2 '|int, '1.9'|int, 'x'|int, 'x'|int(5), 'ff'|int(base=16), -2.7|int, xs|int] }}
{{ ['1.5'|float, '1e3'|float, 'x'|float, n|float, none|float, '-.5'|float, -3|abs, -2.5|abs] }}
{{ [2.5|round, 2.675|round(2), n|round, 2.1|round(0, 'ceil'), -2.17|round(1, 'floor')] }}
{{ [missing|default('x'), none|default('x'), ''|d('x', true), 0|default('x', boolean=true)] }}
{{ 'a\n\nb\n'|indent }}|{{ 'a\n\nb'|indent(2, true, true) }}|{{ 'a\r\nb'|indent('> ', first=1) }}
{{ ['one two three four'|truncate(9), s|truncate(8, true, '…', 0), s|truncate, s|wordcount] }}
{{ [xs|first, xs|last, s|first, d|last, []|first, xs|count, d|list, xs|reverse|list, s|reverse] }}
{{ [xs|join, xs|join(', '), people|join('/', attribute='city.name'), d|join, d|attr('b')] }}
{{ [words|sort, words|sort(true), words|sort(case_sensitive=true), [none, none]|sort] }}
{{ people|sort(attribute='age,name')|map(attribute='name')|list }}
{{ [d|dictsort, d|dictsort(true, reverse=true), {'a': 2, 'b': 1}|dictsort(by='value')] }}
{{ [words|unique|list, words|unique(true)|list, people|unique(attribute='age')|list|length] }}
{{ [xs|min, xs|max, words|min, []|max, (people|max(attribute='age')).name, xs|sum] }}
{{ [people|sum('age', 1), [[1], [2]]|sum(start=[]), [0.5, 0.25]|sum] }}
{{ [words|map('upper')|list, words|map('replace', 'p', '_')|list, none|map('upper')|list] }}
{{ [people|map(attribute='admin', default=0)|list, [xs]|map(attribute='1')|list] }}
{{ [xs|select('odd')|list, xs|reject('>', 1)|list, [0, 1, '']|select|list, none|select|list] }}
{{ people|selectattr('age', 'equalto', 30)|rejectattr('name', 'in', ['Bo'])|list }}
{{ people|selectattr('admin')|list }} {{ people|selectattr('admin', 'undefined')|list|length }}
{% for g in people|groupby('city.name') %}{{ g.grouper }}{{ g.list|length }}{{ g[0] }}{% endfor %}
{{ [range(5)|batch(2)|list, xs|batch(2, 0)|list, range(5)|slice(3)|list, xs|slice(2, 0)|list] }}
{% set g = xs|select %}{{ [g|first, g|list, g|list, 'y' if g, g is sequence, g[0]] }}
{{ [range(3)|list, range(5, 0, -2)|list, range(0)|list, range(9)[2], 3 in range(2, 4)] }}
{% for v in [1, 1.0, true, none, s, xs, d, missing] %}{{ v is number, v is integer }}{% endfor %}
{% for v in [1, none, s, xs, d, d.keys(), missing] %}{{ v is sequence, v is iterable }}{% endfor %}
{% for v in [1, 1.0, true, false, s, d] %}{{ v is float, v is mapping, v is false }}{% endfor %}
{{ [n is divisibleby 7, n is not even, n is in xs, none is sameas none, n is ge(7), s is string] }}
{{ ['trim' is filter, 'odd' is test, s|safe is escaped, not n is defined, true is boolean] }}
{% for x in xs %}{{ [loop.index, loop.revindex0, loop.first, loop.last, loop.length] }}{% endfor %}
{% for x in xs %}{{ [loop.previtem, loop.nextitem, loop.cycle(0, 1), loop.revindex] }}{% endfor %}
{% for p in people|sort(attribute='age') %}{{ loop.changed(p.age) }}{% endfor %}
{% for x in xs if x > 1 %}{{ x }}{{ loop.last }}{% endfor %}{% for x in [] %}{% else %}e{% endfor %}
{% for k, v in d|items %}{{ k }}{% endfor %}{% for a, (b, c) in [[1, 'xy']] %}{{ c }}{% endfor %}
{% for x in xs %}{% if x == 3 %}{% continue %}{% endif %}{{ x }}{% break %}{% else %}e{% endfor %}
{% for t in tree recursive %}{{ t.v }}@{{ loop.depth }}({{ loop(t.kids) }}){% endfor %}
{% set a = namespace(go=1) %}{% for x in xs if a.go %}{{ x }}{% set a.go = 0 %}{% endfor %}
{% for x in xs %}{% for y in 'ab' %}{{ loop.index }}{% endfor %}{{ loop.index }}{% endfor %}{{ x }}
{% set a = 1 %}{% for x in xs %}{{ a }}{% set a = a + x %}{{ a }}{% endfor %}{{ a }}
{% for x in xs %}[{{ n }}]{% endfor %}{% set n = 1 %}{{ n }}{% if n %}{% set s = 2 %}{% endif %}
{% set a, b = 1, 2 %}{% set c = namespace(d, z=0) %}{% set c.z, a = a, b %}{{ a, c.z, c['b'] }}
{% set a %}x{{ n }}{% set b = 1 %}{% endset %}{{ a, b }}{% set c|upper %}y{% endset %}{{ c }}
{% filter upper|replace('A', '-') %}ab{{ s }}{% endfilter %}{% print n %}
{% with n = 1, m = n %}{{ n, m }}{% endwith %}{{ n }}
{% generation %}a{% set n = 1 %}{{ n }}{% endgeneration %}{{ n }}
{% if n < 0 %}a{% elif n < 5 %}b{% elif n < 9: %}c{% else %}d{% endif %}
{% macro m(a, b=a + 1, c=none) %}{{ a, b, c }}{% endmacro %}{{ m(1) }}{{ m(1, c=3)|length }}
{% macro m(a) %}{{ a, varargs, kwargs }}{% endmacro %}{{ m() }}{{ m(1, 2, z=3) }}{{ m(*xs, **d) }}
{% macro f(k) %}{{ k }}{{ f(k - 1) if k }}{{ z }}{% endmacro %}{% set z = '.' %}{{ f(3) }}
{% macro m() %}{{ x }}{% endmacro %}{% for x in xs %}[{{ m() }}]{% endfor %}
{% macro m() %}<{{ caller(2) }}>{% endmacro %}{% call(k) m() %}{{ k * n }}{% endcall %}
{% set comma = joiner('; ') %}{% for x in xs %}{{ comma() }}{{ x }}{% endfor %}
{{ strftime_now('%d %b %Y|%A %B %-d|%y-%m %j %H:%M:%S %I%p %%%z|%c|%x é') }}
{{ [tools, documents, bos_token, eos_token, add_generation_prompt, messages] }}
""".strip().split("\n")

REFUSED = r"""
{{ 1 + }}
{{ 'open }}
{{ (1 }}
{{ a b }}
{{ 1 ? 2 }}
{# open
{% if n %}
{% endif %}
{% for x in xs %}{% endif %}
{% break %}
{% do xs %}
{% set true = 1 %}
{% macro m(a=1, b) %}{% endmacro %}
{% macro m() %}{% endmacro %}{{ m(1) }}
{% macro m() %}{% endmacro %}{% call m() %}{% endcall %}
{% set d.b = 1 %}
{% set a, b = xs %}
{% for x in nothing %}{% endfor %}
{{ missing.x }}
{{ missing + 'a' }}
{{ missing() }}
{{ missing|tojson }}
{{ missing|int }}
{{ 'a' + n }}
{{ 'a' in nothing }}
{{ n in s }}
{{ n < s }}
{{ n // 0 }}
{{ nothing|length }}
{{ nothing[1:] }}
{{ xs[::0] }}
{{ xs.append(1) }}
{{ d.update(z=1) }}
{{ xs|select|length }}
{{ d.keys()|tojson }}
{{ {xs: 1} }}
{{ s.split('') }}
{{ '%d' % s }}
{{ '%s' % (1, 2) }}
{{ '{'.format() }}
{{ s|unheard_of }}
{{ s is unheard_of }}
{{ range(100001) }}
""".strip().split("\n")
