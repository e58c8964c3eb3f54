import json

import pytest
from msgspec.structs import replace

from agent.events import TextDelta
from harness.cost.prices import same_model
from harness.cost.quotes import switch_quote
from harness.events import Answer, Show
from harness.log.entries import Notice
from harness.session.meters import cost_meter
from plimsoll.commands import report
from tests.fake import Call, Say
from tests.support import MODELS, SONNET, Person, until, varied

LONG = "Keep the harbour log in order. " * 1500


async def test_the_cap_warns_then_stops_short_and_the_session_goes_on_with_a_higher_one(start, fake):
    session = await start(max_cost=0.12, person=Person(interactive=False))
    fake.respond = lambda seen: Call("bash", command=f"seq {len(seen.blocks)} 600")
    assert (await session.run("go")).outcome == "max_cost"
    miss = fake.steps[-1].usage.prompt * 2.5e-6
    assert fake.bill - fake.steps[-1].dollars + miss <= 0.12 < fake.bill + 2 * miss  # it kept room for one miss
    assert len([notice for notice in session.frontend.seen(Notice) if notice.topic == "cap"]) == 1
    assert fake.steps[-1].body["max_tokens"] * 10e-6 < 0.12 - (fake.bill - fake.steps[-1].dollars)
    fake.respond = "done"
    await session.run("/cap $1")
    assert (await session.run("go on")).outcome == "done"
    assert fake.steps[-1].extends(fake.steps[-2]) and not fake.refused


async def test_a_person_is_offered_a_higher_cap(start, fake):
    session = await start(max_cost=0.001)
    assert (await session.run("go")).outcome == "max_cost" and not fake.requests
    session.frontend.answers += [Answer("other", "0.002"), "raise"]
    assert (await session.run("go")).outcome == "done"
    assert len(session.frontend.questions) == 3 and cost_meter(session).cap > fake.bill


async def test_siblings_in_flight_count_against_the_parents_cap(start, fake):
    session = await start(max_cost=0.15, person=Person(interactive=False))
    fake.script([Call("task", brief=f"{number} {LONG[:6000]}") for number in range(3)])
    fake.respond = lambda seen: Call("bash", command=f"seq {len(seen.blocks)} 900")
    await session.run("go")
    assert len({charge.agent for charge in session.history.charges}) > 2
    assert cost_meter(session).dollars == pytest.approx(fake.bill) and fake.bill <= 0.15


async def test_a_subagent_stops_at_its_own_cap(start, fake):
    session = await start(agents={"max_cost": 0.001})
    fake.script(Call("task", brief="look"), "ok")
    await session.run("go")
    assert "agents.max_cost" in session.frontend.results[0].text and len(fake.steps) == 2


async def test_a_cap_with_unknown_prices(start, fake):
    fake.flavour = "litellm"
    local = await start(model=MODELS["chat"], max_cost=1)
    assert (
        await local.run("go")
    ).outcome == "done" and "price of openai/local-model is unknown" in local.frontend.shown
    hosted = await start(model=MODELS["chat"], max_cost=1)
    connection = await hosted.connections.open(MODELS["chat"])
    hosted.connections.add(connection._replace(model=replace(connection.model, local=False)))
    ended = await hosted.run("go")
    assert ended.outcome == "max_cost" and "cannot be kept" in ended.message and len(fake.steps) == 1


@pytest.mark.parametrize("dialect", MODELS)
async def test_an_interrupted_request_is_billed(start, fake, dialect):
    session = await start(model=MODELS[dialect], models={MODELS["chat"]: {"price": {"input": 1, "output": 1}}})
    fake.fail("stall", seconds=100)
    session.submit(LONG)
    await until(lambda: session.frontend.seen(TextDelta))
    session.interrupt()
    await session.turns.wait()
    [charge] = session.history.charges
    assert charge.error == "interrupted" and charge.usage.estimated
    assert charge.usage.prompt == pytest.approx(fake.requests[0].usage.prompt, rel=0.3) and charge.dollars > 0


@pytest.mark.parametrize("dialect", MODELS)
async def test_a_broken_stream_is_charged_as_an_estimate_with_its_output(start, fake, dialect):
    session = await start(model=MODELS[dialect], models={MODELS["chat"]: {"price": {"input": 1, "output": 1}}})
    fake.script(varied("Keep the harbour log in order. ", 1500))
    fake.fail("early_end")
    await session.run("go")
    broken, billed = session.history.charges[0], fake.requests[0].usage
    assert broken.error and broken.usage.estimated and broken.dollars > 0 and cost_meter(session).estimated
    assert (broken.usage.prompt, broken.usage.output) == pytest.approx((billed.prompt, billed.output), rel=0.35)


async def test_claudes_refusal_is_free_until_it_has_said_something(start, fake):
    session = await start()
    fake.script(Say(stop="refusal"), Say("Well,", stop="refusal"))
    await session.run("one")
    assert cost_meter(session).dollars == 0
    await session.run("two")
    assert cost_meter(session).dollars == pytest.approx(fake.bill) and fake.bill > 0


async def test_the_cap_bounds_a_reply_that_thinks_on_a_budget(start, fake):
    session = await start(model="anthropic/claude-haiku-4-5", effort="medium", max_cost=0.05)
    await session.run("go")
    [step] = fake.steps
    assert step.body["thinking"]["budget_tokens"] == 4_096 and step.body["max_tokens"] * 5e-6 < 0.05


