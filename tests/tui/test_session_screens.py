"""The start screen, the timeline, jobs, other agents' sessions, signing in and leaving."""

import asyncio
import threading

import httpx2

from agent.events import TextDelta
from agent.messages import Text
from agent.text import plain
from harness.events import Question
from harness.log.entries import Item
from tests.fake import Call
from tests.fake.chatgpt import chatgpt
from tests.tui import scenes
from tests.tui.driver import running
from tests.tui.test_transcript import fill
from tui.farewell import KEPT_ROWS
from tui.options import Options
from tui.transcript.blocks import SHOWN_CHARACTERS


async def test_the_start_screen_has_the_latest_sessions_and_what_was_loaded(tui, repo):
    (repo / "AGENTS.md").write_text("Keep lines short. " * 100)
    async with tui() as ui:
        await ui.say("about apples")
        earlier = ui.session.id
    async with tui(size=(80, 24)) as ui:
        await ui.sees("about apples")
        row = ui.rows[ui.place_of("about apples")[1]]
        assert "$0.0" in row
        assert "warm " in row
        assert "tokens" in ui.rows[ui.place_of("AGENTS.md")[1]]
        await ui.click("about apples")
        await ui.until(lambda: ui.session.id == earlier and "LATEST" not in ui.screen)


async def test_the_start_screen_shows_what_each_tier_has_done_and_sets_a_ladder(tui, fake):
    async with tui(tier="deep") as ui:
        await ui.say("about apples")
    async with tui(tier="standard", size=(80, 24)) as ui:
        await ui.sees("retried")
        assert ui.rows[ui.place_of("  deep ")[1]].split()[-6::3] == ["1", "-"]
        await ui.type("fix it")
        await ui.press("ctrl+l")
        await ui.sees("[x] standard")
        await ui.press("enter")
        await ui.sees("Type the check")
        await ui.press("down", "tab", "down", "tab")
        await ui.send("test -f done")
        await ui.sees("Rung 2: deep")
        assert (ui.session.settings.ladder, ui.session.settings.until) == (("fast", "deep"), "test -f done")
        assert ui.prompt.text == "fix it"
        assert "fast → deep" in ui.screen
        await ui.press("tab")
        await ui.until(lambda: not ui.session.settings.ladder)
        assert (ui.session.settings.tier, ui.session.settings.until) == ("standard", "test -f done")


async def test_a_step_of_the_timeline_leads_to_its_place_in_the_transcript(tui):
    async with tui(size=(80, 24)) as ui:
        fill(ui.session, 30)
        await ui.press("ctrl+l")
        await ui.sees("Step 6 of 6")
        assert "! cache miss" in ui.screen
        assert "per step" in ui.screen
        await ui.press("left", "left")
        assert "Step 4 of 6" in ui.screen
        await ui.press("enter")
        await ui.until(lambda: "pytest -q" in ui.rows[0])


async def test_a_question_waits_behind_another_screen_and_takes_none_of_its_keys(tui):
    async with tui() as ui:
        await scenes.inspector(ui)
        asked = ui.app.spawn(ui.session.ask(Question("Run it?", scenes.APPROVAL, call_id="1")))
        await ui.sees("Close this screen to answer: Run it?")
        await ui.type("1")
        await ui.press("escape")
        await ui.sees("Allow once")
        assert not asked.done()


async def test_a_command_goes_to_the_background_and_is_followed_and_stopped(tui, fake):
    fake.script(Call("bash", command="echo rea''dy; sleep 600"))
    async with tui(size=(130, 40)) as ui:
        await ui.send("go")
        await ui.sees("│ ready")
        await ui.press("ctrl+b")
        await ui.idle()
        await ui.sees("JOBS")
        await ui.press("ctrl+d")
        await ui.sees("1 job still running")
        await ui.press("escape")
        await ui.click("1 job")
        await ui.sees("─ Job 1")
        await ui.until(lambda: ui.rows[1].strip() == "ready")
        await ui.type("x")
        await ui.sees("stopped")
        await ui.press("escape")
        await ui.press("ctrl+d")
        await ui.until(lambda: ui.app.return_value == 0)


async def test_escape_says_that_background_subagents_go_on(tui, fake):
    release = threading.Event()

    def respond(request):
        return "started" if request.results else release.wait(60) and "found"

    fake.script(Call("task", brief="count the crates", background=True))
    fake.respond = respond
    async with tui() as ui:
        await ui.send("go")
        await ui.sees("started")
        await ui.press("escape")
        await ui.sees("1 subagent still running in the background: to stop one, press ctrl+t")
        release.set()


async def test_a_huge_reply_is_folded_and_can_be_paged(tui):
    text = "some words\n\n" * (SHOWN_CHARACTERS // 4) + "the end"
    async with tui() as ui:
        scenes.work(ui.session)
        for at in range(0, len(text), 50_000):
            ui.session.emit(TextDelta(text[at : at + 50_000]))
        scenes.reply(ui.session, Text(text))
        assert "KB more; /answer" in ui.screen
        assert len(ui.main.transcript.blocks[-1].text) == SHOWN_CHARACTERS
        await ui.click("/answer")
        await ui.sees("─ Answer")
        await ui.type("G")
        assert "the end" in ui.screen


async def test_the_scrollback_gets_the_end_of_the_conversation_with_calls_folded(tui):
    command = "echo " + "word " * 40 + "end"
    async with tui() as ui:
        await scenes.answer(ui)
        scenes.reply(ui.session, Text(f"```\n{command}\n```"))
        await ui.press("ctrl+o")
        printed = plain(ui.app.link.farewell())
        assert "› fix the flaky" in printed
        assert "read  src/retry.py" in printed
        assert "import time" not in printed
        assert command in printed
        assert "earlier part" not in printed
        for number in range(KEPT_ROWS):
            ui.session.append(Item("reply", scenes.Message("assistant", (Text(f"answer {number}."),)), 5))
        printed = ui.app.link.farewell()
        assert "earlier part" in printed
        assert f"answer {KEPT_ROWS - 1}." in printed
        assert "flaky" not in printed


async def test_continue_with_chatgpt_starts_a_session_whose_dollars_are_labelled(repo, fake, unhurried, monkeypatch):
    for name in fake.env():
        monkeypatch.delenv(name)
    with chatgpt(fake) as server:
        monkeypatch.setenv("PLIMSOLL_CHATGPT_URL", server.url)
        async with running(Options("", {}, repo), wait=False) as ui:
            await ui.sees("Connect a model")
            await ui.click("Continue with ChatGPT")
            await ui.sees("copy the link")
            await ui.press("escape")
            await ui.sees("Connect a model")
            await ui.click("Continue with ChatGPT")
            await ui.sees("copy the link")
            await ui.press("ctrl+o")
            await ui.until(lambda: ui.app.clipboard)
            await asyncio.to_thread(httpx2.get, ui.app.clipboard, follow_redirects=True)
            await ui.sees("Signed in to ChatGPT")
            await ui.until(ui.app.opened.is_set)
            await ui.say("hello")
            assert "API-equivalent" in ui.screen


async def test_stopping_a_job_that_does_not_exist_says_so(tui):
    async with tui() as ui:
        await ui.send("/jobs stop 9")
        await ui.sees("There is no job 9. /jobs lists them.")
