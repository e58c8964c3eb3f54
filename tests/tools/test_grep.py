import pytest

from agent.tool import ToolError


@pytest.mark.parametrize("in_git", [True, False])
async def test_what_is_searched(kit, in_git):
    for name in ("b.py", "a/c.py", ".github/ci.yml", "built.py", "dist/d.py", ".env", "kept [1]/spool"):
        kit.file(name, "needle\r\n")
    if in_git:
        kit.file(".git/config", "needle")
        (kit.root.parent / ".gitignore").write_text("*\n")
    kit.file(".gitignore", "built.py\ndist/\n")
    kit.file("blob", b"needle\0")
    kit.workspace.private += (kit.root / "kept [1]",)
    kit.scope.hidden = lambda path: path == kit.root / ".env"
    assert (await kit("grep", pattern="needle$")).body == ".github/ci.yml\n1:needle\na/c.py\n1:needle\nb.py\n1:needle"
    assert (await kit("grep", pattern="(?i)NEEDLE", glob="*.py", files_only=True)).body == "a/c.py\nb.py"
    names = await kit("grep")
    assert names.body == ".github/ci.yml\n.gitignore\na/c.py\nb.py\nblob"
    assert names.foot == "1 secret or denied file left out."
    with pytest.raises(ToolError, match="only by its pointer"):
        await kit("grep", pattern="needle", path="kept [1]")


async def test_a_hidden_file_cannot_be_guessed_at(kit):
    kit.file(".env", "KEY=abc\n")
    kit.scope.hidden = lambda path: path.name == ".env"
    for files_only in (True, False):
        right, wrong = [await kit("grep", pattern=guess, files_only=files_only) for guess in ("KEY=a", "KEY=b")]
        assert right == wrong
    with pytest.raises(ToolError, match="kept out"):
        await kit("grep", pattern="KEY", path=".env")


@pytest.mark.parametrize(
    ("glob", "expected"),
    [
        ("*.{ts,tsx}", "src/a.ts src/ui/b.tsx"),
        ("src/*.ts*", "src/a.ts"),
        ("src/**/*", "src/a.ts src/ui/b.tsx"),
        ("**/ui/**", "src/ui/b.tsx"),
        ("{c.md,ui/b.tsx}", "c.md src/ui/b.tsx"),
        ("!*.md", "src/a.ts src/ui/b.tsx"),
    ],
)
async def test_globs(kit, glob, expected):
    for name in ("src/a.ts", "src/ui/b.tsx", "c.md"):
        kit.file(name, "")
    assert (await kit("grep", glob=glob)).body.split() == expected.split()


@pytest.mark.parametrize("mark", ["", "\ufeff"])
async def test_a_match_in_a_long_line_has_a_window_and_a_column(kit, mark):
    kit.file("min.js", mark + "first\n" + "é" * 1_000_000 + "needle" + "x" * 1_000_000)
    body = (await kit("grep", pattern="needle")).body
    assert body == f"min.js\n2:[column 1000001] …{'é' * 100}needle{'x' * 194}…"
    assert (await kit("read", path="min.js", offset=2, column=1_000_001)).lines[0].startswith("needle")


@pytest.mark.parametrize("lines", [30, 3_000])
async def test_results_are_bounded_and_in_order(kit, lines):
    for n in range(20):
        kit.file(f"f{n:02}", "needle\n" * lines)
    kit.scope.hidden = lambda path: path.name == "f00"
    result = await kit("grep", pattern="needle")
    assert result.body.startswith("f01\n1:needle\n2:needle")
    assert result.body.count("needle") == 200
    assert result.foot.startswith(f"The first 200 of {19 * lines:,} matching lines in 19 files.")


async def test_pointers_context_and_bad_patterns(kit):
    pointer = kit.pointer(b"\0\nbefore\n--flag\nafter\n")
    assert (await kit("grep", pattern="--flag", path=pointer, context=1)).body == "out:7\n2-before\n3:--flag\n4-after"
    with pytest.raises(ToolError, match="regex parse error"):
        await kit("grep", pattern="call(")


async def test_a_project_inside_a_private_folder_is_searched(kit):
    kit.workspace.private = (kit.root.parent,)
    kit.file("a", "needle")
    assert (await kit("grep", pattern="needle")).body == "a\n1:needle"
    with pytest.raises(ToolError, match="only by its pointer"):
        await kit("grep", pattern="needle", path=str(kit.store))
