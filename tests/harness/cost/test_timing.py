"""Each wait is a jump of the fake's clock, so large that the test's own time is lost in the rounding."""

import json

from pytest import approx

from agent.events import CallBegan, TextDelta
from harness.events import Waiting
from harness.session.meters import read_meters
from tests.fake import Call
from tests.support import Person, plimsoll, varied

HOUR = 3600


def hours(seconds):
    return {name: round(each / HOUR) for name, each in seconds.items()}


async def test_every_moment_of_a_turn_counts_once(start, fake, repo):
    class Slow(Person):
        async def ask(self, question):
            fake.advance(4 * HOUR)
            return await super().ask(question)

        def emit(self, event):
            super().emit(event)
            fake.advance(2 * HOUR * isinstance(event, CallBegan))
            fake.advance(8 * HOUR * bool(isinstance(event, Waiting) and event.until))

    replies = iter([Call("bash", command="echo hi | tee a"), Call("bash", command="echo hi | tee a"), "ok"])
    fake.respond = lambda seen: (fake.advance(HOUR), next(replies))[1]
    session = await start(person=Slow(), mode="ask", cache={"refresh": False})
    session.frontend.answers += ["yes", "yes"]
    fake.fail(529)
    await session.run("go")
    fake.advance(100 * HOUR)
    await session.run("/model")  # a question, but in no turn

    first, _, last = await session.handle.timeline()
    assert hours(first.time.seconds) == {"model": 1, "tools": 2, "questions": 4, "retries": 8, "other": 0}
    assert round(last.time.total / HOUR) == 1
    await session.run("/cost")
    assert (
        "23h 0m in turns: model 3h" in session.frontend.shown
        and "bash echo hi | tee a     2  4h" in session.frontend.shown
    )
    await session.close()
    time = json.loads(plimsoll("report", "--json", cwd=repo).stdout)["time"]
    assert hours(time["seconds"]) == {"model": 3, "tools": 4, "questions": 8, "retries": 8, "other": 0}
    page = plimsoll("report", "--html", cwd=repo).stdout
    assert "Where the time went" in page and "tee" not in page
    await (fork := await start(resume=session.id, fork=True)).run("/cost json")
    assert not any(json.loads(fork.frontend.shown.splitlines()[-1])["time"]["seconds"].values())


async def test_the_meters_have_the_first_token_and_the_rate(start, fake):
    session = await start(cache={"refresh": False})
    fake.respond = lambda seen: (fake.advance(HOUR), varied("word ", 300))[1]
    jumps = iter([2 * HOUR])
    session.events.subscribers.append(lambda event: isinstance(event, TextDelta) and fake.advance(next(jumps, 0)))
    await session.run("go")
    pace = read_meters(session).pace
    assert (pace.first_token_s, pace.tokens_per_s) == approx((HOUR, fake.steps[0].usage.output / 2 / HOUR), rel=0.05)
