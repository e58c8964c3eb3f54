import json

import pytest

from harness.session.saved import SavedSessions
from tests.fake import Call
from tests.support import SONNET, Person, plimsoll

CHECK = "grep -q fixed app.txt"


def put(text):
    return Call("write", path="app.txt", content=text)


async def records(session):
    found = await SavedSessions(session.project, session.journal).track_records()
    return {tier: (one.tasks, one.checked, one.passed, one.undone, one.retried) for tier, one in found.items()}


async def test_a_ladder_counts_for_each_tier_and_its_restart_is_no_undo(start, fake, repo):
    fake.script(put("wrong"), "one", "two", put("fixed"), "three")
    session = await start(tier="fast", ladder=["fast", "standard"], until=CHECK, person=Person(interactive=False))
    assert (await session.run("fix it")).outcome == "done"
    assert await records(session) == {"fast": (1, 1, 0, 0, 0), "standard": (1, 1, 1, 0, 0)}
    await session.run("/undo")
    assert await records(session) == {"fast": (1, 1, 0, 0, 0), "standard": (1, 1, 1, 1, 0)}
    await session.run("/redo")
    assert (await records(session))["standard"] == (1, 1, 1, 0, 0)
    tiers = json.loads(plimsoll("report", "--workspace", "--json", cwd=repo).stdout)["by_tier"]
    assert tiers["fast"]["usual_dollars"] == pytest.approx(sum(step.dollars for step in fake.steps[:3]))
    assert tiers["standard"]["usual_dollars"] == pytest.approx(sum(step.dollars for step in fake.steps[3:]))
    rows = [line.split() for line in plimsoll("report", "--workspace", cwd=repo).stdout.split("\n")]
    assert next(row[4:] for row in rows if row[:2] == ["standard", "1"]) == ["1/1", "0", "0"]


async def test_a_retry_is_the_same_task_on_another_tier(start, fake):
    fake.script("Hello.", put("poor"), "Done.", put("good"), "Done.")
    session = await start(tier="fast", person=Person(interactive=False))
    for text in ("hello", "write it", "/retry deep be careful"):
        await session.run(text)
    assert await records(session) == {"fast": (2, 0, 0, 0, 1), "deep": (1, 0, 0, 0, 0)}


async def test_a_task_lasts_until_a_turn_ends_by_itself_and_pauses_are_not_its_time(start, fake):
    fake.script(lambda request: fake.advance(20) or put("a"), lambda request: fake.advance(10) or "Done.")
    session = await start(max_steps=1, cache={"refresh": False})
    assert (await session.run("write it")).outcome == "max_steps"
    fake.advance(9_000)
    await session.run("go on")
    fork = await start(resume=session.id, fork=True)
    [(name, record)] = (await SavedSessions(fork.project, fork.journal).track_records()).items()
    assert name in (SONNET, "standard") and record.tasks == 1
    assert 30 <= record.usual_seconds < 9_000 and record.usual_dollars == pytest.approx(fake.bill)


async def test_a_summary_of_an_earlier_build_is_made_again(start, fake):
    session = await start(tier="fast")
    await session.run("hello")
    await session.close()
    index = session.folder / "summary.json"
    old = json.loads(index.read_text())
    del old["tried"]
    index.write_text(json.dumps(old | {"stamp": old["stamp"].partition(":")[2]}))
    assert await records(session) == {"fast": (1, 0, 0, 0, 0)}
