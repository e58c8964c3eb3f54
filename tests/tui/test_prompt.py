import threading

import pytest
from textual import events
from textual._xterm_parser import XTermParser

from harness.project import Project
from tests.fake import KEY, Call
from tui.keys import Keymap
from tui.prompt.completion import FileIndex


def held(fake, reply="done"):
    """The next reply waits for the returned event."""
    release = threading.Event()
    fake.script(lambda request: release.wait(60) and reply)
    return release


@pytest.mark.parametrize(
    ("keys", "text", "cursor"),
    [
        (["ctrl+w"], "one two\nsrc/a.py ", 17),
        (["ctrl+w", "ctrl+w", "ctrl+y"], "one two\nsrc/a.py last", 21),
        (["ctrl+u", "ctrl+u"], "one two", 7),
        (["ctrl+a", "alt+f", "ctrl+k"], "one two\nsrc", 11),
        (["up", "ctrl+a", "alt+d", "ctrl+underscore"], "one two\nsrc/a.py last", 0),
        (["ctrl+h", "ctrl+w", "ctrl+underscore", "alt+z"], "one two\nsrc/a.py ", 17),
        (["alt+b", "alt+backspace"], "one two\nsrc/a.last", 14),
    ],
)
async def test_readline_keys(tui, keys, text, cursor):
    async with tui() as ui:
        await ui.paste("one two\nsrc/a.py last")
        await ui.press(*keys)
        assert (ui.prompt.text, ui.prompt.document.get_index_from_location(ui.prompt.cursor_location)) == (text, cursor)


async def test_wide_letters_wrap_and_the_terminal_cursor_follows(tui):
    async with tui(size=(40, 20)) as ui:
        await ui.type("你好" * 12)
        y = ui.place_of("›")[1]
        await ui.settle()
        assert "".join(ui.rows[y : y + 2]).count("你") == 12
        assert ui.app.cursor_position == (3 + 2 * 6, y + 1)
        assert {strip.cell_length for strip in ui.strips} == {40}


async def test_keys_as_terminals_really_send_them(tui):
    async with tui() as ui:
        control = "\x1b[57442;5u"  # the key itself, under the kitty protocol
        await ui.burst(*XTermParser().feed("gonx\x08e\u3000👩\u200d💻\x1b\ra\x7fb\x1b[A\x01"), events.Key("alt+d", "d"))
        assert ui.prompt.message == "\u3000👩\u200d💻\nb"
        for event in XTermParser().feed(f"{control}\x1b[99;5u" * 3):
            await ui.app.on_event(event)
        assert ui.app.return_value == 0


async def test_each_way_to_add_a_line(tui, fake):
    async with tui() as ui:
        for text, key in (("a", "ctrl+j"), ("b", "shift+enter"), ("c\\", "enter"), ("d", "enter")):
            await ui.type(text)
            await ui.press(key)
        await ui.idle()
        assert "a\nb\nc\nd" in fake.steps[0].text


async def test_a_big_paste_is_folded_editable_and_sent_whole(tui, fake):
    lines = [f"line {number}" for number in range(200)]
    async with tui() as ui:
        await ui.type("see ")
        await ui.paste("\r".join(lines))
        assert "see [paste 1: 200 lines]" in ui.screen and not fake.requests
        await ui.press("enter")
        await ui.idle()
        assert "see " + "\n".join(lines) in fake.steps[0].text
        await ui.paste("\r\n".join(lines))
        await ui.press("ctrl+x", "backspace")
        assert ui.prompt.message == "\n".join(lines)[:-1]


async def test_a_folded_paste_cannot_be_damaged(tui):
    async with tui() as ui:
        await ui.paste("line\n" * 20)
        await ui.press("left", "left")
        await ui.type("x")
        assert ui.prompt.message == "line\n" * 20 + "x"
        await ui.press("backspace", "backspace")
        assert ui.prompt.text == ""
        await ui.press("ctrl+underscore")
        assert ui.prompt.message.startswith("line\n" * 20)


async def test_undo_and_redo_of_more_lines_than_the_prompt_shows(tui):
    async with tui(size=(80, 12)) as ui:
        await ui.paste("line\n" * 9 + "last")
        await ui.sees("last")
        await ui.press("ctrl+underscore")
        assert ui.prompt.text == ""
        await ui.press("alt+z")
        await ui.sees("last")