async def test_a_substitute_of_unknown_price_still_uses_up_the_cap(start, fake):
    session = await start(max_cost=0.06, max_steps=30, person=Person(interactive=False))
    fake.fail("other_model", model="mystery", times=None)
    fake.respond = lambda seen: Call("bash", command=f"echo {len(seen.blocks)}")
    assert (await session.run("go")).outcome == "max_cost"
    assert cost_meter(session).dollars is None and fake.bill <= 0.06


async def test_cache_prices_that_the_user_leaves_out_keep_the_lists_proportions(start, fake):
    session = await start(models={SONNET: {"price": {"input": 1, "output": 5, "write": 1.25}}})
    await session.run(LONG)
    await session.run("two")
    assert set(fake.steps[0].marks.values()) == {300}
    assert cost_meter(session).dollars == pytest.approx(fake.bill / 2)


async def test_quotes_use_the_hours_price_when_that_is_the_lifetime(start, fake):
    session = await start(cache={"lifetime": "1h"})
    await session.run(LONG)
    session.frontend.answers.append("now")
    await session.run("/model deep")
    quoted = float(session.frontend.questions[0].reason.partition("switching $")[2].partition(",")[0])
    await session.frontend.switched[0].run("on")
    assert quoted == pytest.approx(fake.steps[-1].dollars, rel=0.05)


async def test_missing_usage_is_an_estimate_and_a_missing_count_is_unknown(start, fake):
    fake.flavour = "bare"
    session = await start(model=MODELS["chat"])
    await session.run("one")
    meter = cost_meter(session)
    assert (meter.dollars, meter.hit_share, meter.last_read, meter.estimated) == (0, None, None, False)
    fake.fail("no_usage")
    await session.run(LONG)
    assert cost_meter(session).estimated and session.window.tokens > 6_000
    await session.run("/cost")
    assert session.frontend.seen(Show)[-1].text.startswith("free for 2 requests; an unknown share")


async def test_a_resumed_session_takes_prices_set_since_and_a_fork_starts_a_new_bill(start, fake):
    session = await start(model=MODELS["chat"])
    await session.run("one")
    await session.close()
    priced = {MODELS["chat"]: {"price": {"input": 1, "output": 1}}}
    fork = await start(resume="", fork=True, models=priced)
    assert cost_meter(fork).next_cold > 0
    await fork.run("two")
    usage = fake.steps[-1].usage
    assert cost_meter(fork).dollars == pytest.approx((usage.prompt + usage.output) / 1e6)


async def test_the_report(start, fake, repo, monkeypatch, capsys):
    (repo / "a.py").write_text("".join(f"value_{number} = {number}\n" for number in range(300)))
    session = await start()
    read = Call("read", path="a.py")
    fake.script(read, read, Call("bash", command="seq 9000"), Call("task", brief="look", tier="fast"), "seen", "ok")
    fake.fail(529)
    await session.run("go")
    fake.advance(600)
    await session.run("again")
    monkeypatch.chdir(repo)
    assert report.main(["--json"]) == 0
    data = json.loads(capsys.readouterr().out)
    assert len(data["requests"]) == len(fake.requests) and data["total"]["dollars"] == pytest.approx(fake.bill)
    assert list(data["by_model"]) == ["anthropic/claude-sonnet-5-6", "anthropic/claude-haiku-5-5"]
    assert list(data["by_agent"]) == ["main", "general-1"] and list(data["misses"]) == ["expired"]
    plain = sum(
        (seen.usage.prompt + 5 * seen.usage.output) * (0.1e-6 if "haiku" in seen.model else 2e-6) for seen in fake.steps
    )
    assert data["saved"]["caching"] == pytest.approx(plain - fake.bill)
    stub = next(item for item in session.history.branch.items if item.saved and not item.pointer)
    # It would have been written, read twice, and written again after the pause.
    assert data["saved"]["stubs"] == pytest.approx(session.history.scaled(stub.saved) * 5.2e-6, rel=0.25)
    assert data["saved"]["pointers"] > 0
    assert report.main([session.id]) == 0
    text = capsys.readouterr().out
    assert "miss: expired" in text and "█" in text and max(map(len, text.splitlines())) <= 80


async def test_the_price_of_a_switch(start):
    connections = (await start()).connections
    opus, sonnet = [await connections.describe(f"anthropic/claude-{name}-5") for name in ("opus", "sonnet")]
    quote = switch_quote(opus, sonnet, 40_000, 40_000, 800)
    assert quote[:4] == pytest.approx((0.020, 0.100, 0.250, 0.012)) and quote.payoff_steps == 4
    assert switch_quote(sonnet, opus, 40_000, 40_000, 800).payoff_steps is None


def test_which_names_are_one_model():
    assert same_model("claude-haiku-4-5", "claude-haiku-4-5-20251001")
    assert same_model("anthropic/claude-sonnet-5.6", "us.anthropic.claude-sonnet-5-6-20261101-v1:0")
    assert same_model("anthropic/claude-sonnet-4.6", "anthropic/claude-4.6-sonnet-20260217")
    assert same_model("claude-sonnet-4-0", "claude-sonnet-4-20250514")
    assert same_model("gpt-6.2-sol", "gpt-6.2-sol-2026-11-05") and same_model("qwen3", "qwen3:latest")
    assert not same_model("claude-sonnet-5", "claude-sonnet-5-6") and not same_model("qwen3:8b", "qwen3:32b")
