import pytest

from harness.log.entries import Rewind
from tests.fake import Call
from tests.support import write_source


async def test_the_steps_match_the_wire_and_add_up_to_the_bill(fake, start, repo):
    write_source(repo / "a.py", 600)
    session = await start(cache={"refresh": False, "lifetime": "5m"})
    fake.script(Call("read", path="a.py"), Call("task", brief="Look around."), "Found it.", "First answer.")
    await session.run("one")
    fake.advance(3600)
    fake.fail(529)
    await session.run("two")
    await session.rewriter.checkpoint()
    await session.run("three")

    steps = await session.handle.timeline()
    own = [fake.steps[at] for at in (0, 1, 3, 4, 5)]
    assert [step.tokens for step in steps] == [seen.usage.prompt for seen in own]
    assert sum(step.dollars for step in steps) == pytest.approx(fake.bill)
    assert all(sum(step.sources.values()) == pytest.approx(step.tokens, abs=5) for step in steps)
    assert "file" not in steps[0].sources and steps[1].sources["file"] > steps[1].tokens / 2
    assert [steps[0].title, steps[2].title] == ["read a.py", "First answer."]
    assert [len(step.agents) for step in steps] == [0, 1, 0, 0, 0]
    assert [step.miss for step in steps] == [None, None, None, "expired", None]
    assert [step.checkpoint for step in steps] == [False, False, False, False, True]
    assert session.history.originals[steps[2].item].message.text == "First answer."


async def test_a_rewound_step_keeps_its_cost_and_has_nowhere_to_go(fake, start):
    session = await start()
    await session.run("one")
    head = session.history.last_id
    await session.run("two " * 500)
    session.append(Rewind(head))
    await session.run("three")

    first, undone, last = await session.handle.timeline()
    assert first.item and last.item and not undone.item
    assert undone.dollars > 0 and last.sources["user"] < 50 < undone.sources["user"]


async def test_the_items_prices_for_a_further_step_add_up_to_a_warm_request(fake, start, repo):
    write_source(repo / "a.py", 600)
    session = await start()
    fake.script(Call("read", path="a.py"), "Read.")
    await session.run("one")

    rows = await session.handle.window_rows()
    warm = session.window.tokens * session.sender.model.price.base.read / 1e6
    assert sum(row.step_dollars for row in rows) == pytest.approx(warm, rel=0.01)
    assert max(rows, key=lambda row: row.step_dollars).title == "a.py"
