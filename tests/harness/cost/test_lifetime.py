import pytest

from bench.pauses import POLICIES, RATES, RULES, added
from harness.cost.lifetime import play, terms_for
from harness.requests import warmer as warmer_module
from harness.session.meters import cost_meter
from tests.fake import Call
from tests.support import MODELS, until

LONG = "Keep the harbour log in order. " * 1500


@pytest.fixture(autouse=True)
def no_timer(monkeypatch):
    monkeypatch.setattr(warmer_module, "BEAT_S", 1e6)


async def idle(session, fake, seconds):
    for _ in range(seconds // 5):
        fake.advance(5)
        await session.warmer.tick()
    return [request for request in fake.requests if request.prewarm]


@pytest.mark.parametrize(("dialect", "minutes", "count"), [("messages", 12, 2), ("responses", 40, 1)])
async def test_refreshes_bridge_a_pause_and_are_billed(start, fake, dialect, minutes, count):
    session = await start(model=MODELS[dialect])
    await session.run(LONG)
    assert cost_meter(session).keeping_warm
    refreshes = await idle(session, fake, minutes * 60)
    assert [(seen.usage.write, seen.usage.output) for seen in refreshes] == [(0, 0)] * count
    await session.run("back")
    assert fake.steps[-1].usage.read == fake.steps[0].usage.prompt and not fake.refused
    meter = cost_meter(session)
    assert meter.dollars == pytest.approx(fake.bill)
    assert [bar.kind for bar in meter.bars] == ["step", *["refresh"] * count, "step"]


async def test_the_timer_refreshes_by_itself(start, fake, monkeypatch):
    monkeypatch.setattr(warmer_module, "BEAT_S", 0.01)
    session = await start()
    await session.run(LONG)
    fake.advance(cost_meter(session).expires_at - fake.clock() - 9.9)
    await until(lambda: len(session.history.charges) == 2)
    assert session.history.charges[1].purpose == "refresh"


async def test_a_session_refreshes_as_the_benchmark_says_and_then_stops(start, fake):
    session = await start()
    await session.run(LONG)
    expected, warm = play(terms_for(RATES, RULES, POLICIES["auto"], False), 7200, working=False)
    assert len(await idle(session, fake, 7200)) == expected > 0
    assert not warm and not cost_meter(session).keeping_warm


async def test_a_long_command_costs_refreshes_up_to_the_idle_limit_and_no_polling(start, fake):
    session = await start()
    fake.script(Call("bash", command="sleep 200"))
    session.submit(LONG)
    await until(lambda: session.history.branch.unanswered)
    refreshes = await idle(session, fake, 3600)
    assert 40 * 60 < refreshes[-1].at - fake.steps[0].at <= 45 * 60
    assert len(fake.steps) == 1 and not any(seen.usage.write for seen in refreshes) and not fake.refused


async def test_a_slow_reply_is_kept_warm_from_the_start_of_its_request(start, fake):
    session = await start()
    fake.fail("stall", seconds=100, purpose="step")
    session.submit(LONG)
    await until(lambda: session.sender.flight and session.sender.flight.began)
    [refresh] = await idle(session, fake, 400)
    assert refresh.usage.read == fake.requests[0].usage.prompt


async def test_nothing_is_refreshed_after_a_sleep(start, fake):
    session = await start()
    await session.run(LONG)
    fake.advance(400)
    assert not await idle(session, fake, 600)


@pytest.mark.parametrize(
    "flags",
    [
        {"cache": {"refresh": False}},
        {"model": MODELS["chat"]},
        {"model": "openai/anthropic/claude-sonnet-5.6"},
        {"models": {MODELS["messages"]: {"price": {"input": 2, "output": 10, "read": 1.5}}}},
    ],
    ids=["off", "no price", "no such request", "reads too dear"],
)
async def test_where_refreshing_is_ruled_out(start, fake, flags):
    session = await start(**flags)
    await session.run(LONG)
    await idle(session, fake, 600)
    assert len(fake.requests) == 1 and not cost_meter(session).keeping_warm


async def test_a_refused_refresh_is_never_tried_again(start, fake):
    session = await start()
    fake.fail(400, purpose="aside", times=None)
    for _ in range(2):
        await session.run(LONG)
        await idle(session, fake, 600)
    assert [charge.dollars for charge in session.history.charges if charge.purpose == "refresh"] == [0]


async def test_refreshing_stops_once_it_has_cost_a_rewrite(start, fake):
    session = await start()
    await session.run(LONG)
    fake.fail("evict")
    assert len(await idle(session, fake, 1200)) == 1


async def test_auto_takes_the_hour_only_after_pauses_that_it_would_have_paid_for(start, fake):
    session = await start(cache={"refresh": False})
    await session.run(LONG)
    await session.run("no pause")
    assert not any(seen.usage.write_long for seen in fake.steps)
    for _ in range(4):
        fake.advance(900)
        await session.run("back")
    assert fake.steps[-1].usage.write_long and fake.steps[-1].usage.read == fake.steps[-2].usage.prompt
    assert cost_meter(session).dollars == pytest.approx(fake.bill)


async def test_a_fixed_hour_is_not_for_subagents(start, fake):
    session = await start()
    await session.run("/cache 1h")
    fake.script(Call("task", brief="look around"), "found", "ok")
    await session.run(LONG)
    assert [set(seen.marks.values()) for seen in fake.steps] == [{3600}, {300}, {3600}]


def test_the_benchmark_on_a_session_worked_by_hand():
    session = [[0, 100, 1], [10, 100, 0], [600, 100, 1]]
    assert sum(added(session, POLICIES["fixed 5m"]).values()) == pytest.approx(0.24)
    assert sum(added(session, POLICIES["fixed 1h"]).values()) == pytest.approx(0.15)
    assert added(session, POLICIES["auto"]) == pytest.approx(
        {"rewrites": 0, "refreshes": 0.02, "wasted": 0.05, "premium": 0}
    )


async def test_no_refresh_is_planned_for_a_model_that_thinks_on_a_budget(start, fake):
    session = await start(model="anthropic/claude-haiku-4-5", effort="low")
    await session.run(LONG)
    assert not cost_meter(session).keeping_warm and not await idle(session, fake, 400)
