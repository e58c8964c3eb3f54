import pytest

from tools.outline import definitions

# In each, the lines from the one that holds FIRST to the one that holds LAST are the definition.
SOURCES = [
    ("a.py", "A.f", "class A:\n    # FIRST\n    # more\n    @cache(\n 1)\n    def f(self):\n        LAST\n\n    x = 1"),
    ("a.py", "f", "x = 1  # of x\ndef f():  # FIRST\n    LAST"),
    ("a.py", "f", "# a heading\n\ndef f():  # FIRST\n    LAST"),
    ("a.py", "f", 'x = """\n# in a string"""\ndef f():  # FIRST\n    LAST'),
    ("a.py", "f.inner", "def f():\n    x = 1\n    # FIRST\n    def inner():\n        LAST\n    return inner"),
    ("a.js", "f", "let x;\n/** FIRST\n *\n\n */\nexport const f = () => {\n LAST };\nlet y;"),
    ("a.ts", "A.f", "class A {\n  @Input() x = 1;\n  /** FIRST */\n  @Get()\n  f() {\n LAST }\n}"),
    ("a.ts", "A.f", "class A {\n  @Input() x = 1;\n  f() { // FIRST\n LAST }\n}"),
    ("a.tsx", "A", "// FIRST\n@Component({})\nexport class A {\n LAST = 1 }"),
    ("a.go", "T.F", "package a\n\n// FIRST\n//go:noinline\nfunc (t *T) F() {\n LAST() }"),
    ("a.go", "T", "package a\n\n// FIRST\ntype T struct {\n LAST int }"),
    ("a.rs", "T.f", "impl T {\n    /// FIRST\n    #[cfg(\n test)] // why\n\n    #[inline]\n    fn f() {\n LAST }\n}"),
    ("a.rs", "T", "use a;\n/** FIRST */\n#[derive(Debug)]\nstruct T {\n LAST: u8 }"),
    ("A.java", "A.f", "class A {\n  /** FIRST\n   */\n  @Override\n  void f() {\n LAST(); }\n}"),
    ("a.c", "f", "int x;\n/* FIRST\n */\nstatic int\nf(void) {\n LAST; }"),
    ("a.cpp", "A.f", "/// FIRST\ntemplate <class T>\n[[nodiscard]]\nint A::f() {\n LAST; }"),
    ("a.cs", "A.F", "class A {\n  /// FIRST\n  [Fact]\n  void F() {\n LAST(); }\n}"),
    ("a.rb", "A.f", "class A\n  # FIRST\n  def f\n  end # LAST\nend"),
    ("a.php", "A.f", "<?php\nclass A {\n  /** FIRST */\n  #[Pure]\n  function f() {\n LAST(); }\n}"),
    ("a.sh", "f", "set -e\n# FIRST\nf() {\n LAST; }"),
]


@pytest.mark.parametrize(("file", "name", "source"), SOURCES)
def test_a_definition_starts_at_its_own_comments_and_attributes(file, name, source):
    lines = source.split("\n")
    first, last = (next(n for n, line in enumerate(lines, 1) if mark in line) for mark in ("FIRST", "LAST"))
    assert (name, first, last) in definitions(file, lines)


def test_a_language_without_a_grammar_has_no_definitions():
    assert definitions("notes.txt", ["def f():", "    pass"]) == []
