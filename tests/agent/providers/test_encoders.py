import json

import msgspec
import pytest

from agent.messages import Message, Text, Thinking, ToolCall, user_text
from agent.provider import CachePlan
from agent.providers.catalogue import vendor_model
from agent.providers.transport import PROTOCOLS
from tests.agent.providers.support import LISTING, MODELS, request, results, sender
from tests.fake import FakeProvider

CALLS = Message("assistant", (Text("Look"), ToolCall("a", "read", '{"z": 1,  "a": 2}'), ToolCall("b", "read", "{}")))
HISTORY = [user_text("One"), CALLS, *results(CALLS), user_text("Note"), Message("assistant", (Text("Done"),))]


def encoded(model, messages=None, **fields):
    sent = request(model, messages, **fields)
    return msgspec.json.encode(PROTOCOLS[sent.model.dialect][1](sent))


@pytest.mark.parametrize("model", MODELS)
def test_the_bytes_of_a_request_extend_the_one_before(model):
    earlier = encoded(model, HISTORY[:5], cache=CachePlan(previous_response="r1"), max_output=900)
    later = encoded(model, [*HISTORY, user_text("Two")], cache=CachePlan(previous_response="r2"))
    assert later.startswith(earlier[: earlier.index(b"Note") + 5])


def test_arguments_are_spliced_as_the_model_wrote_them():
    assert b'"input":{"z": 1,  "a": 2}' in encoded("claude", HISTORY[:4])


@pytest.mark.parametrize("model", MODELS)
async def test_an_untidy_history_is_accepted_wherever_it_is_marked(model):
    cut_off = Message("assistant", (Thinking("Hm", {"type": "thinking", "signature": "s"}), Text(" ")))
    first, second = results(CALLS, "", is_error=True)
    history = [user_text("One"), cut_off, user_text(""), CALLS, first, user_text("Note"), second, cut_off]
    with FakeProvider() as fake:
        async with sender(fake.url, model) as send:
            for mark in range(len(history)):
                await send(history, cache=CachePlan((0, mark)), system=("One", " ", "Two"))
    assert [block.kind for block in fake.requests[0].blocks[-3:]] == ["result", "result", "text"]
    assert all(seen.blocks == fake.requests[0].blocks for seen in fake.requests)


@pytest.mark.parametrize(("model", "marked"), [("claude", 4), ("gateway", 4), ("gpt", 3), ("chat", 0), ("messages", 0)])
async def test_markers_stand_at_the_ends_of_sections_and_at_the_marks(model, marked):
    with FakeProvider() as fake:
        async with sender(fake.url, model) as send:
            await send(HISTORY[:5], system=("Built in", "Project"), cache=CachePlan((0, 4)))
    (seen,) = fake.requests
    assert [seen.blocks[at].text for at in seen.marks] == ["Built in", "Project", "One", "Note"][:marked]


def test_vendor_fields_go_only_to_the_vendors_models():
    plan = CachePlan((0,), key="k", previous_response="r")
    claude, gpt = (json.loads(encoded(model, effort="high", cache=plan)) for model in ("claude", "gpt"))
    assert claude["thinking"] == {"type": "adaptive", "display": "summarized"}
    assert claude["output_config"] == {"effort": "high"}
    assert [tool.get("eager_input_streaming") for tool in claude["tools"]] == [None, True]
    assert (gpt["reasoning"], gpt["prompt_cache_key"], gpt["store"]) == (
        {"summary": "auto", "effort": "high"},
        "k",
        False,
    )
    for model in ("messages", "responses", "chat"):
        assert not [word for word in (b"cache", b"diagnostics", b"eager") if word in encoded(model, cache=plan)]


def test_an_older_claude_thinks_on_a_budget_only_when_asked():
    haiku = vendor_model("anthropic", "claude-haiku-4-5", "messages", LISTING)
    assert "thinking" not in json.loads(encoded(haiku))
    body = json.loads(encoded(haiku, effort="high"))
    assert body["thinking"]["budget_tokens"] < body["max_tokens"]
    assert "output_config" not in body
