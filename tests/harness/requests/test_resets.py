"""A limit that names its reset. The fake's clock is moved past it, so nothing really waits."""

import asyncio

import pytest

from harness.events import Waiting
from tests.support import MODELS, Person, plimsoll, until

SPENT = "Usage limit reached. Try again in 3h."


class Away(Person):
    async def ask(self, question):
        self.questions.append(question)
        await asyncio.Future()


def waits(session):
    return [event for event in session.frontend.seen(Waiting) if event.until]


@pytest.mark.parametrize("fault", [{"kind": "quota", "message": SPENT}, {"kind": 429, "retry_after": 10_800}])
@pytest.mark.parametrize("consent", ["answer", "flag", "away"])
async def test_the_turn_goes_on_at_the_reset_and_not_before(start, fake, fault, consent):
    person = Away() if consent == "away" else Person(interactive=consent == "answer")
    person.answers.append("wait")
    session = await start(person=person, wait_for_reset=consent == "flag")
    fake.fail(**fault)
    session.submit("go")
    await until(lambda: person.questions if consent == "away" else waits(session))
    assert len(fake.requests) == 1 and all("in 3h 0m" in question.title for question in person.questions)
    fake.advance(10_810)
    assert (await session.turns.wait()).outcome == "done"
    assert len(fake.requests) == 2 and fake.requests[1].at - fake.requests[0].at > 10_800


async def test_a_wait_can_be_declined_or_interrupted_and_the_message_is_kept(start, fake):
    session = await start()
    fake.fail("quota", times=2, message=SPENT)
    assert "The limit resets" in (await session.run("first")).message
    session.frontend.answers.append("wait")
    session.submit("second")
    await until(lambda: waits(session))
    session.interrupt()
    assert (await session.turns.wait()).outcome == "interrupted"
    await session.run("third")
    assert all(word in fake.steps[0].text for word in ("first", "second", "third"))


async def test_a_limit_that_outlasts_its_resets_ends_the_turn(start, fake):
    session = await start(wait_for_reset=True, person=Person(interactive=False))
    session.events.subscribers.append(lambda event: isinstance(event, Waiting) and event.until and fake.advance(11_000))
    fake.fail("quota", times=None, message=SPENT)
    assert (await session.run("go")).outcome == "failed" and len(fake.requests) == 4


def test_print_mode_stops_at_once_and_names_the_flag(fake, repo):
    fake.fail("quota", message=SPENT)
    run = plimsoll("-p", "go", "--model", MODELS["responses"], cwd=repo)
    assert run.returncode == 1 and "in 3h 0m; --wait-for-reset" in run.stderr and len(fake.requests) == 1
