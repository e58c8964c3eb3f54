import asyncio
import itertools
import subprocess
import sys

import pytest
from msgspec.structs import replace

from agent.events import CallDelta, ReplyBegan, TextDelta, ThinkingDelta
from agent.messages import Message, Thinking, user_text
from agent.provider import CachePlan, ProviderError
from tests.agent.providers.support import MODELS, picture, results, sender
from tests.fake import KEY, Call, FakeProvider, Say

DIALECTS = ["claude", "gpt", "chat"]


@pytest.fixture
def fake():
    with FakeProvider() as fake:
        yield fake


async def failure(sending):
    with pytest.raises(ProviderError) as caught:
        await sending
    assert "\n" not in str(caught.value)
    return caught.value


def without_thinking(history):
    return [Message(m.role, tuple(b for b in m.blocks if not isinstance(b, Thinking))) for m in history]


@pytest.mark.parametrize(
    ("model", "flavour"), [*((name, "vllm") for name in MODELS), ("gateway", "openrouter"), ("chat", "deepseek")]
)
async def test_a_conversation_extends_itself_and_hits_the_cache(fake, model, flavour):
    fake.flavour = flavour
    calls = [Call("read", path="é.py"), Call("write", content="x" * 500)]
    fake.script(Say("Looking.", calls, "Hm. " * 30), Say(calls=calls[0], thinking="So."), "Fixed 👋", "Again")
    history = [user_text("Fix it"), user_text("A note")]
    async with sender(fake.url, model) as send:
        for _ in range(4):
            reply = await send(history)
            history += [reply.message, *results(reply.message, is_error=len(history) > 3), user_text("More")]
            sent = fake.requests[-1].usage
            assert (reply.usage.prompt, reply.usage.read, reply.usage.output) == (sent.prompt, sent.read, sent.output)
        await send(without_thinking(history))
    steps = fake.requests[:4]
    for earlier, later in itertools.pairwise(steps):
        assert later.extends(earlier)
        assert later.usage.read == earlier.usage.prompt
    assert [b.text for b in steps[3].blocks if b.kind == "thinking"] == ["Hm. " * 30, "So."]
    assert steps[3].results == [("contents", False), ("contents", False), ("contents", True)]
    assert [(call.name, call.arguments) for call in history[2].calls] == [(c.name, c.arguments) for c in calls]
    assert [type(delta) for delta in send.deltas[:2]] == [ReplyBegan, ThinkingDelta]
    assert "".join(d.text for d in send.deltas if isinstance(d, TextDelta)) == "Looking.Fixed 👋Againdone"
    assert sum(d.size for d in send.deltas if isinstance(d, CallDelta) and d.name == "write") == len(calls[1].arguments)
    assert fake.connections == (5 if MODELS[model].local else 1)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("sees", [True, False])
async def test_images_go_with_messages_and_results(fake, model, sees):
    fake.script([Call("read", path="a.png"), Call("read", path="b.png")])
    history = [Message("user", (picture(),))]
    async with sender(fake.url, replace(MODELS[model], images=sees)) as send:
        reply = await send(history)
        await send([*history, reply.message, *results(reply.message, "", images=(picture(),))])
    assert sum(block.kind == "image" for block in fake.requests[1].blocks) == 3 * sees
    assert fake.requests[1].text.count("An image was left out") == 3 * (not sees)


@pytest.mark.parametrize(("model", "lifetime"), [("claude", 300), ("gpt", 1800)])
async def test_a_refresh_renews_the_cache_and_generates_nothing(fake, model, lifetime):
    async with sender(fake.url, model) as send:
        first = await send()
        fake.advance(lifetime - 10)
        refresh = await send(purpose="refresh")
        fake.advance(lifetime - 10)
        warm = await send()
        fake.advance(lifetime + 1)
        cold = await send()
    assert (refresh.message.blocks, refresh.usage.output, fake.requests[1].purpose) == ((), 0, "aside")
    assert refresh.usage.read == warm.usage.read == first.usage.write == cold.usage.write > 0


@pytest.mark.parametrize("model", ["claude", "gateway"])
async def test_the_long_lifetime(fake, model):
    async with sender(fake.url, model) as send:
        first = await send(cache=CachePlan((0,), long=True))
        fake.advance(3500)
        second = await send(cache=CachePlan((0,), long=True))
    assert first.usage.write_long == first.usage.prompt == second.usage.read


