import asyncio
import threading

import pytest
from msgspec.structs import replace

from agent.messages import user_text
from harness.log.entries import Notice
from harness.session.meters import cost_meter
from tests.fake import Call, Say
from tests.support import MODELS, varied

LONG = "Keep the harbour log in order. " * 1500  # about 10,000 tokens
WRITE_LESS_READ = 2.4e-6  # on Sonnet 5.6 and on gpt-6.2-sol


def miss_lines(session):
    return [notice.text for notice in session.frontend.seen(Notice) if notice.topic == "miss"]


def lost_tokens(fake):
    return fake.steps[-2].usage.prompt - fake.steps[-1].usage.read


@pytest.mark.parametrize(("dialect", "minutes"), [("messages", 7), ("responses", 40)])
async def test_expiry_is_quoted_before_and_named_after(start, fake, dialect, minutes):
    session = await start(model=MODELS[dialect])
    await session.run(LONG)
    assert "warm" in session.handle.next_message_quote()
    fake.advance(minutes * 60)
    meter = cost_meter(session)
    assert meter.expires_at < session.clock() and "/new" in session.handle.next_message_quote()
    await session.run("again")
    charge = session.history.charges[-1]
    assert charge.dollars == pytest.approx(meter.next_cold, rel=0.02)
    assert (charge.miss, charge.miss_dollars) == ("expired", pytest.approx(lost_tokens(fake) * WRITE_LESS_READ))
    [line] = miss_lines(session)
    assert f"expired after {minutes} minutes" in line


@pytest.mark.parametrize("dialect", MODELS)
async def test_an_entry_that_vanishes_early_is_provider_side(start, fake, dialect):
    fake.flavour = "litellm"  # whose prices are unknown
    session = await start(model=MODELS[dialect])
    await session.run(LONG)
    fake.fail("evict")
    await session.run("again")
    charge, [line] = session.history.charges[-1], miss_lines(session)
    assert charge.miss == "provider-side" and "provider-side" in line
    if dialect == "chat":
        assert charge.miss_dollars is None and "unknown price" in line and cost_meter(session).dollars is None
    else:
        assert charge.miss_dollars == pytest.approx(lost_tokens(fake) * WRITE_LESS_READ)


async def test_the_first_block_that_differs_is_named(start, fake):
    session = await start()
    await session.run("first words")
    await session.run(LONG)
    items = session.history.branch.items
    at = next(at for at, item in enumerate(items) if item.source == "user")
    items[at] = replace(items[at], message=user_text("other words"))  # as a bug of ours would
    await session.run("again")
    charge = session.history.charges[-1]
    assert (charge.miss, charge.miss_dollars) == ("prefix changed", pytest.approx(lost_tokens(fake) * WRITE_LESS_READ))
    assert f"message {at + 1} (first words) changed" in miss_lines(session)[0]


async def test_after_a_restart_the_providers_diagnosis_is_used(start, fake):
    session = await start()
    await session.run(LONG)
    await session.close()
    log = session.journal.path
    log.write_text(log.read_text().replace("You are Plimsoll", "You are someone"))
    session = await start(resume="")
    await session.run("again")
    assert "the provider reports system changed" in miss_lines(session)[0]


async def test_a_prompt_below_the_minimum_is_no_miss(start, fake):
    session = await start(model="anthropic/claude-haiku-4-5")
    await session.run("one")
    await session.run("two")
    assert fake.steps[1].usage.read == 0
    assert not any(charge.miss for charge in session.history.charges)


@pytest.mark.parametrize("dialect", ["messages", "responses"])
async def test_side_requests_read_the_cache_and_a_checkpoint_is_a_planned_miss(start, fake, dialect):
    session = await start(model=MODELS[dialect])
    fake.script(Say("ok", thinking=varied("A thought that can leave. ", 100)))
    await session.run(LONG)
    await session.run("/btw why?")
    session.frontend.answers.append("yes")
    await session.run("/compact")
    assert "About $" in session.frontend.questions[0].reason
    for side in fake.requests[1:]:
        assert side.usage.read == fake.steps[0].usage.prompt
        assert side.usage.write == 0
    await session.run("on")
    assert session.history.charges[-1].miss == "checkpoint" and not miss_lines(session)
    assert session.history.charges[-1].miss_dollars == pytest.approx(
        fake.steps[-1].usage.write * WRITE_LESS_READ, rel=0.02
    )
    assert cost_meter(session).dollars == pytest.approx(fake.bill)


async def test_a_cold_checkpoint_does_not_write_the_history_that_it_replaces(start, fake):
    session = await start()
    await session.run(LONG)
    fake.advance(600)
    session.frontend.answers.append("yes")
    await session.run("/compact")
    assert fake.requests[-1].usage.uncached > 9_000 and session.history.charges[-1].miss == "expired"


async def test_a_fold_is_a_planned_miss(start, fake):
    session = await start()
    fake.script(*(Call("bash", command=f"seq {n} 2500") for n in range(9)))
    await session.run("go")
    await session.run("on")
    assert session.history.charges[-1].miss == "fold" and not miss_lines(session)


@pytest.mark.parametrize("model", [*list(MODELS.values())[:2], "openai/anthropic/claude-sonnet-5.6"])
async def test_sessions_share_the_fixed_prefix_and_no_burst_outruns_the_look_back(start, fake, model):
    await (await start(model=model)).run("another task")
    session = await start(model=model)
    await session.run(LONG)
    assert fake.steps[1].usage.read > 1_000
    for number in range(30):
        session.note(f"note {number}")
    await session.run("on")
    assert fake.steps[2].usage.read == fake.steps[1].usage.prompt and not fake.refused


async def test_an_aside_during_a_step_is_no_miss(start, fake):
    session = await start()
    await session.run(LONG)
    fake.script(Call("bash", command="sleep 60"))
    session.submit("wait")
    while not session.history.branch.unanswered:
        await asyncio.sleep(0.01)
    await session.commands.parse("/btw x")[0].run("what now?")
    assert fake.requests[-1].usage.read == fake.steps[1].usage.prompt and not miss_lines(session)


async def test_an_aside_that_a_step_overtakes_is_no_miss(start, fake):
    session = await start()
    await session.run("first")
    arrived, overtaken = threading.Event(), threading.Event()
    fake.on_aside = lambda seen: (arrived.set(), overtaken.wait(), "ok")[-1]
    fake.script(lambda seen: (arrived.wait(), "ok")[-1])
    session.submit(LONG)
    while not session.sender.flight:
        await asyncio.sleep(0.01)
    aside = asyncio.create_task(session.commands.parse("/btw x")[0].run("what now?"))
    await session.turns.wait()
    overtaken.set()
    await aside
    assert [charge.purpose for charge in session.history.charges] == ["step", "step", "aside"]
    assert not miss_lines(session)


async def test_a_rewind_is_quoted_by_the_age_of_its_own_entry(start, fake):
    session = await start()
    await session.run(LONG)
    head = session.history.last_id
    for warm in (True, True, False):
        fake.advance(200)
        await session.run("on")
        assert ("is warm" in session.sender.quotes.next_message(session.history.branch_at(head))) == warm


@pytest.mark.parametrize("read_once", [False, True])
async def test_an_endpoint_that_never_reads_from_its_cache_is_named_once(start, fake, read_once):
    session = await start()
    fake.fail("evict", times=None, after=2 * read_once)
    fake.script(*(Call("read", path=f"{number}.py") for number in range(6)), "ok")
    await session.run("go")
    assert session.frontend.shown.count("has not once read from its cache") == (not read_once)
    assert session.frontend.shown.count("Cache miss") == (5 if read_once else 2)
