from grading import case, expect, finish, python, test

RENDER = """
from jinja2 import DictLoader, Environment
parts = {"part": "<{{ x }}>", "base": "[{% block b %}base{% endblock %}]"}
result = [
    Environment(loader=DictLoader(parts), **settings).from_string(text).render(x="given", no=False)
    for settings, text in given
]
"""
UNSET = "{% if no %}{% set x = 'set' %}{% endif %}"
TEMPLATES = {
    "a branch not taken keeps the given value": [
        (UNSET + "{{ x }}", "given"),
        ("{% if not no %}{% set x = 'set' %}{% endif %}{{ x }}", "set"),
        ("{% if not no %}{% else %}{% set x = 1 %}{% endif %}{{ x }}", "given"),
        ("{% if no %}{% elif no %}{% set x = 1 %}{% endif %}{{ x }}", "given"),
        ("{% if not no %}" + UNSET + "{% endif %}{{ x }}", "given"),
    ],
    "so it does in loops, macros and blocks": [
        ("{% for i in [1, 2] %}" + UNSET + "{{ x }}{% endfor %}", "givengiven"),
        ("{% macro m() %}" + UNSET + "{{ x }}{% endmacro %}{{ m() }}", "given"),
        ("{% extends 'base' %}{% block b %}" + UNSET + "{{ x }}{% endblock %}", "[given]"),
    ],
    "so it does for other ways to bind a name": [
        ("{% if no %}{% set x %}a{% endset %}{% endif %}{{ x }}", "given"),
        ("{% if no %}{% macro x() %}{% endmacro %}{% endif %}{{ x }}", "given"),
        ("{% if no %}{% import 'part' as x %}{% endif %}{{ x }}", "given"),
    ],
    "scopes work as before": [
        ("{% for i in [1] %}{% set x = i %}{{ x }}{% endfor %}{{ x }}", "1given"),
        ("{% if no %}{% set y = 1 %}{% endif %}{{ y is defined }}", "False"),
        ("{% with x = 2 %}{% include 'part' %}{% endwith %}{% include 'part' %}", "<2><given>"),
        ("{% set x = 0 %}{% for i in [1] %}" + UNSET + "{{ x }}{% endfor %}", "0"),
        ("{% for i in [1] %}[{{ x }}]{% endfor %}{% set x = 1 %}{{ x }}", "[]1"),
    ],
}
PAGE = "a\n  {% if true %}\nb{% endif %}.\n"
SETTINGS = {
    "lstrip_blocks": (True, "a\n\nb."),
    "trim_blocks": (True, "a\n  b."),
    "keep_trailing_newline": (True, "a\n  \nb.\n"),
    "newline_sequence": ("\r\n", "a\r\n  \r\nb."),
}


def renders(rows):
    for (text, wanted), got in zip(rows, python(RENDER, [({}, t) for t, _ in rows]), strict=True):
        expect(got, wanted, text)


def stays_apart(setting, value, wanted):
    plain, other = ({}, PAGE), ({setting: value}, PAGE)
    expect(python(RENDER, [plain, other]), ["a\n  \nb.", wanted])
    expect(python(RENDER, [other, plain]), [wanted, "a\n  \nb."])


for name, rows in TEMPLATES.items():
    case(name, renders, rows)
for setting, (value, wanted) in SETTINGS.items():
    case(f"{setting} does not reach another environment", stays_apart, setting, value, wanted)


@test
def like_environments_share_a_lexer():
    source = "from jinja2 import Environment as E\nresult = E(**given).lexer is E(**given).lexer"
    expect(python(source, {"lstrip_blocks": True}), True)


finish()
