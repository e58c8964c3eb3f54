import asyncio
import codecs
import errno
import json
import os
import random
import re
import subprocess

import pytest

from agent.tool import ToolError
from tools.diffs import unified_diff
from tools.workspace import content_hash


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"one\r\ntwo\r\n", "one", "a\nb", b"a\r\nb\r\ntwo\r\n"),
        (b"one\r\ntwo\r\n", "one\r\ntwo", "x", b"x\r\n"),
        (b"a\nb\r\nc\n", "b", "b\nb2", b"a\nb\r\nb2\r\nc\n"),
        (b"one\rtwo\r", "one\ntwo", "one\nx\ntwo", b"one\rx\rtwo\r"),
        (b"\xef\xbb\xbfone\n", "one", "1", b"\xef\xbb\xbf1\n"),
        (b"n=1\n# \xf1\n", "n=1", "n=2", b"n=2\n# \xf1\n"),
        (b"# se\xf1or\n", "# señ", "# señé", b"# se\xf1\xe9or\n"),
        ("a\r\né\r\n".encode("utf-16"), "é", "é\n😀", "a\r\né\r\n😀\r\n".encode("utf-16")),
        (b"x", "x", r"$$ $& \1 \g<0> C:\new", rb"$$ $& \1 \g<0> C:\new"),
        ("“q”  \nb\nc".encode(), "c", "d", "“q”  \nb\nd".encode()),
        (b"", "", "first\n", b"first\n"),
    ],
)
async def test_only_the_match_changes(kit, before, old, new, after):
    path = kit.file("f.txt", before)
    result = await kit.edit("f.txt", old, new)
    assert path.read_bytes() == after
    assert result.head.startswith("Edited line") and result.changes[0].hash == content_hash(after)


@pytest.mark.parametrize("seed", range(4))
async def test_random_edits_keep_every_other_byte(kit, seed):
    chance = random.Random(seed)
    forms = [(b"", "utf-8"), (codecs.BOM_UTF8, "utf-8"), (b"", "cp1252"), (codecs.BOM_UTF16_BE, "utf-16-be")]
    for _ in range(60):
        mark, codec = chance.choice(forms)
        endings = chance.choice([["\n"], ["\r\n"], ["\n", "\r\n"]])

        def words():
            return "".join(chance.choices(["a", " ", "\t", "été ", "l’eau ", "\\1", "\f"], k=chance.randrange(6)))

        def lines():
            return "".join(words() + chance.choice(endings) for _ in range(chance.randrange(5)))  # noqa: B023

        head, tail, ending = (
            f"déjà été créé, très bientôt à côté {lines()}{words()}",
            lines() + words(),
            chance.choice(endings),
        )
        old, new = f"<{words()}\n{words()}>", "\n".join(words() for _ in range(chance.randrange(4)))
        before, after = (
            mark + (head + (span + "\n").replace("\n", ending) + tail).encode(codec) for span in (old, new)
        )
        path = kit.file("f.txt", before)
        await kit.edit("f.txt", old, new)
        assert path.read_bytes() == after


async def test_text_that_the_encoding_lacks_is_refused(kit):
    path = kit.file("f.txt", b"# \xf1 x\n")
    with pytest.raises(ToolError, match="not UTF-8"):
        await kit.edit("f.txt", "x", "→")
    assert path.read_bytes() == b"# \xf1 x\n"


@pytest.mark.parametrize(
    ("old", "expected"),
    [
        ("    if ready {\n        start()", r"(?s)whitespace differs \(the file has tabs\).*line 2:\n\tif ready"),
        ('say("it\'s done")', "Quotes or dashes differ"),
        ("if raedy {", "Line 2 has .*ready.* where old has 'if raedy {'"),
        ("SELECT 12345 FROM nowhere", "Nothing like it"),
    ],
)
async def test_a_miss_shows_the_nearest_text(kit, old, expected):
    kit.file("m.go", 'func main() {\n\tif ready {\n\t\tstart()\n\t}\n\tsay("it’s done")\n}\n')
    with pytest.raises(ToolError, match=expected):
        await kit.edit("m.go", old, "x")


