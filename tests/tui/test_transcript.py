import re
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.events import TextDelta
from agent.messages import Message, Text
from harness.events import ReplyDropped, Show
from harness.log.entries import Item, Rewind
from tests.fake import Call, Say
from tests.tui import scenes
from tui.dialogs.pager import CHUNK_BYTES, file_blocks
from tui.lines import text_of, width_of
from tui.transcript import markdown
from tui.transcript.code import diff_lines
from tui.transcript.markdown import Stream, markdown_lines

HOSTILE = "[/ [b x [id=1,s=A] list[str] \x1b]0;title\x07\x1b[2J\u202e"
PIECES = [
    "\n",
    "\n\n",
    "# ",
    "- ",
    "1. ",
    "2",
    "> ",
    "```",
    "    ",
    "|a|b|\n|-|-|\n",
    "word ",
    "你好",
    "**",
    "---",
    "&#27;",
]
ROWS = ["- a", "- a", " - b", "  - c", "-", "1. d", "2. e", "3. f", "", "text", "|a|b|\n|-|-|", "|1|2|", "|wider|2|"]


def fill(session, count):
    scenes.work(session)
    for number in range(count):
        text = f"answer {number}. " + "many words to wrap " * 12
        session.append(Item("reply", Message("assistant", (Text(text),)), 5))


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=25), st.integers(1, 7))
def test_streamed_markdown_ends_as_it_would_whole(pieces, size):
    text, stream = "".join(pieces), Stream()
    for end in range(0, len(text), size):
        stream.lines(text[:end], 30, growing=True)
    lines = stream.lines(text, 30, growing=False)
    assert lines == markdown_lines(text, 30)
    assert all(text_of(line).isprintable() for line in lines)


def test_a_wide_table_fits_and_loses_nothing():
    table = "|name|what it does|\n|-|-|\n|retry|" + "waits and tries again " * 5 + "|"
    for width in (12, 40):
        lines = markdown_lines(table, width)
        assert max(map(width_of, lines)) <= width
        assert " ".join(map(text_of, lines)).count("again") == 5


def test_a_removed_line_that_looks_like_a_header_is_shown():
    diff = "--- a/q.sql\n+++ b/q.sql\n@@ -7,2 +7,1 @@\n--- a comment\n select 1\n"
    assert [text_of(line).rstrip() for line in diff_lines(diff, 40)] == [
        "q.sql",
        "    7 - -- a comment",
        "    7   select 1",
    ]


@pytest.mark.parametrize(
    "line", ["short line é\n", "x" * 99 + "\n", "y" * (CHUNK_BYTES * 2 + 7) + "\n", "z" * 127 + "\n"], ids=len
)
def test_the_pager_covers_a_file_exactly_once(tmp_path, line):
    text = line * (CHUNK_BYTES * 5 // len(line))
    (tmp_path / "out").write_text(text)
    assert "".join(block.source for block in file_blocks(tmp_path / "out")) == text


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from(ROWS), max_size=20), st.integers(1, 25))
def test_lists_and_tables_laid_out_in_pieces_end_as_they_would_whole(rows, size):
    text, stream = "\n".join(rows), Stream()
    with mock.patch.object(markdown, "PIECE_LINES", 2):
        for end in range(0, len(text), size):
            stream.lines(text[:end], 30, growing=True)
        assert stream.lines(text, 30, growing=False) == markdown_lines(text, 30)


@pytest.mark.parametrize(("head", "row"), [("", "- row{}.\n"), ("|a|b|\n|-|-|\n", "|row{}.|x|\n")])
def test_a_long_list_or_table_shows_each_row_once_and_is_not_parsed_again(head, row):
    stream, text = Stream(), head
    with mock.patch.object(markdown, "_parsed", wraps=markdown._parsed) as parsed:
        for start in range(0, 400, 10):
            text += "".join(map(row.format, range(start, start + 10)))
            lines = stream.lines(text, 40, growing=True)
    assert re.findall(r"row(\d+)", "".join(map(text_of, lines))) == list(map(str, range(400)))
    assert max(len(call.args[0]) for call in parsed.call_args_list) < 100


async def test_a_call_keeps_its_line_ends_and_its_pointer_in_80_columns(tui):
    async with tui(size=(80, 24)) as ui:
        scenes.work(ui.session)
        summary = "exit 0 · 59.3 KB stored as out:12"
        scenes.step(ui.session, "bash", "make\nls -l", "output", 4_200, summary=summary, saved=11_900)
        assert "make ↵ ls -l" in ui.screen
        assert summary in ui.screen


async def test_outside_text_stays_text(tui, fake):
    fake.script(Say(HOSTILE, Call("bash", command=f"echo '{HOSTILE}'; false"), HOSTILE), Call("read", path=HOSTILE))
    async with tui(size=(120, 50)) as ui:
        await ui.say(HOSTILE)
        ui.session.emit(Show(HOSTILE, HOSTILE))
        ui.app.flash(HOSTILE)
        for piece in ("\x1b", "]0;split\x07"):
            ui.session.emit(TextDelta(piece))
        for _ in range(2):
            assert ui.screen.count("[/ [b x [id=1,s=A] list[str]") >= 7
            assert all(row.isprintable() for row in ui.rows)
            await ui.press("ctrl+o")


