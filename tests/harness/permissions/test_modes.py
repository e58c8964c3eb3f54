import asyncio

from harness.events import Answer
from harness.log.entries import Record
from tests.fake import Call

PLAN = "Plan:\n1. Write a.txt\n2. Check it"


async def settled(condition):
    while not condition():
        await asyncio.sleep(0.01)


async def test_next_cycles_and_never_reaches_unrestricted_unless_it_was_given(start):
    session, modes = await start(mode=None), []
    for _ in range(3):
        await session.run("/mode next")
        modes.append(session.mode)
    assert modes == ["plan", "ask", "auto"] and len(session.frontend.seen(Record)) == 3
    await session.run("/mode unrestricted")
    assert session.mode == "auto" and "Only --mode unrestricted" in session.frontend.shown
    given = await start(mode="unrestricted")
    await given.run("/mode ask")
    await given.run("/mode unrestricted")
    assert given.mode == "unrestricted"


async def test_a_change_is_one_appended_note_and_leaves_the_prefix_alone(start, fake):
    session = await start(mode="auto")
    await session.run("one")
    for command in ("/mode ask", "/mode auto", "two", "/mode ask", "/mode plan", "three", "four", "/mode auto", "five"):
        await session.run(command)
    assert [step.text.count("[Plimsoll] Mode") for step in fake.steps] == [0, 0, 1, 1, 2]
    assert "Mode plan" in fake.steps[2].text
    assert all(later.extends(earlier) for earlier, later in zip(fake.steps, fake.steps[1:], strict=False))
    assert fake.steps[-1].text.count("run in a sandbox") <= 1


async def test_a_checkpoint_keeps_the_mode(start, fake):
    session = await start(mode="plan")
    await session.run("one")
    assert any("Mode plan" in carry() for carry in session.seams.carried)


async def test_a_plan_runs_here(start, fake, repo):
    session = await start(mode="auto")
    session.frontend.answers = [Answer("no", "shorter, please"), "here"]
    write = Call("write", path="a.txt", content="x")
    fake.script(write, PLAN, PLAN, write, "done")
    await session.run("/plan make a.txt")
    await settled(lambda: len(fake.steps) == 5 and not session.turns.busy)
    assert "Plan mode is read-only" in fake.steps[1].results[-1][0] and "shorter, please" in fake.steps[2].text
    assert session.mode == "auto" and (repo / "a.txt").exists()


async def test_a_plan_runs_in_a_fresh_session_on_the_chosen_tier(start, fake):
    session = await start(mode="plan")
    session.frontend.answers = ["fast"]
    fake.script("Which file do you mean?", PLAN)
    await session.run("make a file, and never touch b.txt")
    await session.run("a.txt")
    await settled(lambda: len(fake.steps) == 3)
    (fresh,) = session.frontend.switched
    assert len(session.frontend.questions) == 1 and fresh.mode == "auto" and "haiku" in fake.steps[2].model
    assert PLAN in fake.steps[2].text and "never touch b.txt" in fake.steps[2].text
    assert "Which file" not in fake.steps[2].text


async def test_a_subagent_has_the_stricter_mode_and_asks_the_same_user(start, fake, repo):
    session = await start(mode="ask")
    session.frontend.answers = ["always"]
    write = Call("write", path="a.txt", content="x")
    fake.script(Call("task", brief="write"), write, "written", Call("write", path="b.txt", content="x"), "done")
    await session.run("go")
    (question,) = session.frontend.questions
    assert question.agent and (repo / "a.txt").exists() and (repo / "b.txt").exists()
    fake.script(Call("task", brief="look", agent="explore"), Call("write", path="c", content="x"), PLAN, "done")
    await session.run("go")
    assert not (repo / "c").exists() and len(session.frontend.questions) == 1


async def test_a_fresh_session_stays_on_the_endpoint_in_use(start, fake):
    session = await start(mode="plan", model="openai/local-model")
    session.frontend.answers = ["deep"]
    fake.script(PLAN)
    await session.run("plan it")
    await settled(lambda: len(fake.steps) == 2)
    assert fake.steps[1].model == "local-model"
