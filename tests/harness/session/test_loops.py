import itertools
import json

import pytest

from agent.messages import ToolCall
from agent.providers.degeneration import PROSE_STRETCHES, Tail
from harness.features.loops import Repetition
from harness.window.gate import make_item
from tests.fake import Call, Say
from tests.support import MODELS, Person, plimsoll

NOTE = "only repeated earlier calls"
IDLE = Call("bash", command="echo idle")
BABBLE = "Let me see. " + "the " * 5_000


def told(fake):
    return fake.steps[-1].text.count(NOTE)


def test_a_loop_gets_one_note_and_then_ends_the_run_as_stuck(fake, repo):
    fake.respond = IDLE
    run = plimsoll("-p", "go", "--model", MODELS["messages"], cwd=repo)
    assert run.returncode == 6
    assert "echo idle" in run.stderr
    assert len(fake.steps) == 7
    assert told(fake) == 1
    assert NOTE in fake.steps[4].text
    assert NOTE not in fake.steps[3].text


def swap(old, new):
    return Call("edit", path="a.py", edits=[{"old": old, "new": new}])


@pytest.mark.parametrize(
    "cycle",
    [
        [Call("bash", command="false")],
        [Call("read", path="a.py")],
        [Call("bash", command="echo 1 failed in 0.${RANDOM}s; date +%T.%N")],
        [Call("read", path="a.py"), Call("grep", pattern="x"), Call("todo", items=[{"text": "think"}])],
        [swap("1", "2"), Call("bash", command="false"), swap("2", "1"), Call("bash", command="false")],
        [Call("write", path="b.py", content="same\n")],
        [Call("bash", command="echo idle >> log.txt")],
        [Call("no_such_tool")],
    ],
    ids=["failing", "read", "timings", "cycle", "back and forth", "write", "append", "unknown"],
)
async def test_any_repetition_is_stopped_and_the_next_message_starts_afresh(start, fake, repo, cycle):
    (repo / "a.py").write_text("x = 1\n")
    fake.script(*cycle * 12)
    session = await start(person=Person(interactive=False))
    assert (await session.run("go")).outcome == "stuck"
    assert told(fake) == 1
    assert len(fake.steps) <= 3 * len(cycle) + 5
    before = len(fake.steps)
    await session.run("once more")
    assert len(fake.steps) > before + 2


async def test_checks_that_fail_alike_after_each_edit_go_on(start, fake, repo):
    (repo / "a.py").write_text("x = 0\n")
    checks = [Call("bash", command=f"echo {name} failed; false") for name in ("tests", "lint", "types")]
    fake.script(*(call for n in range(5) for call in (swap(f"= {n}", f"= {n + 1}"), *checks)))
    assert (await (await start()).run("go")).outcome == "done"
    assert not told(fake)


async def test_polling_and_output_that_moves_go_on(start, fake):
    job = Call("bash", command="sleep 600", background=True)
    polls = [Call("job", id=1, timeout=0), Call("bash", command="sleep 0.01; echo pending")]
    moving = Call("bash", command="echo $RANDOM$RANDOM rows")
    apart = [Call("bash", command="sleep 0.01"), Call("bash", command="ls")] * 10
    fake.script(job, *(call for call in [*polls, moving] for _ in range(10)), *apart)
    assert (await (await start()).run("go")).outcome == "done"
    assert not told(fake)


@pytest.mark.parametrize(
    ("command", "calls"),
    [
        ("sleep 30; gh run view", 152),
        ("cd app && curl -s localhost/up", 52),
        ("pytest | tail -5", 7),
        ("grep sleep a", 7),
    ],
)
def test_a_poll_that_never_changes_is_a_loop_in_the_end(command, calls):
    repetition, made = Repetition(), 0
    while repetition.stale < 5:
        repetition.add_step([(ToolCall("a", "bash", json.dumps({"command": command})), make_item("output", "same"))])
        made += 1
    assert made == calls


async def test_a_person_is_asked_first_and_may_let_it_go_on(start, fake):
    fake.respond = IDLE
    session = await start()
    session.frontend.answers = ["go", "stop"]
    assert (await session.run("go")).outcome == "stuck"
    assert len(session.frontend.questions) == 2
    assert len(fake.steps) == 37
    assert told(fake) == 1


async def test_nobody_is_asked_under_a_check_or_for_a_subagent(start, fake):
    fake.respond = IDLE
    checked = await start(until="false")
    await checked.run("go")
    assert NOTE in "".join(step.text for step in fake.steps)
    assert not [question for question in checked.frontend.questions if "stuck" in question.title]
    fake.script(Call("task", brief="look"), *[IDLE] * 7, "It got stuck.")
    parent = await start()
    assert (await parent.run("go")).outcome == "done"
    assert not parent.frontend.questions
    assert "stuck" in parent.frontend.results[-1].text


@pytest.mark.parametrize("stuck", [[IDLE] * 7, [BABBLE] * 2], ids=["loop", "babble"])
async def test_a_stuck_rung_gives_way_and_the_next_starts_with_a_clean_count(start, fake, stuck):
    fake.script(*stuck, BABBLE, IDLE, IDLE, Call("bash", command="touch done"), "Done.")
    session = await start(tier="fast", ladder=["fast", "standard"], until="test -f done")
    assert (await session.run("go")).outcome == "done"
    assert not session.frontend.questions
    assert ["haiku" in step.model for step in fake.steps] == [True] * len(stuck) + [False] * 5
    assert not told(fake)


@pytest.mark.parametrize("dialect", MODELS)
async def test_a_reply_that_repeats_itself_is_cut_off_and_never_sent_back(start, fake, dialect):
    fake.script(BABBLE, "Fine.")
    session = await start(model=MODELS[dialect])
    assert (await session.run("go")).outcome == "done"
    assert "the the" not in fake.steps[1].text
    assert "repeat itself" in fake.steps[1].text
    assert fake.steps[1].extends(fake.steps[0])
    assert "cut off" in session.frontend.shown
    assert session.history.charges[0].usage.output > 0


async def test_a_second_such_reply_ends_the_turn_after_a_question(start, fake):
    fake.script(BABBLE, Say("Fine.", thinking=BABBLE))
    session = await start()
    assert (await session.run("go")).outcome == "stuck"
    assert len(fake.steps) == 2
    assert len(session.frontend.questions) == 1
    assert len(session.history.branch.said) == 1
    assert not [item for item in session.history.branch.items if item.source == "reply"]


@pytest.mark.parametrize(
    ("text", "cut_within"),
    [
        ("word " * 9_000, 2_000),
        ("\n" * 9_000, 2_000),
        (" ".join(f"step {n}" for n in range(100)) * 20, 8_000),
        ("".join(f"| row {n} | same | same |\n" for n in range(2_000)), None),
        ("=" * 1_500 + "done", None),
    ],
    ids=["word", "blank", "paragraph", "table", "rule"],
)
def test_where_a_stream_is_cut(text, cut_within):
    tail = Tail(PROSE_STRETCHES)
    ends = itertools.takewhile(lambda end: end < len(text) + 10, itertools.count(10, 10))
    assert next((end for end in ends if tail.repeats_with(text[end - 10 : end])), None) == cut_within
