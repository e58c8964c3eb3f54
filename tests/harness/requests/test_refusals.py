"""An endpoint that refuses an optional part of a request still carries the session."""

import pytest

from agent.providers.parts import PARTS
from harness.log.entries import Notice
from harness.requests.refusals import REMEMBERED_S
from harness.session.meters import cost_meter
from tests.fake import Call, Say
from tests.fake.prompt import Refusal
from tests.support import MODELS, plimsoll

EXTRA = "{}: Extra inputs are not permitted"
UNVERIFIED = Refusal("Your organization must be verified.", code="unsupported_value", param="reasoning.summary")
NOT_STORED = Refusal("Item with id 'item_1_0' not found. Items are not persisted when `store` is set to false.", 404)
CASES = [
    ("diagnostics", "messages", '"diagnostics"', EXTRA.format("diagnostics")),
    ("diagnostics", "responses", "comparison_", "Unknown parameter: 'prompt_cache_options.comparison_response_id'."),
    ("eager_streaming", "messages", "eager_input", EXTRA.format("tools.1.custom.eager_input_streaming")),
    ("thinking_summaries", "messages", '"display"', EXTRA.format("thinking.adaptive.display")),
    ("thinking_summaries", "responses", '"summary":"auto"', UNVERIFIED),
    ("encrypted_reasoning", "responses", '"include"', "Unknown parameter: 'include'."),
    ("item_ids", "responses", '"id":"item_', NOT_STORED),
    ("cache_key", "responses", "prompt_cache_key", "Unrecognized request argument supplied: prompt_cache_key"),
    ("long_lifetime", "messages", '"ttl"', EXTRA.format("system.0.cache_control.ephemeral.ttl")),
    ("breakpoints", "responses", "prompt_cache_breakpoint", "prompt_cache_breakpoint is not supported on this model"),
    ("cache_options", "responses", "prompt_cache_options", "Unsupported parameter: prompt_cache_options"),
    ("markers", "messages", "cache_control", EXTRA.format("system.0.cache_control")),
    ("effort", "chat", "reasoning_effort", "Unrecognized request argument supplied: reasoning_effort"),
    ("effort", "chat", "reasoning_effort", "Model grok-4 does not support parameter reasoningEffort."),
    ("effort", "chat", "reasoning_effort", "[{'type': 'extra_forbidden', 'loc': ['body', 'reasoning_effort']}]"),
    ("effort", "chat", "reasoning_effort", "Extra inputs are not permitted, field: 'reasoning_effort'"),
    ("effort", "messages", "output_config", EXTRA.format("output_config.effort")),
    ("stream_usage", "chat", "stream_options", EXTRA.format("stream_options")),
    ("max_tokens", "chat", '"max_tokens"', "Unsupported parameter: 'max_tokens' is not supported with this model."),
    ("output_limit", "responses", "max_output_tokens", "Unsupported parameter: max_output_tokens"),
    ("output_limit", "chat", '"max_tokens"', "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]"),
    ("output_limit", "chat", '"max_tokens"', "`max_tokens` must be less than or equal to `8192`"),
    ("bare_tools", "responses", '"strict":false}],"input"', "Function tools must be supplied in a namespace."),
]


def told(session):
    return [notice.text for notice in session.frontend.seen(Notice) if notice.topic == "adapted"]


async def work(start, fake, dialect, **flags):
    session = await start(model=MODELS[dialect], **flags)
    fake.script(Say(thinking="Hm.", calls=Call("read", path="missing.py")), "ok")
    ended = await session.run("Keep the harbour log in order. " * 300)
    assert ended.outcome == "done", ended
    return session


@pytest.mark.parametrize(("part", "dialect", "text", "refusal"), CASES, ids=[f"{c[0]}-{c[1]}" for c in CASES])
async def test_a_refused_part_is_left_out_once_and_for_all(start, fake, part, dialect, text, refusal):
    fake.refuses = {text: refusal}
    flags = {"effort": "low", "cache": {"lifetime": "1h"}}
    first = await work(start, fake, dialect, **flags)
    assert first.sender.model.without == (part,) and len(fake.refused) == 1
    [line] = told(first)
    assert PARTS[part].title in line and PARTS[part].loss in line
    second = await work(start, fake, dialect, **flags)
    assert len(fake.refused) == 1 and told(second) == [line] * PARTS[part].dear
    if dialect != "chat":
        assert cost_meter(first).dollars + cost_meter(second).dollars == pytest.approx(fake.bill)


async def test_a_refusal_holds_for_that_address_and_for_a_week(start, fake):
    fake.refuses = {'"diagnostics"': EXTRA.format("diagnostics"), "eager_input": EXTRA.format("eager_input_streaming")}
    await work(start, fake, "messages")
    await (await start(tier="deep")).run("go")
    assert len(fake.refused) == 2
    elsewhere = {"other": {"base_url": fake.url, "protocol": "messages"}}
    await (await start(model="other/claude-sonnet-5-6", endpoints=elsewhere)).run("go")
    assert len(fake.refused) == 4
    fake.refuses.clear()
    fake.advance(REMEMBERED_S)
    await work(start, fake, "messages")
    assert "diagnostics" in fake.steps[-1].body


async def test_a_part_is_not_blamed_unless_going_without_it_helps(start, fake):
    fake.refuses = {"harbour": "Bad request, in: {'cache_control': ..., 'diagnostics': ...}"}
    session = await start()
    assert (await session.run("harbour")).outcome == "failed" and len(fake.refused) == 3
    fake.refuses.clear()
    await session.run("again")
    assert fake.steps[-1].marks and "diagnostics" in fake.steps[-1].body and not told(session)


@pytest.mark.parametrize("message", ["max_tokens: 9 is too large", "Unsupported value: 'reasoning_effort' 'low'"])
async def test_a_refused_value_is_not_a_refused_field(start, fake, message):
    fake.fail(400, message=message)
    ended = await (await start(model=MODELS["chat"], effort="low")).run("go")
    assert ended.outcome == "failed" and message in ended.message


def test_print_mode_adapts_and_says_so(fake, repo):
    fake.refuses = {'"summary":"auto"': UNVERIFIED}
    run = plimsoll("-p", "go", "--model", MODELS["responses"], cwd=repo)
    assert (run.returncode, run.stdout.strip()) == (0, "done") and "will not see its thinking" in run.stderr