async def test_edits_apply_together_or_not_at_all(kit):
    path = kit.file("f.txt", "a\nb\nc\nb\n")
    with pytest.raises(ToolError, match="edit 2 of 2: old matches at lines 2, 4"):
        await kit("edit", path="f.txt", edits=[{"old": "a", "new": "1"}, {"old": "b", "new": "2"}])
    assert path.read_text() == "a\nb\nc\nb\n"
    await kit("edit", path="f.txt", edits=[{"old": "a", "new": "1"}, {"old": "b", "new": "2", "all": True}])
    assert path.read_text() == "1\n2\nc\n2\n"


async def test_parallel_edits_both_land(kit):
    path = kit.file("f.txt", "a\nb\n")
    await asyncio.gather(kit.edit("f.txt", "a", "1"), kit.edit("f.txt", "b", "2"))
    assert path.read_text() == "1\n2\n"


@pytest.mark.parametrize(
    "raw",
    [
        {"path": "f.txt", "old": "a", "new": ""},
        {"file_path": "f.txt", "old_string": "a", "new_string": "", "replace_all": False},
        {"path": "f.txt", "edits": '[{"oldText": "a", "newText": ""}]'},
        {"path": "f.txt", "edits": {"old": "a", "new": "", "all": None}},
    ],
)
async def test_usual_slips_are_mended(kit, raw):
    path = kit.file("f.txt", "ab")
    await kit("edit", **raw)
    assert path.read_text() == "b"


async def test_links_and_metadata_survive(kit):
    real = kit.file("real.txt", "a\n")
    real.chmod(0o751)
    owner = (12345, 12345) if os.getuid() == 0 else (os.getuid(), os.getgid())
    os.chown(real, *owner)
    (kit.root / "link.txt").symlink_to("real.txt")
    assert kit.tools["edit"].effects(kit.arguments("edit", path="link.txt", old="a", new="b")).writes == (real,)
    await kit.edit("link.txt", "a", "b")
    os.link(real, kit.root / "hard.txt")
    for old, new in (("b", "longer"), ("longer", "c")):
        await kit.edit("link.txt", old, new)
        assert (kit.root / "hard.txt").read_text() == f"{new}\n"
    status = real.stat()
    assert (kit.root / "link.txt").is_symlink()
    assert (status.st_mode & 0o777, status.st_uid, status.st_gid) == (0o751, *owner)
    assert sorted(os.listdir(kit.root)) == ["hard.txt", "link.txt", "real.txt"]


async def test_extended_attributes_survive(kit):
    path = kit.file("f.txt", "a")
    try:
        os.setxattr(path, "user.tag", b"kept")
    except (OSError, AttributeError):
        pytest.skip("no extended attributes here")
    await kit.edit("f.txt", "a", "b")
    assert os.getxattr(path, "user.tag") == b"kept"


async def test_a_failed_save_leaves_the_old_file(kit, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = kit.file("f.txt", "a")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ToolError, match="No space"):
        await kit.edit("f.txt", "a", "b")
    assert (path.read_text(), os.listdir(kit.root)) == ("a", ["f.txt"])


async def test_a_save_by_someone_else_in_the_meantime_wins(kit, monkeypatch):
    path = kit.file("f.txt", "a")
    monkeypatch.setattr(os, "fsync", lambda _: path.write_text("the user's"))
    with pytest.raises(ToolError, match="changed while"):
        await kit.edit("f.txt", "a", "b")
    assert path.read_text() == "the user's"


async def test_staleness_goes_by_content(kit):
    path = kit.file("f.txt", "a\nb\n")
    with pytest.raises(ToolError, match="not read"):
        await kit("write", path="f.txt", content="x")
    await kit("read", path="f.txt")
    os.utime(path, (1, 1))
    assert (await kit.edit("f.txt", "a", "1")).head == "Edited line 1."
    path.write_text("1\nb  \n")
    with pytest.raises(ToolError, match="has changed"):
        await kit("write", path="f.txt", content="x")
    assert "had changed" in (await kit.edit("f.txt", "1", "2")).head
    assert path.read_text() == "2\nb  \n"


