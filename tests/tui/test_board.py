"""Several sessions in one TUI, and the board."""

import threading

import pytest

from harness.events import Answer
from tests.fake import Call
from tests.harness.extensions.helpers import put
from tests.harness.worktrees.repositories import git, worktrees_of
from tests.support import plimsoll
from tests.tui.driver import running
from tui.options import Options


@pytest.fixture
def committed(repo, home):
    put(home / ".gitconfig", "[user]\nname = Test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n")
    put(repo / "a.txt", "a\n")
    for command in ("init -q", "add .", "commit -qm First"):
        git(repo, *command.split())


async def on_board(ui, *keys, after="Sessions"):
    await ui.press("ctrl+q")
    await ui.sees(after)
    await ui.press(*keys)


async def new_task(ui, key="h"):
    before = ui.main
    await on_board(ui, key)
    await ui.until(lambda: ui.main is not before and ui.app.link and ui.app.link.ready)


async def test_a_task_on_its_own_tier_and_worktree_is_reviewed_and_merged_while_another_runs(
    tui, fake, repo, committed
):
    held = threading.Event()
    fake.script(
        "\n\n".join(f"Paragraph {number}." for number in range(80)),
        lambda request: held.wait(60) and "The first is over.",
        Call("write", path="b.txt", content="from the second\n"),
        "Wrote it.",
    )
    async with tui(tier="standard") as ui:
        await ui.say("first task")
        await ui.send("go on")
        await ui.until(lambda: len(fake.requests) == 2)
        await ui.press("pageup", "pageup")
        await ui.type("half a thought")
        first, rows = ui.session, [row for row in ui.rows if "Paragraph" in row]

        await new_task(ui, "n")
        await ui.sees("next tier")
        await ui.press("tab")
        await ui.say("second task")
        assert "opus" in fake.steps[-1].model and first.turns.busy and "◐ 1 running" in ui.screen

        await on_board(ui, "enter", after="2 open")
        await ui.sees("half a thought")
        assert [row for row in ui.rows if "Paragraph" in row][:5] == rows[:5] and not ui.main.transcript.at_end

        await on_board(ui, "r", after="deep")
        await ui.sees("The branch since it left main")
        await ui.sees("from the second")
        await ui.press("escape")
        await on_board(ui, "down", "m")
        await ui.sees("Merge plimsoll/")
        await ui.press("enter")
        await ui.sees("Merged into main")
        assert (repo / "b.txt").read_text() == "from the second\n"

        await ui.press("ctrl+d")  # it closes this session alone
        await ui.until(lambda: ui.session is first and not worktrees_of(repo))
        held.set()
        await ui.idle()
        assert first.turns.last.outcome == "done"


async def test_a_question_from_elsewhere_takes_no_key_and_is_answered_from_the_board(tui, fake, repo):
    held = threading.Event()
    fake.script(lambda request: held.wait(60) and Call("bash", command="touch made"), "Made it.")
    async with tui(mode="ask") as ui:
        await ui.send("make a file")
        first = ui.session
        await new_task(ui)
        assert "is open in this checkout too" in ui.screen
        held.set()
        await ui.sees("▲ 1 asks · Run this command? touch made")
        await ui.press("enter", "escape")
        await ui.type("1")
        assert ui.prompt.text == "1" and first.turns.busy and not ui.dialogs

        await on_board(ui, "ctrl+q")
        assert ui.app.screen is ui.main
        await on_board(ui, "a")
        assert "▲ asks    make a file" in ui.rows[1] and "touch made" in ui.rows[3]
        assert "cold in 4:" in ui.rows[2] and "then ~$0.00" in ui.rows[2]
        await ui.sees("Allow once")
        await ui.press("escape")  # it goes on waiting
        assert first.turns.busy and not (repo / "made").exists()
        await ui.press("a")
        await ui.sees("Allow once")
        await ui.press("1")
        await ui.sees("✓ done")
        assert (repo / "made").exists() and f"2 open ${fake.bill:.4f}" in ui.rows[0]


async def test_an_answer_goes_only_to_the_question_that_was_shown(tui, fake, repo):
    fake.script(Call("bash", command="touch one"), Call("bash", command="touch two"))
    async with tui(mode="ask") as ui:
        await ui.send("go")
        await ui.sees("Allow once")
        link = ui.app.link
        await on_board(ui, "a")
        await ui.sees("Allow once")
        link.answer(link.question, Answer("no"))  # as from another terminal's board
        await ui.until(lambda: link.question and "two" in link.question.body)
        await ui.press("1")
        await ui.sees("no longer open")
        await ui.until(lambda: "touch two" in ui.screen)
        await ui.press(*["escape"] * len(ui.dialogs), "x")  # the board may have withdrawn it first
        await ui.idle()
        assert ui.session.turns.last.outcome == "interrupted" and not list(repo.iterdir())


