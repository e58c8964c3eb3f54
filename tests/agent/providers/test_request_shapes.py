"""Every kind of request that a real session sends, held against the SDKs' own parameter types."""

import base64

import pytest

from tests.agent.providers.sdk_types import departures
from tests.agent.providers.support import picture
from tests.fake import Call, Say

CLAUDE_OVER_CHAT = {"+.messages.content.cache_control", "+.messages.reasoning_details"}  # OpenRouter's own fields
CASES = [
    ("anthropic/claude-sonnet-5-6", "max", set()),
    ("anthropic/claude-haiku-4-5", "high", set()),
    ("openai/gpt-6.2-sol", "xhigh", set()),
    ("openai/gpt-5.4-mini", None, set()),
    ("gateway/anthropic/claude-sonnet-5.6", "low", CLAUDE_OVER_CHAT),
    ("openai/local-model", "low", {"+.messages.reasoning"}),
]


@pytest.mark.parametrize(("model", "effort", "known"), CASES, ids=[case[0] for case in CASES])
async def test_a_sessions_requests_fit_the_sdks_types(start, fake, repo, model, effort, known):
    fake.flavour = "openrouter" if model.startswith("gateway") else "vllm"
    (repo / "a.png").write_bytes(base64.b64decode(picture().base64))
    (repo / "AGENTS.md").write_text("Run the tests. " * 900)
    session = await start(
        model=model, effort=effort, endpoints={"gateway": {"base_url": fake.url}}, cache={"lifetime": "1h"}
    )
    calls = [Call("read", path="a.png"), Call("read", path="missing.py"), Call("read", '{"cut')]
    fake.script(Say("Looking.", calls, thinking="Hm."), Say("Seen.", thinking="So."))
    await session.run("Keep the harbour log in order. " * 600)
    if plan := session.warmer.plan():
        fake.advance(plan.due - fake.clock())
        await session.warmer.tick()
    session.frontend.answers.append("yes")
    for line in ("/btw why?", "/compact", "go on"):
        await session.run(line)
    assert {seen.purpose for seen in fake.requests} == {"step", "aside", "checkpoint"} and not fake.refused
    assert session.history.branch.rewrite and any(seen.prewarm for seen in fake.requests) == bool(plan)
    assert set().union(*(departures(seen.dialect, seen.body) for seen in fake.requests)) == known


def test_the_check_sees_what_is_extra_missing_or_wrong():
    body = {"model": "m", "messages": [{"role": "user", "content": [{"type": "text", "text": 1, "x": 1}]}]}
    assert departures("messages", body) == {"-.max_tokens", "!.messages.content.text", "+.messages.content.x"}