async def test_a_resumed_session_looks_as_it_did_live(tui, fake, repo):
    (repo / "a.py").write_text("x = 1\n")
    edit = Call("edit", path="a.py", edits=[{"old": "1", "new": "2"}])
    fake.script(Say("Looking.", Call("read", path="a.py"), "hmm"), edit, "**Fixed.**")
    async with tui(size=(100, 40)) as ui:
        await ui.say("fix it")
        live = [row.partition("adds ~")[0].rstrip() for row in ui.rows[: ui.place_of("Fixed.")[1] + 1]]
    assert any("+ x = 2" in row for row in live)
    async with tui(size=(100, 40), resume="") as ui:
        assert [row.partition("adds ~")[0].rstrip() for row in ui.rows[: len(live)]] == live


async def test_output_of_a_running_command_is_live(tui, fake, repo):
    fake.script(Call("bash", command="echo sta''rted; until [ -e go ]; do sleep 0.02; done"))
    async with tui() as ui:
        await ui.send("run")
        await ui.sees("│ started")
        assert "Running bash" in ui.screen
        (repo / "go").touch()
        await ui.sees("exit 0")


async def test_it_follows_only_at_the_bottom_and_keeps_its_place_on_resize(tui):
    async with tui() as ui:
        fill(ui.session, 300)
        assert "answer 299." in ui.screen
        await ui.press("pageup", "pageup")
        while "answer" not in ui.rows[0]:
            ui.main.transcript.scroll(-1)
        top = ui.rows[0][:16]
        for width in (60, 140, 80, 100):
            ui.session.emit(TextDelta(f"streaming at {width}\n\n"))
            await ui.resize(width, 30)
            assert ui.rows[0][:16] == top
            assert "streaming" not in ui.screen
        await ui.press("ctrl+end")
        ui.session.emit(TextDelta("the very end"))
        assert "the very end" in ui.screen
        ui.session.emit(ReplyDropped())
        assert "streaming" not in ui.screen
        assert "answer 299." in ui.screen


async def test_only_what_is_in_sight_is_laid_out_and_search_reaches_the_rest(tui):
    async with tui() as ui:
        fill(ui.session, 2000)
        await ui.sees("answer 1999.")
        assert sum(block._cached is not None for block in ui.main.transcript.blocks) < 20
        await ui.press("ctrl+s")
        await ui.paste("DEF RETRY")  # inside a folded call at the very top
        await ui.sees("def retry(call)")


async def test_a_rewind_takes_its_messages_off_the_screen(tui):
    async with tui() as ui:
        fill(ui.session, 2)
        ui.session.append(Rewind(ui.session.history.last_id - 1))
        assert "answer 0." in ui.screen
        assert "answer 1." not in ui.screen


async def test_drag_copies_click_unfolds_and_copy_gives_the_source(tui):
    async with tui(size=(100, 50)) as ui:
        await scenes.answer(ui)
        x, y = ui.place_of("def retry(call, *")
        await ui.drag((x - 6, y), (x + 9, y + 1))
        await ui.sees("if it supports OSC 52")
        assert ui.app.clipboard == "async def retry(call, *, tries=3, clock=SYSTEM):\n    return await"
        await ui.click("1–212")
        assert "import time" in ui.screen
        await ui.send("/copy")
        await ui.until(lambda: ui.app.clipboard == scenes.ANSWER)


async def test_a_native_clipboard_is_used_too(tui, monkeypatch, tmp_path):
    monkeypatch.setattr("tui.desktop.COPIERS", (("HOME", ("false",)), ("HOME", ("tee", str(tmp_path / "copied")))))
    async with tui() as ui:
        await scenes.answer(ui)
        await ui.send("/copy")
        await ui.sees("with tee")
        assert (tmp_path / "copied").read_text() == scenes.ANSWER


@pytest.mark.parametrize(
    "scene", [scenes.answer, scenes.approval, scenes.inspector, scenes.resume, scenes.start, scenes.keys]
)
async def test_any_size_of_terminal_draws(tui, scene):
    async with tui() as ui:
        await scene(ui)
        for width, height in ((1, 1), (5, 30), (12, 6), (110, 3), (30, 10)):
            await ui.resize(width, height)
            assert len(ui.rows) == height


async def test_a_command_is_echoed_and_a_note_to_the_model_waits_until_expanded(tui, repo):
    async with tui(size=(80, 24)) as ui:
        await ui.send("/diff nowhere")
        await ui.sees("✗")
        assert ui.place_of("› /diff nowhere")[1] == ui.place_of("✗")[1] - 1
        ui.session.note("The user undid it.", title="undo")
        await ui.say("go")
        assert "+ note" not in ui.screen
        assert f" {repo.name} ─" in ui.screen
        await ui.press("ctrl+o")
        await ui.sees("The user undid it.")