async def test_the_board_gives_the_models_question_and_withdraws_it_once_it_is_answered(tui, fake):
    held = threading.Event()
    fake.script(Call("ask", question="Which port?", options=["80", "443"]), lambda request: held.wait(60) and "Fine.")
    async with tui() as ui:
        await ui.send("go")
        await ui.sees("Something else")
        link = ui.app.link
        await on_board(ui, "a", after="The model asks: Which port?")
        await ui.sees("Something else")
        await ui.press("3")
        link.answer(link.question, Answer(link.question.options[0].key))  # as from another terminal's board
        await ui.sees("no longer open")
        await ui.type("x")  # the rest of a typed answer, and not the key that stops the session
        assert "Something else" not in ui.screen
        held.set()
        await ui.idle()
        assert ui.session.turns.last.outcome == "done"


async def test_the_question_that_has_waited_longest_comes_first(tui, fake):
    fake.script(Call("bash", command="touch older"), Call("bash", command="touch newer"))
    async with tui(mode="ask") as ui:
        await ui.send("one")
        await ui.sees("Allow once")
        await new_task(ui)
        await ui.send("two")
        await ui.sees("Allow once")
        await on_board(ui, after="2 open")
        assert "▸" in ui.rows[1] and "touch older" in ui.rows[3] and "touch newer" in ui.rows[6]


async def test_an_exit_is_no_answer_to_the_questions_that_wait(tui, fake, repo):
    fake.script(Call("ask", question="Which port?", options=["80", "443"]), Call("bash", command="touch made"))
    async with tui(mode="ask") as ui:
        await ui.send("one")
        await ui.sees("Something else")
        sessions = [ui.session]
        await new_task(ui)
        await ui.send("two")
        await ui.sees("Allow once")
        sessions.append(ui.session)
        ui.app.exit(129)  # as at a hang-up
    logs = "".join((each.folder / "log.jsonl").read_text() for each in sessions)
    assert "refused" not in logs and "no answer" not in logs
    assert len(fake.requests) == 2 and [each.turns.last.outcome for each in sessions] == ["interrupted"] * 2


async def test_a_fault_or_a_refusal_in_one_session_ends_no_other(tui, fake, repo):
    async with tui() as ui:
        await ui.say("stay")
        first = ui.session
        await on_board(ui, "n")  # there is no repository to make a worktree of
        await ui.until(lambda: "git" in "".join(text for line in ui.app.remark(200) for text, _ in line))
        assert ui.session is first

        await new_task(ui)
        await ui.say("break")
        await ui.type("unsent words")
        second, ui.main.dashboard.dock = ui.session, lambda *ignored, **named: 1 / 0
        await ui.sees("Plimsoll has a bug: ZeroDivisionError")
        assert ui.session is first and (second.folder / "tracebacks.txt").exists()
        await ui.say("still here?")
        assert len(fake.steps) == 3 and "unsent words" in (first.project.folder / "prompts.jsonl").read_text()


async def test_the_board_alone_lists_this_repository_first_and_resumes_any(start, fake, repo, tmp_path):
    (other := tmp_path / "elsewhere").mkdir()
    for root, task in ((repo, "near task"), (other, "far \x1b]0;x\x07task")):
        session = await start(root=root)
        await session.run(task)
        await session.close()
    async with running(Options("", {}, repo, board=True)) as ui:
        await ui.sees("far task")
        assert "near task" in ui.rows[1] and "elsewhere" in ui.rows[4] and f"all 2 ${fake.bill:.4f}" in ui.rows[0]
        await ui.press("down", "enter")
        await ui.until(lambda: ui.main.session)
        assert ui.session.id == session.id and ui.session.root == other.resolve()
        await ui.press("ctrl+d")
        await ui.sees("0 open")
        await ui.press("escape")
        await ui.until(lambda: ui.app.return_value == 0)


async def test_many_logs_with_no_index_are_all_listed(start, tui, repo):
    session = await start()
    await session.run("a task")
    await session.close()
    for number in range(120):
        put(session.folder.with_name(f"copy-{number}") / "log.jsonl", session.journal.path.read_text())
    put(session.folder / "summary.json", '{"id": "half')
    assert plimsoll("sessions", cwd=repo).stdout.count("a task") == 121
    async with tui() as ui:
        await ui.send("/resume")
        await ui.sees("121 of 121")
