import json

import pytest

from harness.errors import UserError
from harness.log.entries import Notice
from harness.session.meters import cost_meter
from harness.settings.load import user_settings_path
from tests.fake import Call, FakeProvider, Say
from tests.support import MODELS, SONNET, plimsoll

LONG = "Keep the harbour log in order. " * 1500
OPUS = "anthropic/claude-opus-5-6"
STEP = Say(thinking="Let me look.", calls=Call("bash", command="true"))


def warnings(session):
    return [note.text for note in session.frontend.seen(Notice) if (note.topic, note.level) == ("fallback", "warning")]


def after(fake, seconds, reply):
    return lambda seen: fake.advance(seconds) or reply


@pytest.mark.parametrize(
    ("pinned", "standby"),
    [(SONNET, OPUS), (MODELS["responses"], "openai/gpt-6.3-astra")],
    ids=["messages", "responses"],
)
async def test_two_retries_then_the_standby_and_back_while_the_cache_is_warm(start, fake, pinned, standby):
    session = await start(model=pinned, aliases={"spare": standby}, models={pinned: {"standby": ["spare"]}})
    fake.script(STEP, STEP, after(fake, 31, STEP), STEP, "ok")
    fake.fail(529, times=3, after=1)
    assert (await session.run(LONG)).outcome == "done" and not fake.refused
    charges = session.history.charges
    assert [charge.asked for charge in charges] == [pinned] * 4 + [standby] * 2 + [pinned] * 2
    assert [charge.fallback for charge in charges] == [False] * 4 + [True] * 2 + [False] * 2
    assert not any(block.kind == "thinking" for seen in fake.steps[1:3] for block in seen.blocks)
    assert fake.steps[3].usage.read == fake.steps[0].usage.prompt
    rates = (await session.connections.describe(standby)).price.base
    assert charges[4].miss == "model changed"
    assert charges[4].miss_dollars == pytest.approx(fake.steps[0].usage.prompt * (rates.write - rates.read) / 1e6)
    assert len(warnings(session)) == 1 and cost_meter(session).fallback is None
    assert cost_meter(session).dollars == pytest.approx(fake.bill)


async def test_a_cold_pinned_model_waits_for_the_next_task(start, fake):
    session = await start(models={SONNET: {"standby": [OPUS]}})
    fake.script(STEP, after(fake, 200, STEP), STEP, "ok")
    fake.fail(529, times=3)
    await session.run("go")
    assert {seen.model for seen in fake.steps} == {"claude-opus-5-6"} and OPUS in cost_meter(session).fallback
    await session.run("next")
    assert fake.steps[-1].model == "claude-sonnet-5-6" and not fake.refused


async def test_a_standby_in_another_format_is_refused(start):
    with pytest.raises(UserError, match="Responses format, not Messages"):
        await start(models={SONNET: {"standby": [MODELS["responses"]]}})


async def test_a_broken_standby_leaves_the_history_alone(start, fake):
    session = await start(models={SONNET: {"standby": ["anthropic/claude-sonnet-9"]}})
    fake.fail(529, times=3)
    assert (await session.run("go")).outcome == "done" and "cannot be used" in warnings(session)[-1]
    assert session.history.branch.rewrite is None and cost_meter(session).fallback is None


async def test_a_gateways_swap_is_reported_and_priced_as_served_but_a_dated_alias_is_not(start, fake):
    session = await start()
    fake.fail("other_model", model="claude-sonnet-5-6-20261201")
    await session.run("one")
    assert not warnings(session) and cost_meter(session).fallback is None
    fake.fail("other_model", model="claude-haiku-4-5", times=2)
    await session.run("two")
    await session.run("three")
    [told] = warnings(session)
    assert "claude-haiku-4-5" in told and "claude-haiku-4-5" in cost_meter(session).fallback
    assert cost_meter(session).dollars == pytest.approx(fake.bill)
    assert session.history.charges[1].miss == "model changed"


async def test_a_local_servers_own_name_for_its_model_is_no_swap(start, fake):
    session = await start(model=MODELS["chat"])
    fake.fail("other_model", model="/models/weights.gguf", times=2)
    fake.fail("other_model", model="other.gguf")
    for expected in (0, 0, 1):
        await session.run("go")
        assert len(warnings(session)) == expected


def test_print_mode_tells_of_the_same_model_at_another_url(fake, repo):
    with FakeProvider() as spare:
        user_settings_path().parent.mkdir(parents=True, exist_ok=True)
        user_settings_path().write_text(
            f'retries.first_wait_s = 0\nendpoints.spare = {{ base_url = "{spare.url}", protocol = "messages" }}\n'
            f'models."{SONNET}".standby = ["spare/claude-sonnet-5-6"]\n'
        )
        fake.script(STEP)
        fake.fail(529, times=None, after=1)
        done = plimsoll("-p", "go", "-m", SONNET, "--mode", "unrestricted", "--output-format", "json", cwd=repo)
    assert json.loads(done.stdout)["fallback"] and "Falling back to spare/claude-sonnet-5-6" in done.stderr
    assert any(block.kind == "thinking" for block in spare.steps[0].blocks) and not spare.refused


async def test_over_chat_signed_thinking_stays_with_the_model_that_signed_it(start, fake):
    pinned, standby = "gate/anthropic/claude-sonnet-5.6", "gate/local-model"
    session = await start(
        model=pinned, endpoints={"gate": {"base_url": fake.url}}, models={pinned: {"standby": [standby]}}
    )
    fake.script(STEP, STEP, "ok")
    fake.fail(529, times=3, after=1)
    await session.run("go")
    assert [seen.model for seen in fake.steps[1:3]] == ["local-model"] * 2
    assert not any(block.kind == "thinking" for seen in fake.steps[1:3] for block in seen.blocks)
