import os

from harness.assembly.launch import Launch, open_session
from harness.log.entries import Charge, Item, Rewrite
from plimsoll.demo.stage import FLAGS, staged
from tests.support import Person, inside


async def test_the_demo_shows_each_mechanism_through_the_real_harness(monkeypatch):
    monkeypatch.setenv("PATH", os.environ["PATH"])  # the stage changes it
    person = Person()
    with staged(pace=0) as stage:
        launch = Launch(stage.root, FLAGS, clock=stage.clock, connections=stage.connections)
        session = inside(await open_session(launch, person), person)
        await stage.direct(session)
        await session.close()
        assert "1 - FRESH_WATER_ALLOWANCE" in (stage.root / "loading.py").read_text()
    items = person.seen(Item)
    summaries = " | ".join(item.summary for item in items)
    for mechanism in ("stored as out:1", "paged", "unchanged, already in view", "explore-1 · scripted-fast"):
        assert mechanism in summaries
    assert "4801 passed, 0 failed" in " ".join(item.message.text for item in items if item.source == "reply")
    assert [charge for charge in person.seen(Charge) if charge.miss and "expired" in charge.miss]
    assert [rewrite.reason for rewrite in person.seen(Rewrite)] == ["fold", "checkpoint"]
    for rewrite, words in zip(person.seen(Rewrite), ("has **folded**", "there was a **checkpoint**"), strict=True):
        assert words in next(item for item in items if item.id > rewrite.id).message.text
    assert not person.questions and [result.is_error for result in person.results].count(True) == 1
