import threading

import pytest

from harness.events import Answer, Option, Question
from harness.paths import config_dir
from harness.project import Project
from harness.requests.keys import key_file, store_key
from harness.session.saved import list_sessions
from tests.fake import KEY, Call, FakeProvider
from tests.tui import scenes
from tests.tui.driver import running
from tui.dialogs import question
from tui.options import WANTS_DEMO, Options


async def asked(ui, asking):
    task = ui.app.spawn(ui.session.ask(asking))
    await ui.sees(asking.title)
    return task


async def test_an_approval_takes_no_key_from_someone_typing(tui, fake, repo, monkeypatch):
    monkeypatch.setattr(question, "QUIET_S", 1e6)
    fake.script(Call("write", path="a.txt", content="new text\n"))
    async with tui(mode="ask") as ui:
        await ui.send("go")
        await ui.sees("+ new text")
        await ui.type("1 yes 1")
        await ui.press("enter", "enter")
        await ui.type("1")
        assert [prompt.text for prompt in ui.session.inbox.queue] == ["1 yes 1"]
        monkeypatch.setattr(question, "QUIET_S", 0)  # after a pause, a draft still keeps the keys
        await ui.type("1")
        assert ui.dialogs
        assert not (repo / "a.txt").exists()
        await ui.press("tab", "enter")
        await ui.idle()
        assert (repo / "a.txt").read_text() == "new text\n"
        assert ui.prompt.message == "11"


async def test_a_refusal_carries_its_reason(tui, fake, repo):
    fake.script(Call("write", path="a.txt", content="x"))
    async with tui(mode="ask") as ui:
        await ui.send("go")
        await ui.until(lambda: ui.dialogs)
        await ui.press(*["down"] * 5, "enter")
        await ui.type("use b.txt, 2nd")
        await ui.press("enter")
        await ui.idle()
    assert "use b.txt, 2nd" in fake.steps[1].text
    assert not (repo / "a.txt").exists()


async def test_escape_at_an_approval_interrupts_the_turn(tui, fake, repo):
    fake.script(Call("write", path="a.txt", content="x"))
    async with tui(mode="ask") as ui:
        await ui.send("go")
        await ui.until(lambda: ui.dialogs)
        await ui.press("escape")
        await ui.idle()
        assert "Interrupted." in ui.screen
        assert len(fake.steps) == 1
        assert not (repo / "a.txt").exists()


async def test_a_long_body_scrolls_and_a_cancelled_question_goes(tui):
    body = "\n".join(f"echo {number}" for number in range(60))
    async with tui() as ui:
        task = await asked(ui, Question("Run?", scenes.APPROVAL, body=body, syntax="command"))
        await ui.sees("of 60")
        assert "echo 59" not in ui.screen
        await ui.press(*["pagedown"] * 6)
        await ui.sees("echo 59")
        task.cancel()
        await ui.until(lambda: "Run?" not in ui.screen)


async def test_a_question_leaves_the_keys_that_it_has_no_use_for(tui):
    async with tui(size=(80, 24), mode="ask") as ui:
        await scenes.answer(ui)
        task = await asked(ui, Question("Run this plan?", scenes.APPROVAL))
        assert "flaky retry" not in ui.screen
        await ui.press("pageup", "pageup", "pageup", "pageup", "shift+tab")
        await ui.until(lambda: ui.session.mode == "auto")
        assert "flaky retry" in ui.screen
        typed_at = ui.app.last_input
        await ui.press("pagedown", "enter")
        assert ui.app.last_input == typed_at
        assert await task == Answer("once")


async def test_the_keys_of_the_prompt_work_while_a_question_has_the_focus(tui):
    async with tui() as ui:
        await ui.say("earlier words")
        task = await asked(ui, Question("Run this plan?", scenes.APPROVAL))
        await ui.sees("▸ 1")
        await ui.press("ctrl+r", "enter")
        await ui.until(lambda: ui.prompt.text == "earlier words")
        await ui.type("1")
        assert ui.prompt.text == "earlier words1"
        assert not task.done()


async def test_an_editable_body_comes_back_edited(tui):
    async with tui() as ui:
        task = await asked(ui, Question("Memory", (Option("save", "Save"),), body="fact\n", editable=True))
        await ui.type("1st")
        await ui.press("enter", "tab", "enter")
        assert await task == Answer("save", "1st\nfact\n")


