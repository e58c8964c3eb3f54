"""Effort moves without costing the cache."""

import pytest

from agent.providers.catalogue import vendor_model
from agent.providers.effort import default_effort, moves_effort
from harness.log.entries import Rewind
from harness.session.meters import read_meters
from tests.agent.providers.sdk_types import departures
from tests.fake import Call, Say
from tests.support import MODELS

LONG = "Keep the harbour log in order. " * 600
GPT = MODELS["responses"]
movers = pytest.mark.parametrize("model", [MODELS["messages"], GPT])


async def turn(session, fake, text="go on"):
    fake.script(Say(thinking="Hm.", calls=Call("read", path="missing.py")), Say("ok", thinking="So."))
    assert (await session.run(text)).outcome == "done"
    return [step.effort for step in fake.steps[-2:]]


def assert_one_cached_chain(fake):
    for before, after in zip(fake.steps, fake.steps[1:], strict=False):
        assert after.extends(before) and after.usage.read >= before.usage.prompt - 20
    assert not fake.refused


@movers
async def test_a_change_is_free_and_holds_after_a_resume(start, fake, model):
    session = await start(model=model, effort="low")
    assert await turn(session, fake, LONG) == ["low", "low"]
    await session.run("/effort max")
    await session.run("/effort high")
    assert read_meters(session).effort == "high" and not session.frontend.questions
    assert await turn(session, fake) == ["high", "high"]
    await session.run("/btw why?")
    assert fake.requests[-1].effort == "high" and fake.requests[-1].usage.read >= fake.steps[-1].usage.prompt
    await session.close()
    session = await start(resume="")
    assert await turn(session, fake) == ["high", "high"]
    await session.run("/effort default")
    assert await turn(session, fake) == ["medium", "medium"]
    await session.close()
    session = await start(resume="", effort="xhigh")
    assert await turn(session, fake) == ["xhigh", "xhigh"]
    assert_one_cached_chain(fake)
    assert not departures("responses" if model == GPT else "beta", fake.steps[-1].body)
    assert not any(charge.miss for charge in session.history.charges)


@movers
async def test_a_change_in_mid_turn_takes_hold_at_the_next_step(start, fake, model):
    session = await start(model=model, effort="low")

    async def change(invocation):
        await session.commands.parse("/effort")[0].run("high")

    session.seams.before_call.append(change)
    assert await turn(session, fake, LONG) == ["low", "high"]
    assert await turn(session, fake) == ["high", "high"]
    assert_one_cached_chain(fake)


@movers
async def test_it_outlasts_a_refresh_a_rewind_and_a_checkpoint(start, fake, model):
    session = await start(model=model, effort="low")
    await turn(session, fake, LONG)
    head = session.history.last_id
    await session.run("/effort high")
    await turn(session, fake)
    fake.advance(session.warmer.plan().due - fake.clock())
    await session.warmer.tick()
    assert fake.requests[-1].prewarm and not fake.requests[-1].usage.write
    session.append(Rewind(head))
    assert await turn(session, fake, "otherwise") == ["high", "high"]
    await session.rewriter.checkpoint()
    assert await turn(session, fake) == ["high", "high"] and not fake.refused


@pytest.mark.parametrize(
    ("model", "text", "message"),
    [
        (MODELS["messages"], '"role":"system"', "messages.3.output_config: Extra inputs are not permitted"),
        (GPT, "configuration_update", "Invalid value: 'configuration_update'. Supported values are: 'message'"),
    ],
)
async def test_where_the_change_is_refused_the_level_is_still_obeyed(start, fake, model, text, message):
    fake.refuses = {text: message}
    session = await start(model=model)
    await turn(session, fake, LONG)
    await session.run("/effort high")
    assert await turn(session, fake) == ["high", "high"] and len(fake.refused) == 1
    assert "sends the whole prompt again" in session.frontend.shown and "the effort changed" in session.frontend.shown
    await session.run("/effort low")
    assert "staying costs" in session.frontend.questions[0].reason


@pytest.mark.parametrize(
    ("name", "default"),
    [
        ("claude-opus-5", "high"),
        ("claude-opus-5-6", "medium"),
        ("claude-sonnet-5-5", "high"),
        ("claude-fable-5-1", "high"),
        ("claude-haiku-5-5", "medium"),
        ("gpt-6-luna", "medium"),
        *((name, None) for name in ("claude-sonnet-5", "claude-fable-5", "claude-opus-4-8", "gpt-5.6-sol")),
    ],
)
def test_which_models_move_it(name, default):
    model = vendor_model("vendor", name, "messages" if "claude" in name else "responses", None)
    assert (default_effort(model) if moves_effort(model) else None) == default
    assert not moves_effort(vendor_model("gateway", name, "chat", None))