@pytest.mark.parametrize(("model", "reason"), [("claude", "system_changed"), ("gpt", "input_changed")])
async def test_the_providers_diagnosis_is_passed_on(fake, model, reason):
    async with sender(fake.url, model) as send:
        plan = CachePlan(previous_response=(await send()).response_id)
        assert (await send(cache=plan)).miss_reason is None
        assert (await send(cache=plan, system=("Other",))).miss_reason == reason


@pytest.mark.parametrize("model", DIALECTS)
async def test_each_fault_has_its_kind_and_is_not_retried(fake, model):
    kinds = {429: "transient", 529: "transient", 500: "transient", 401: "auth", 404: "model", 400: "invalid"}
    kinds |= {name: name for name in ("quota", "image", "history", "overflow")}
    kinds |= dict.fromkeys(("reset", "early_end", "error_in_200", "malformed"), "transient")
    fake.script(Call("write", content="x" * 500))
    async with sender(fake.url, model) as send:
        for fault, kind in kinds.items():
            fake.fail(fault, retry_after=7)
            error = await failure(send())
            assert error.kind == kind, fault
            assert fault != 429 or error.retry_after_s == 7
        assert len(fake.requests) == len(kinds)
        assert (await send()).message.calls[0].name == "write"


@pytest.mark.parametrize("model", DIALECTS)
async def test_stops(fake, model):
    stops = ["length", "refusal", *(["window", "discard", "pause"] if model == "claude" else [])]
    async with sender(fake.url, model) as send:
        for stop in stops:
            fake.script(Say("Cut", Call("write", '{"content": "ha'), stop=stop))
            reply = await send()
            call = reply.message.calls[0]
            assert (reply.stop, call.arguments, call.broken) == (stop, "{}", '{"content": "ha')


@pytest.mark.parametrize("model", DIALECTS)
async def test_the_first_token_and_a_stall_have_separate_waits(fake, model):
    async with sender(fake.url, model, idle_s=0.1) as send:
        fake.fail("silent", seconds=0.25)
        assert (await send()).message.text == "done"
        fake.fail("stall")
        assert "timeouts.idle_s" in str(await failure(send()))
    async with sender(fake.url, model, first_token_s=0.1) as send:
        fake.fail("silent")
        assert "timeouts.first_token_s" in str(await failure(send()))


@pytest.mark.parametrize("model", DIALECTS)
async def test_cancelling_in_mid_stream_leaves_the_transport_usable(fake, model):
    fake.fail("stall")
    async with sender(fake.url, model) as send:
        task = asyncio.create_task(send())
        while not send.deltas:
            await asyncio.sleep(0.005)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert (await send()).message.text == "done"


@pytest.mark.parametrize("model", DIALECTS)
async def test_missing_usage_and_a_gateways_fallback(fake, model):
    async with sender(fake.url, model) as send:
        fake.fail("no_usage")
        assert (await send()).usage is None
        fake.fail("other_model", model="standby", litellm=True)
        reply = await send()
    assert (reply.served, reply.gateway_fallback) == ("standby", True)


@pytest.mark.parametrize("model", ["claude", "chat"])
async def test_a_dead_server_and_bad_keys(model):
    with FakeProvider(require_key=True) as fake:
        for key in ("wrong-key-123456", "curly’quote-123"):
            async with sender(fake.url, model, key=key) as send:
                error = await failure(send())
            assert error.kind == "auth"
            assert key not in str(error)
    async with sender(fake.url, model) as send:
        error = await failure(send())
    assert error.kind == "unreachable"
    assert fake.url.removeprefix("http://") in str(error)
    assert KEY not in str(error)


def test_importing_the_layer_loads_no_sdk():
    code = "import sys, harness.requests.connections; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "agent.providers.transport" in loaded
    assert not {"anthropic", "openai", "genai_prices", "httpx2", "keyring"} & set(loaded)


async def test_a_listeners_own_failure_is_not_taken_for_the_providers(fake):
    class ClosedPipe(list):
        def append(self, delta):
            raise BrokenPipeError

    async with sender(fake.url, "claude") as send:
        send.deltas = ClosedPipe()
        with pytest.raises(BrokenPipeError):
            await send()