async def test_escape_asks_before_it_discards_edits(tui):
    async with tui() as ui:
        question = Question("Plan", (Option("run", "Run"),), body="a\r\nb", editable=True)
        task = await asked(ui, question)
        await ui.press("escape")
        assert await task is None

        task = await asked(ui, question)
        await ui.type("my ")
        await ui.press("escape")
        await ui.sees("Discard your edits?")
        await ui.press("escape")
        await ui.type("own ")
        await ui.sees("my own a")
        await ui.press("escape")
        await ui.sees("Discard your edits?")
        await ui.press("enter")
        assert await task is None and not ui.prompt.text


async def test_the_inspector_shows_exact_text_pins_and_drops(tui, fake, repo):
    (repo / "big.txt").write_text("".join(f"row {number} of the file\n" for number in range(900)))
    fake.script(Call("read", path="big.txt"))
    async with tui(size=(100, 24)) as ui:
        await ui.say("read it")
        await ui.press("ctrl+l")
        await ui.sees("so far")
        await ui.type("s")
        await ui.press("enter")
        assert fake.steps[1].results[0][0].splitlines()[0] in ui.screen
        await ui.type("qp")
        assert "pinned big.txt" in ui.screen
        await ui.type(" ")
        assert "Writing the cache again costs ~$" in ui.screen
        await ui.type("d")
        await ui.sees("you dropped 1")
        await ui.say("next")
    assert "row 450 of" in fake.steps[1].text
    assert "row 450 of" not in fake.steps[2].text
    assert not fake.refused


async def test_the_picker_renames_deletes_forks_and_resumes(tui, fake, repo):
    for text in ("about apples", "about pears"):
        async with tui() as ui:
            await ui.say(text)
    async with tui(pick=True) as ui:
        await ui.sees("2 of 2")
        assert "warm " in ui.screen
        await ui.press("ctrl+d")
        await ui.press("enter")
        await ui.sees("1 of 1")
        await ui.press("ctrl+r")
        await ui.sees("Rename")
        await ui.press("ctrl+u")
        await ui.send("Fruit")
        await ui.until(lambda: ui.screen.count("Fruit") == 1 and not ui.dialogs)
        (original,) = list_sessions(Project(repo))
        assert (original.title, original.first_message) == ("Fruit", "about apples")
        await ui.press("ctrl+f")
        await ui.until(lambda: ui.session.history.pin)
        assert ui.session.id != original.id
        assert "about apples" in ui.screen
        await ui.send(f"/resume {original.id}")
        await ui.until(lambda: ui.session.id == original.id)
        await ui.say("more")
    assert fake.steps[-1].extends(fake.steps[0])


async def test_tab_picks_the_tier_that_the_first_message_pins(tui, fake):
    async with tui(tier="standard") as ui:
        await ui.sees("▸ standard")
        await ui.press("tab")
        assert "▸ deep" in ui.screen
        await ui.say("hello")
        assert "opus" in fake.steps[0].model
        assert "▸ deep" not in ui.screen


async def test_a_subagent_can_be_watched_and_stopped(tui, fake):
    release = threading.Event()
    fake.script(Call("task", brief="count the crates"), Call("bash", command="echo 41 crates"))
    fake.script(lambda request: release.wait(60) and "never seen")
    async with tui(size=(130, 40)) as ui:
        await ui.send("go")
        await ui.until(lambda: len(fake.requests) == 3)
        await ui.sees("1 running")
        await ui.press("ctrl+t")
        await ui.sees("x stop it")
        assert "│ 41 crates" in ui.screen
        await ui.type("x")
        await ui.sees("Interrupted.")
        release.set()


async def test_a_theme_is_previewed_and_saved_only_when_chosen(tui):
    (config_dir() / "themes").mkdir(parents=True)
    (config_dir() / "themes/mine.toml").write_bytes('base = "#000001 on #123456"\r\n'.encode("utf-8-sig"))

    def ground():
        return next(iter(ui.strips[0])).style.bgcolor.name

    async with tui() as ui:
        for key, expected in (("escape", ground()), ("enter", "#123456")):
            await ui.send("/theme")
            await ui.until(lambda: ui.dialogs)
            await ui.type("mine")
            assert ground() == "#123456"
            await ui.press(key)
            await ui.until(lambda: ground() == expected and not ui.dialogs)  # noqa: B023
        await ui.sees("The theme is now mine")
    assert (config_dir() / "settings.toml").read_text() == 'theme = "mine"\n'


