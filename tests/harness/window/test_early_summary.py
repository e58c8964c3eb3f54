import threading

import pytest

from harness.log.entries import Rewrite
from tests.fake import REFS, Call, Say
from tests.support import write_source


def steps(repo, count):
    """A window of 32,000 reaches its line in about twenty-five of them."""
    for number in range(count):
        write_source(repo / f"f{number}.py", 45, f"f{number}")
    return [Say("", [Call("read", path=f"f{number}.py")], thinking="hm") for number in range(count)]


def summaries(fake):
    return [request for request in fake.requests if request.purpose == "checkpoint"]


@pytest.mark.parametrize("dialect", ["messages", "responses"])
async def test_steps_go_on_while_the_summary_is_written_and_stay_whole(start, fake, repo, dialect):
    script, went_on, asked_at = iter(steps(repo, 32)), threading.Event(), []

    def respond(request):
        if asked_at and len(fake.steps) >= asked_at[0] + 3:
            went_on.set()
        return next(script, "done")

    def summarise(request):
        asked_at.append(len(fake.steps))
        assert went_on.wait(60), "the steps waited for the summary"
        return "An early summary."

    fake.respond, fake.on_checkpoint = respond, summarise
    session = await start(model=REFS[dialect], window=32_000)
    assert (await session.run("go")).outcome == "done"
    (asking,), (checkpoint,) = summaries(fake), session.frontend.seen(Rewrite)
    assert not fake.refused
    assert asking.tokens < session.window.line < checkpoint.before
    assert asking.usage.read > asking.usage.prompt * 0.9
    assert checkpoint.dollars > asking.dollars
    last, after = next(
        pair for pair in zip(fake.steps, fake.steps[1:], strict=False) if "An early summary." in pair[1].text
    )
    unseen = [result for result in last.results if result not in asking.results]
    assert len(unseen) >= 3
    assert all(result in after.results for result in unseen)


async def test_short_turns_near_the_line_pay_for_no_summary(start, fake, repo):
    session = await start(window=32_000, fold=False)
    for step in steps(repo, 24):
        fake.script(step)
        await session.run("One more.")
    assert session.window.line * 0.9 < fake.steps[-1].tokens < session.window.line
    assert not summaries(fake)


async def test_none_is_begun_that_the_cap_might_leave_unused(start, fake, repo):
    fake.script(*steps(repo, 32))
    session = await start(window=32_000, max_cost=0.3)
    await session.run("go")
    assert all(request.tokens > session.window.line for request in summaries(fake))
    assert summaries(fake)
    assert fake.bill <= 0.3


async def test_one_that_fails_is_asked_for_again_at_the_line(start, fake, repo):
    fake.script(*steps(repo, 32))
    fake.fail(529, purpose="checkpoint")
    fake.on_checkpoint = "A later summary."
    session = await start(window=32_000)
    assert (await session.run("go")).outcome == "done"
    first, second = summaries(fake)
    assert first.tokens < session.window.line < second.tokens
    assert "A later summary." in fake.steps[-1].text


async def test_one_of_a_history_that_was_rewound_is_not_used(start, fake, repo):
    work = iter(steps(repo, 80))
    fake.respond = lambda request: "Stopping here." if len(summaries(fake)) == 1 else next(work, "done")
    fake.on_checkpoint = "A stale summary."
    session = await start(window=32_000, fold=False)
    await session.run("go")
    assert not session.frontend.seen(Rewrite)
    session.frontend.interactive = False
    await session.run("/rewind 1 conversation")
    fake.respond, fake.on_checkpoint = lambda request: next(work, "done"), "A fresh summary."
    await session.run("another way")
    assert "A fresh summary." in fake.steps[-1].text
    assert not any("A stale summary." in request.text for request in fake.steps)