async def test_history_outlives_the_session_and_holds_no_key(tui, repo):
    async with tui() as ui:
        await ui.say("first thing")
        await ui.say(f"my key is {KEY}")
    assert KEY not in (Project(repo).folder / "prompts.jsonl").read_text()
    async with tui() as ui:
        await ui.type("draft")
        await ui.press("up", "up")
        assert ui.prompt.message == "first thing"
        await ui.press("down", "down")
        assert ui.prompt.message == "draft"
        await ui.press("ctrl+r")
        await ui.type("fir")
        await ui.press("enter")
        await ui.until(lambda: ui.prompt.message == "first thing")


async def test_files_and_commands_complete(tui, repo):
    for name in ("my notes.txt", "retry.py", "ignored.py"):
        (repo / name).write_text("x")
    (repo / ".gitignore").write_text("ignored.py")
    async with tui() as ui:
        await ui.type("see @")
        await ui.sees("retry.py")
        assert "ignored.py" not in ui.screen
        await ui.type("mnts")
        await ui.press("enter")
        assert ui.prompt.message == 'see @"my notes.txt" '
        await ui.press("ctrl+c")
        await ui.type("/statu")
        await ui.press("enter")
        await ui.sees("not pinned yet")


def test_a_name_beats_a_folder_which_beats_scattered_letters():
    index = FileIndex(["r/e/t/r/y.py", "retry/a.py", "src/no_retry.py", "deep/down/in/Retry.py", "other.py"])
    assert index.find("retry") == ["deep/down/in/Retry.py", "src/no_retry.py", "retry/a.py", "r/e/t/r/y.py"]


async def test_a_wrong_command_stays_in_the_prompt(tui):
    async with tui() as ui:
        await ui.send("/contxt now")
        assert "Did you mean /context?" in ui.screen and ui.prompt.message == "/contxt now"


async def test_steer_queue_and_take_back(tui, fake):
    release = held(fake, Call("bash", command="true"))
    async with tui() as ui:
        await ui.send("begin")
        await ui.until(lambda: fake.requests)
        await ui.send("oops")
        await ui.press("up")
        assert ui.prompt.message == "oops"
        await ui.press("ctrl+c")
        await ui.paste("next job")
        await ui.press("tab")
        await ui.send("steering")
        assert "after this turn" in ui.screen and "next step" in ui.screen
        release.set()
        await ui.idle()
    second, third = fake.steps[1].text, fake.steps[2].text
    assert "steering" in second and "next job" not in second and "next job" in third and "oops" not in third


async def test_an_interrupt_gives_waiting_messages_back(tui, fake):
    release = held(fake)
    async with tui() as ui:
        await ui.send("begin")
        await ui.until(lambda: fake.requests)
        await ui.send("waiting")
        await ui.type("typing")
        await ui.press("escape")
        await ui.sees("Interrupted.")
        await ui.until(lambda: ui.prompt.message == "waiting\n\ntyping")
        release.set()


async def test_a_message_sent_before_the_session_opens_is_kept(tui, fake):
    async with tui(wait=False, prompt="from the command line") as ui:
        await ui.sees("done")
    assert "from the command line" in fake.steps[0].text


async def test_keys_can_be_rebound(tui, fake):
    async with tui(keys={"send": "ctrl+s", "newline": "Enter", "sned": "f1"}) as ui:
        await ui.sees("`keys.sned` is no action")
        await ui.send("one")
        await ui.type("two")
        await ui.press("ctrl+s")
        await ui.idle()
        assert "one\ntwo" in fake.steps[0].text
    assert Keymap({"send": "ctrl+s"}).keys("search") == []


async def test_a_clipboard_image_becomes_a_private_file(tui, monkeypatch, home):
    from PIL import Image

    monkeypatch.setattr("PIL.ImageGrab.grabclipboard", lambda: Image.new("RGB", (3, 2)))
    async with tui() as ui:
        await ui.press("ctrl+v")
        await ui.until(lambda: ui.prompt.message)
        (file,) = home.rglob("*.png")
        assert ui.prompt.message == f"@{file} " and file.stat().st_mode & 0o077 == 0