async def test_write_keeps_the_form_of_the_file(kit):
    path = kit.file("f.txt", b"\xef\xbb\xbfold\r\n" + b"line\r\n" * 60_000)
    await kit("read", path="f.txt")
    result = await kit("write", path="f.txt", content="a\nb\n")
    assert path.read_bytes() == b"\xef\xbb\xbfa\r\nb\r\n"
    assert result.changes[0].whole


@pytest.mark.parametrize("data", [b"a\r\n\xff", random.Random(1).randbytes(1_500_000)], ids=["text", "binary"])
async def test_a_pointer_is_copied_exactly_and_never_written_to(kit, data):
    pointer = kit.pointer(data)
    result = await kit("write", path="new/copy", content=pointer)
    assert (kit.root / "new/copy").read_bytes() == data
    assert (result.changes[0].hash, result.changes[0].whole) == (content_hash(data), False)
    with pytest.raises(ToolError, match="stored value"):
        await kit("write", path=pointer, content="x")
    with pytest.raises(ToolError, match="stored value"):
        await kit.edit(pointer, "a", "b")


async def test_preview_changes_nothing(kit):
    path = kit.file("f.txt", "a\nb")
    diff = kit.tools["edit"].preview(kit.arguments("edit", path="f.txt", old="a", new="c"))
    assert "@@ -1,2 +1,2 @@\n-a\n+c\n b\n" in diff
    assert "+new\n" in kit.tools["write"].preview(kit.arguments("write", path="g.txt", content="new\n"))
    assert (path.read_text(), os.listdir(kit.root)) == ("a\nb", ["f.txt"])


@pytest.mark.parametrize("seed", range(15))
def test_git_applies_the_diff(repo, seed):
    chance = random.Random(seed)
    old = [f"line {chance.randrange(900)}" if chance.random() < 0.7 else "" for _ in range(600)]
    new = list(old)
    for _ in range(chance.randrange(1, 30)):
        at = chance.randrange(len(new))
        new[at : at + chance.randrange(4)] = [f"new {chance.random()}"] * chance.randrange(1, 4)
    before, after = ("\n".join(lines) + chance.choice(["", "\n"]) for lines in (old, new))
    (repo / "f").write_text(before)
    diff, summary, _ = unified_diff("f", before, after)
    subprocess.run(["git", "apply"], input=diff, text=True, cwd=repo, check=True, capture_output=True)
    assert (repo / "f").read_text() == after
    assert int(summary.split()[0]) < 100


@pytest.mark.parametrize("source", [['x = "é"\n', "print(x)"], 'x = "é"\nprint(x)'])
@pytest.mark.parametrize("indent", [1, None])
async def test_a_notebook_is_edited_as_it_is_read(kit, source, indent):
    path = kit.file("n.ipynb", json.dumps({"cells": [{"cell_type": "code", "source": source}]}, indent=indent))
    await kit.edit("n.ipynb", '"é"\nprint', '"a\\n"\ny = 2\nprint')
    await kit.edit("n.ipynb", "y = 2", 'y = "b"\nz = 3')
    assert "".join(json.loads(path.read_text())["cells"][0]["source"]) == 'x = "a\\n"\ny = "b"\nz = 3\nprint(x)'
    with pytest.raises(ToolError, match="break the notebook"):
        await kit.edit("n.ipynb", '"cells":', "")


@pytest.mark.parametrize(
    ("line", "old", "named"),
    [
        ("name = 'cafe\u0301 noir'", "caf\xe9 noir", "U+0301 COMBINING ACUTE ACCENT where old has U+00E9"),
        ("if p\u0430ssword:", "if password:", "U+0430 CYRILLIC SMALL LETTER A where old has U+0061"),
        ("say('ok \u2764\ufe0f now')", "say('ok \u2764 now')", "U+FE0F VARIATION SELECTOR-16 where old has nothing"),
    ],
)
async def test_a_miss_names_a_difference_that_cannot_be_seen(kit, line, old, named):
    kit.file("a.py", f"first\n{line}\n")
    with pytest.raises(ToolError, match=re.escape(named)):
        await kit.edit("a.py", old, "x")