async def test_with_no_key_a_server_can_be_named(repo, unhurried):
    with FakeProvider() as server:
        async with running(Options("early words", {}, repo), wait=False) as ui:
            await ui.sees("Connect a model")
            await ui.type("6")
            await ui.sees("address")
            await ui.send("localhost:8000")
            assert "Give the whole address" in ui.screen
            assert "▸ localhost:8000" in ui.screen
            await ui.press("ctrl+u")
            for title, text in (("address", f"{server.url}/v1"), ("model's id", "local-model"), ("server's key", "")):
                await ui.sees(title)
                assert not server.requests
                assert not server.probes
                await ui.send(text)
            await ui.sees("done")
        assert "early words" in server.steps[0].text


async def test_a_key_is_stored_and_never_shown(repo, unhurried, monkeypatch):
    monkeypatch.setattr("harness.requests.connections.Connections.preload", lambda self, ref: None)
    async with running(Options("", {}, repo), wait=False) as ui:
        await ui.sees("Connect a model")
        await ui.press("enter")
        await ui.sees("Anthropic API key")
        await ui.paste("sk-made-up-for-this-test\n")
        assert "made-up" not in ui.screen
        await ui.press("enter")
        await ui.sees("▸ standard")
    assert "sk-made-up-for-this-test" in key_file().read_text()


async def test_login_replaces_a_refused_key_and_the_session_goes_on(tui, fake, monkeypatch):
    fake.require_key = True
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    store_key("anthropic", "sk-mistyped-for-this-test")
    async with tui() as ui:
        await ui.say("first words")
        assert not fake.steps
        await ui.send("/login")
        await ui.sees("Connect a model")
        await ui.press("enter")
        await ui.sees("Anthropic API key")
        await ui.send(KEY)
        await ui.sees("The key is in")
        await ui.say("again")
    assert "first words" in fake.steps[0].text


async def test_login_comes_back_to_the_first_screen_and_one_model_is_one_row(repo, unhurried):
    async with running(Options("", {}, repo), wait=False) as ui:
        await ui.sees("Connect a model")
        await ui.press("escape")
        await ui.sees("/login")
        await ui.say("not sent")
        assert ui.app.link.farewell() == ""
        await ui.press("ctrl+c")
        await ui.send("/login")
        await ui.sees("Connect a model")
        await ui.type("6")
        with FakeProvider() as server:
            for title, text in (("address", server.url), ("model's id", "local-model"), ("server's key", "")):
                await ui.sees(title)
                await ui.send(text)
            await ui.sees("local-model")
            assert ui.screen.count("local-model") == 1
            await ui.say("hello")
        assert "hello" in server.steps[0].text


async def test_the_demo_can_be_chosen(repo, unhurried):
    async with running(Options("", {}, repo), wait=False) as ui:
        await ui.sees("Connect a model")
        await ui.type("7")
        await ui.until(lambda: ui.app.return_value == WANTS_DEMO)


async def test_the_trust_question_comes_before_the_session(tui, repo):
    (repo / ".plimsoll").mkdir()
    (repo / ".plimsoll/settings.toml").write_text("max_cost = 3")
    async with tui(wait=False) as ui:
        await ui.sees("max_cost = 3")
        await ui.press("enter")
        await ui.sees("`plimsoll trust` reviews it")


async def test_a_bug_in_the_screen_ends_the_app_and_closes_the_session(tui):
    async def bug():
        raise ZeroDivisionError

    async def note_closing():
        closed.append(True)

    closed = []
    with pytest.raises(ZeroDivisionError):
        async with tui() as ui:
            ui.session.seams.on_close.append(note_closing)
            ui.app.spawn(bug())
            await ui.until(lambda: False)
    assert closed


async def test_a_plan_is_edited_before_it_runs(tui, fake):
    fake.script("Plan:\n1. Delete the tests\n2. Ship")
    async with tui(mode="plan") as ui:
        await ui.say("plan it")
        await ui.sees("▸ 1")
        await ui.type("6")
        await ui.sees("open in $EDITOR")
        await ui.press("down", "ctrl+k")
        await ui.type("1. Mend the tests")
        await ui.press("tab", "enter")
        await ui.until(lambda: len(fake.steps) == 2)
        assert "in place of yours.\n\nPlan:\n1. Mend the tests\n2. Ship" in fake.steps[1].text
        assert ui.session.mode == "auto"
