"""Random sessions, judged at the wire against the invariants in docs/architecture.md."""

import asyncio
import os
import random
import re

import pytest

from harness.log.entries import Charge, Item, Rewrite
from tests.fake import REFS, Call, Say
from tests.support import Person, source_lines

SEEDS = range(int(os.environ.get("PLIMSOLL_SEEDS", "3")))
WINDOW = 32_000


class World:
    """Files in which no line ever repeats, so that a request shows exactly what is in view."""

    def __init__(self, repo, dice):
        self.repo, self.dice, self.versions, self.problems = repo, dice, 0, []
        self.reading = None  # the file that the last reply read, and its lines at the time
        self.cut_off = None  # the message of an interrupted turn, whose last request may arrive late
        for name in "abc":
            (repo / f"{name}.py").write_text(self.fresh(dice.randrange(80, 500)))

    def fresh(self, count):
        self.versions += 1
        return "\n".join(source_lines(count, f"v{self.versions}")) + "\n"

    def lines(self, name):
        return (self.repo / name).read_text().splitlines()

    def change_outside(self):
        name = f"{self.dice.choice('abc')}.py"
        lines = self.lines(name)
        lines.insert(self.dice.randrange(len(lines)), self.fresh(2).rstrip())
        (self.repo / name).write_text("\n".join(lines) + "\n")

    def respond(self, request):
        if self.cut_off and re.findall(r"turn \d+", request.text)[-1:] == [self.cut_off]:
            return "Too late."
        self.check_latest_read(request)
        dice, name = self.dice, f"{self.dice.choice('abc')}.py"
        lines, roll = self.lines(name), dice.random()
        if roll < 0.5:
            self.reading = name, lines
            call = Call("read", path=name, offset=dice.choice([1, 1, dice.randrange(1, len(lines))]))
        elif roll < 0.7:
            call = Call("edit", path=name, edits=[{"old": dice.choice(lines) + "\n", "new": self.fresh(3)}])
        elif roll < 0.75:
            call = Call("write", path=name, content=self.fresh(dice.randrange(70, 200)))
        elif roll < 0.88:
            call = Call("bash", command=f"seq {dice.randrange(10, 30_000)}")
        else:
            return Say("Done for now.", thinking="hm")
        return Say("", [call], thinking=f"step {dice.random()}")

    def check_latest_read(self, request):
        """Whatever a read claims to cover, verbatim or by a stub, is really in this request."""
        (name, lines), self.reading = self.reading or ("", []), None
        claim = name and request.results and re.search(rf"{name} lines (\d+)-(\d+)", request.results[-1][0])
        if claim and not request.blocks[-1].text.startswith("turn "):  # files may change between turns
            in_view = set(re.findall(r"v\d+_\w+", request.text.replace("\\n", "\n")))
            claimed = set(re.findall(r"v\d+_\w+", "\n".join(lines[int(claim[1]) - 1 : int(claim[2])])))
            self.problems += sorted(claimed - in_view)[:3]


@pytest.mark.parametrize("seed", SEEDS)
async def test_random_sessions_hold_the_invariants(start, fake, repo, seed):
    dice, person = random.Random(seed), Person()
    world = World(repo, random.Random(seed))
    fake.window, fake.respond = WINDOW, world.respond
    model = list(REFS.values())[seed % 3]
    limits = {model: {"window": WINDOW}}
    session = await start(model=model, models=limits, person=person)
    for turn in range(25):
        roll = dice.random()
        if roll < 0.2:
            session.submit(f"turn {turn}")
            await asyncio.sleep(dice.random() * 0.05)
            session.interrupt()
            await session.turns.wait()
            world.reading, world.cut_off = None, f"turn {turn}"
            continue
        if roll < 0.35:
            world.change_outside()
        elif roll < 0.45:
            person.answers[:] = ["yes"]
            await session.run("/compact")
        elif roll < 0.6 and session.history.pin:
            items = session.history.branch.items
            await session.close()
            session = await start(resume=session.id, models=limits, person=person)
            assert session.history.branch.items == items
        assert (await session.run(f"turn {turn}")).outcome == "done"
        window = {item.id for item in session.history.branch.items}
        assert all(item.view.relies_on <= window for item in session.history.branch.items if item.view)

    assert not fake.refused
    assert not world.problems
    rewrites = person.seen(Rewrite)
    breaks = [after for before, after in zip(fake.steps, fake.steps[1:], strict=False) if not after.extends(before)]
    assert 0 < len(breaks) <= len(rewrites)
    assert all("was checkpointed" in request.text or "were folded" in request.text for request in breaks)
    assert all(rewrite.after < rewrite.before for rewrite in rewrites)
    assert max(len(text) for request in fake.steps for text, _ in request.results) < WINDOW * 0.2 * 5
    assert len(person.seen(Charge)) >= len(fake.steps)
    kept = "".join(session.store.file(pointer).read_text() for pointer in session.store.values)
    kept += "\n".join(item.message.text for item in session.history.branch.items)
    assert all(item.message.text in kept for item in person.seen(Item) if item.source in ("user", "output", "reply"))
