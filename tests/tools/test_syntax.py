import pytest

from agent.tool import ToolError

# Each defines a method on lines 2 to 4, and has one `(1)` to break.
SOURCES = {
    "a.py": "class Box:\n    @cached\n    def size(self):\n        return f(1)\n",
    "a.js": "export class Box {\n  size() {\n    return f(1);\n  }\n}\n",
    "a.ts": "class Box {\n  size = (): number => {\n    return f(1);\n  };\n}\n",
    "a.tsx": "class Box {\n  size() {\n    return <b>{f(1)}</b>;\n  }\n}\n",
    "a.go": "package a\nfunc (b *Box[T]) size() int {\n\treturn f(1)\n}\n",
    "a.rs": "impl<T> Box<T> {\n    fn size(&self) -> i32 {\n        f(1)\n    }\n}\n",
    "A.java": "class Box {\n  int size() {\n    return f(1);\n  }\n}\n",
    "a.c": "struct Box;\nstatic int *size(struct Box *b) {\n  return f(1);\n}\n",
    "a.cpp": "namespace n {\nint &Box::size() const {\n  return f(1);\n}\n}\n",
    "a.cs": "class Box {\n  int size() {\n    return f(1);\n  }\n}\n",
    "a.rb": "class Box\n  def size\n    f(1)\n  end\nend\n",
    "a.php": "<?php class Box {\n  function size() {\n    return f(1);\n  }\n}\n",
    "a.sh": "set -e\nsize() {\n  echo $(1)\n}\n",
}


@pytest.mark.parametrize("name", SOURCES)
async def test_outline_symbol_and_check(kit, name):
    kit.file(name, SOURCES[name].replace("\n", "\r\n"))
    symbol = "size" if name in ("a.c", "a.sh") else "Box.size"
    assert (await kit("read", path=name)).outline(1).endswith(f"{symbol} 2-4")
    page = await kit("read", path=name, symbol=symbol)
    assert (page.first, page.lines, page.more) == (2, SOURCES[name].split("\n")[1:4], False)

    assert (await kit.edit(name, "(1)", "(22)")).foot == ""
    broken = await kit.edit(name, "(22)", "(22")
    assert broken.foot.startswith("Warning: syntax error")
    assert not broken.is_error
    assert (await kit.edit(name, "size", "length")).foot == ""
    assert (await kit.edit(name, "(22", "(1)")).foot == ""


async def test_a_new_error_beside_an_old_one_is_named(kit):
    kit.file("a.js", "let a = (1;\n\nfunction f() {\n  return g(2);\n}\n")
    assert (await kit.edit("a.js", "g(2)", "g(2")).foot == "Warning: syntax error (missing )) at line 4: return g(2;"


async def test_other_languages_work_without(kit):
    kit.file("a.zig", "fn a() {}\n")
    assert (await kit("read", path="a.zig")).outline is None
    assert (await kit.edit("a.zig", "}", "")).foot == ""


async def test_an_outline_is_short_and_covers_the_rest(kit):
    kit.file("a.py", "".join(f"def f{n}():\n    pass\n" for n in range(1500)))
    lines = (await kit("read", path="a.py")).outline(2001).split("\n")
    assert (lines[0], lines[-1], len(lines)) == ("f1000 2001-2002", "and 460 more", 41)


async def test_an_unknown_or_ambiguous_symbol_lists_the_choices(kit):
    kit.file("a.py", "class A:\n    def run(s): ...\nclass B:\n    def run(s): ...\n")
    with pytest.raises(ToolError, match=r"A.run 2-2\nB.run 4-4"):
        await kit("read", path="a.py", symbol="run")
    with pytest.raises(ToolError, match=r"does not define C. It has:\nA 1-2"):
        await kit("read", path="a.py", symbol="C")
