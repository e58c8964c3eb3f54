import asyncio
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.session.interface import FileDiff
from tests.fake import Call
from tui.desktop import Desktop
from tui.lines import text_of, width_of
from tui.review.comparison import Comparison
from tui.review.rows import RowPainter, changed_words

TEXT = "start = old_name(1)\n" + "".join(f"line {number}\n" for number in range(20)) + "end = old_name(2)\n"
SED = Call("bash", command="sed -i s/old_name/new_name/ a.py b.py c.py")
LINES = st.lists(
    st.sampled_from(["a\n", "b\n", "\n", "\x0c\x1b[2J\t\n", "你好 " * 20 + "\n", "same\n" * 8]), max_size=12
)


@pytest.fixture
def files(repo, fake):
    for name in ("a.py", "b.py", "c.py"):
        (repo / name).write_text(TEXT)
    commit = "git init -q && git add -A && git -c user.name=t -c user.email=t@t commit -qm x"
    subprocess.run(commit, shell=True, cwd=repo, check=True)
    fake.script(SED)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(LINES, LINES, st.sampled_from(["", "last"]), st.booleans())
def test_rows_are_as_tall_as_promised_and_hunks_revert_to_the_old_text(old, new, ending, paired):
    comparison = Comparison(FileDiff("a.py", "".join(old), "".join(new) + ending))
    painter = RowPainter(comparison, {}, paired=paired)
    for row in comparison.rows(paired=paired):
        lines = painter.lines(row, 61)
        assert len(lines) == painter.height(row, 61)
        assert all(width_of(line) <= 61 and text_of(line).isprintable() for line in lines)
    for hunk in range(len(comparison.hunks) * (len(comparison.hunks) > 1)):
        rest = Comparison(FileDiff("a.py", "".join(old), comparison.without(hunk)))
        assert 0 < changed_lines(rest) < changed_lines(comparison)


def changed_lines(comparison):
    return sum(row.shows in ("old", "new") for row in comparison.rows(paired=False))


def test_only_the_words_that_differ_are_marked():
    assert changed_words("x = new_name(1, 2)", "x = old_name(1, 2)") == [(4, 12)]
    assert changed_words("return nothing", "for each in all_of(them):") == []


def test_changed_lines_pair_by_likeness():
    old, new = "total = price(a)\nreturn total\n", "# why\ncheck(b)\ntotal = price(a, b)\nreturn total + tax\nend()\n"
    rows = Comparison(FileDiff("a.py", old, new)).rows(paired=True)[1:]
    assert [(row.old, row.new) for row in rows] == [(None, 0), (None, 1), (0, 2), (1, 3), (None, 4)]


async def test_a_command_names_its_files_and_the_turn_ends_with_a_tally(tui, files):
    async with tui() as ui:
        await ui.say("rename")
        assert "± b.py  +2 −2" in ui.screen and "3 files changed · +6 −6 · $" in ui.screen
        await ui.click("sed -i")
        assert "+ start = new_name(1)" in ui.screen
        await ui.press("ctrl+end")
        await ui.click("3 files changed")
        await ui.sees("─ Review")


async def test_a_hunk_and_a_file_are_reverted_and_comments_go_as_one_message(tui, files, fake, repo, monkeypatch):
    opened = []
    monkeypatch.setattr(Desktop, "open_in_editor", lambda self, *place: asyncio.sleep(0, opened.append(place)))
    async with tui(size=(80, 24)) as ui:
        await ui.say("rename")
        await ui.send("/diff")
        await ui.sees("hunk 1 of 2")
        await ui.type("nr")
        await ui.sees("Revert this hunk of a.py?")
        await ui.press("enter")
        await ui.sees("hunk 1 of 1")
        assert (repo / "a.py").read_text() == TEXT.replace("old_name", "new_name", 1)
        await ui.type("]R1")
        await ui.sees("2 files")
        assert (repo / "b.py").read_text() == TEXT
        await ui.type("njcwhy [b]this?")
        await ui.press("enter")
        await ui.sees("✎ why [b]this?")
        await ui.type("eppckeep it")
        await ui.press("enter")
        await ui.sees("2 comments")
        assert opened == [(repo / "c.py", 22)]
        await ui.type("s")
        await ui.until(lambda: len(fake.steps) == 3)
        await ui.idle()
    sent = "a.py, removed line 1\n> start = old_name(1)\nkeep it\n\nc.py:22\n> end = new_name(2)\nwhy [b]this?"
    assert sent in fake.steps[2].text


async def test_by_mouse_scopes_switch_sides_pair_and_unsent_comments_are_kept(tui, files, repo):
    (repo / "mine.txt").write_text("the user's own\n")
    async with tui(size=(170, 40)) as ui:
        await ui.say("rename")
        await ui.send("/diff")
        await ui.until(lambda: any("- start = old" in row and "+ start = new" in row for row in ui.rows))
        assert "mine.txt" not in ui.screen
        await ui.click("Uncommitted")
        await ui.sees("mine.txt")
        await ui.click("mine.txt")
        await ui.click("the user's own", times=2)
        await ui.sees("Comment on mine.txt:1")
        await ui.send("leave this")
        await ui.sees("1 comment")
        await ui.click("esc close")
        await ui.until(lambda: "mine.txt:1\n> the user's own\nleave this" in ui.prompt.text)


async def test_a_file_that_changed_meanwhile_is_not_reverted(tui, files, repo):
    async with tui() as ui:
        await ui.say("rename")
        await ui.send("/diff")
        await ui.sees("hunk 1 of 2")
        (repo / "a.py").write_text("saved in an editor\n")
        await ui.type("r1")
        await ui.sees("has changed")
        assert (repo / "a.py").read_text() == "saved in an editor\n"


async def test_the_diff_and_the_list_of_files_follow_the_disk(tui, files, repo):
    async with tui() as ui:
        await ui.type("@")
        await ui.sees("c.py")
        (repo / "lib").mkdir()
        (repo / "lib/later.py").write_text("1\n")
        await ui.sees("lib/later.py")
        await ui.press("backspace")
        await ui.send("/diff uncommitted")
        await ui.sees("1 of 1")
        (repo / "lib/later.py").write_text("saved meanwhile\n")
        await ui.sees("saved meanwhile")
