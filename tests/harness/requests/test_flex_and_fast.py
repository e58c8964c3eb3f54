"""Flex halves the bill and a fast mode doubles it. Each is priced first, and pinned."""

import json

import pytest

from harness.errors import UserError
from harness.session.meters import cost_meter
from tests.agent.providers.sdk_types import departures
from tests.fake import Call
from tests.support import MODELS, plimsoll

LONG = "Keep the harbour log in order. " * 600
GPT, OPUS = MODELS["responses"], "anthropic/claude-opus-5-6"


def test_flex_halves_the_bill_and_holds_after_a_resume(fake, repo):
    def dollars(*flags):
        run = plimsoll("-p", LONG, "--output-format", "json", *flags, cwd=repo)
        return json.loads(run.stdout)["dollars"]

    usual, flex = dollars("--model", GPT), dollars("--model", GPT, "--flex")
    assert flex == pytest.approx(usual / 2, rel=0.01) and flex == pytest.approx(fake.steps[-1].dollars)
    dollars("--continue")
    assert [step.body.get("service_tier") for step in fake.steps] == [None, "flex", "flex"]


async def test_flex_refusals_are_retried_for_longer_and_the_meters_have_its_prices(start, fake):
    price = {GPT: {"price": {"input": 2, "output": 10}}}
    session = await start(model=GPT, flex=True, models=price)
    fake.fail(429, times=20, message="Resource unavailable")
    assert (await session.run(LONG)).outcome == "done"
    fake.fail("full_price")
    await session.run("again")
    meter = cost_meter(session)
    assert meter.service == "flex" and meter.dollars == pytest.approx(fake.bill)
    assert "standard service" in session.frontend.shown
    assert meter.next_cold == pytest.approx(session.window.tokens * 1.25 / 1e6)
    session.frontend.answers.append("now")
    await session.run("/model deep")
    await session.frontend.switched[0].run("on")
    assert (fake.steps[-1].model, fake.steps[-1].body["service_tier"]) == ("gpt-6.3-astra", "flex")


async def test_flex_waits_out_a_longer_silence(start, fake):
    fake.fail("slow", seconds=0.05)
    session = await start(model=GPT, flex=True, timeouts={"idle_s": 0.001})
    assert (await session.run("go")).outcome == "done" and len(fake.requests) == 1


@pytest.mark.parametrize("model", [GPT, MODELS["messages"]])
async def test_flex_for_subagents_alone(start, fake, model):
    session = await start(model=model, agents={"flex": True})
    fake.script(Call("task", prompt="Look around."), "Found.", "done")
    assert (await session.run("go")).outcome == "done"
    assert [step.body.get("service_tier") for step in fake.steps] == [None, "flex" if model == GPT else None, None]
    assert cost_meter(session).dollars == pytest.approx(fake.bill)


async def test_flex_never_turns_into_the_full_price_unasked(start, fake):
    assert "no flex service" in (await (await start(flex=True)).run("go")).message and not fake.requests
    fake.refuses = {"service_tier": "Unsupported service_tier: flex"}
    assert "lacks the service" in (await (await start(model=GPT, flex=True)).run("go")).message and not fake.steps
    await (session := await start(model=GPT)).run("go")
    await session.close()
    with pytest.raises(UserError, match="pinned to the standard service"):
        await start(resume=session.id, service="flex")


async def test_a_format_2_session_on_flex_stays_on_it(start, fake):
    await (session := await start(model=GPT, flex=True)).run("go")
    await session.close()
    log = session.journal.path
    log.write_text(log.read_text().replace('"format":3', '"format":2').replace('"service":"flex"', '"flex":true'))
    await (resumed := await start(resume=session.id)).run("on")
    assert fake.steps[-1].body["service_tier"] == "flex" and cost_meter(resumed).dollars == pytest.approx(fake.bill)


@pytest.mark.parametrize(("model", "field"), [(OPUS, "speed"), (GPT, "service_tier")])
async def test_fast_mode_is_priced_first_pinned_and_billed_as_served(start, fake, model, field):
    session = await start(model=model)
    session.frontend.answers.append("fast")
    await session.run("/fast")
    assert "2× the standard price" in session.frontend.questions[0].options[1].detail and not fake.requests
    await session.run(LONG)
    fake.fail("full_price")
    await session.run("again")
    assert "standard service answered" in session.frontend.shown
    await session.close()
    await (session := await start(resume=session.id)).run("on")
    assert [step.body[field] for step in fake.steps] == ["fast"] * 3
    assert not fake.refused and not departures(fake.steps[0].dialect, fake.steps[0].body)
    assert cost_meter(session).dollars == pytest.approx(fake.bill)


async def test_leaving_fast_mode_is_priced_and_a_model_without_one_refuses_it(start, fake):
    assert "no fast service" in (await (await start(service="fast")).run("go")).message and not fake.requests
    await (session := await start(model=OPUS, service="fast")).run(LONG)
    assert "fast-mode-2026-02-01" in fake.steps[0].headers["anthropic-beta"]
    session.frontend.answers.append("now")
    await session.run("/fast off")
    assert "switching $" in session.frontend.questions[0].reason
    await (copy := session.frontend.switched[0]).run("on")
    assert "speed" not in fake.steps[-1].body and cost_meter(copy).dollars == pytest.approx(fake.bill)
