import textwrap

import pytest
from textual import events

from agent.messages import Text
from harness.events import Answer, Option, Question
from tests.fake import Call
from tests.tui import scenes
from tui.dialogs import question

COMMAND = "grep -rn  --include='*.py' " + " ".join(f"folder_{number}/" for number in range(20)) + "x" * 120
RECIPE = f"build:\n\t{COMMAND}\n\n    indented"
PROSE = " ".join(["A sentence that is long enough to wrap."] * 5)


async def test_a_copy_is_the_source_and_not_the_rows(tui):
    async with tui(size=(80, 40)) as ui:
        scenes.work(ui.session)
        nested = textwrap.indent(f"```make\n{RECIPE}\n```", "  ")
        scenes.reply(ui.session, Text(f"```sh\nfirst\n```\n\n{PROSE}\n\n- item\n\n{nested}"))
        x, y = ui.place_of("indented")
        await ui.drag((0, ui.place_of("A sentence")[1]), (x + 20, y))
        await ui.until(lambda: ui.app.clipboard)
        assert ui.app.clipboard == f"{PROSE}\n\n• item\n{RECIPE}"
        await ui.click("folder_3", times=2)
        await ui.until(lambda: ui.app.clipboard == "folder_3/")
        y = ui.place_of("build:")[1] - 1
        await ui.drag(*[(ui.rows[y].index("copy"), y)] * 2)
        await ui.until(lambda: ui.app.clipboard == RECIPE)
        await ui.send("/copy code")
        await ui.sees("Copy code")
        await ui.press("enter")
        await ui.until(lambda: ui.app.clipboard == "first")


async def test_a_double_click_in_a_call_selects_a_word_and_leaves_it_as_it_was(tui):
    async with tui(size=(80, 40)) as ui:
        scenes.work(ui.session)
        await ui.click("1–212")
        await ui.click("import time", times=2)
        await ui.until(lambda: ui.app.clipboard == "import")
        assert "import time" in ui.screen


async def test_a_tier_a_completion_an_option_and_a_hint_take_clicks(tui, fake, repo):
    fake.script(Call("write", path="a.txt", content="x"))
    async with tui(tier="standard", mode="ask") as ui:
        await ui.sees("opus")
        await ui.click("opus")
        await ui.send("go")
        await ui.sees("Allow once")
        await ui.click("Allow once")
        await ui.idle()
        assert "opus" in fake.steps[0].model and (repo / "a.txt").exists()
        await ui.type("/hel")
        await ui.click("/help")
        await ui.sees("─ Help")
        await ui.click("esc close")
        await ui.until(lambda: "─ Help" not in ui.screen)


async def test_a_click_as_an_approval_appears_does_not_answer_it(tui, fake, repo, monkeypatch):
    monkeypatch.setattr(question, "QUIET_S", 1e6)
    fake.script(Call("write", path="a.txt", content="x"))
    async with tui(mode="ask") as ui:
        await ui.send("go")
        await ui.sees("Allow once")
        await ui.click("Allow once")
        assert ui.dialogs and not (repo / "a.txt").exists()


async def test_the_mouse_places_the_cursor_and_selects_in_the_prompt(tui):
    async with tui() as ui:
        await ui.type("uno dos tres")
        x, y = ui.place_of("dos")
        await ui.drag((x, y), (x + 3, y))
        await ui.type("2")
        await ui.click("uno")
        await ui.type("0 ")
        assert ui.prompt.text == "0 uno 2 tres"


async def test_the_scrollbar_and_the_wheel_scroll_the_transcript(tui):
    async with tui(size=(80, 24)) as ui:
        await scenes.answer(ui)
        assert "flaky retry" not in ui.screen
        await ui.settle()
        await ui.drag((79, ui.place_of("Use the injected")[1] - 3), (79, 0))
        await ui.sees("flaky retry")
        for _ in range(3):
            await ui.mouse(events.MouseScrollDown, 10, 5)
        assert "flaky retry" not in ui.screen


@pytest.mark.parametrize("by_mouse", [False, True])
async def test_rows_of_a_checklist_can_be_left_out(tui, by_mouse):
    rows = tuple(Option(f"f{n}", f"file{n}.py", "+1", kind="no" if n == 2 else "yes") for n in range(3000))
    async with tui(size=(80, 24)) as ui:
        asked = ui.app.spawn(ui.session.ask(Question("Undo?", (Option("go", "Go ahead"),), "why", checklist=rows)))
        await ui.sees("2,999 of 3,000 included")
        assert "[ ] file2.py" in ui.screen and "why" in ui.screen
        if by_mouse:
            await ui.click("file1.py")
            await ui.click("Go ahead")
        else:
            await ui.press("tab", "down", "space", "tab", "enter")
        assert await asked == Answer("go", left_out=("f1", "f2"))
