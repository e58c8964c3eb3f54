import copy
import json
from pathlib import Path

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from agent.messages import Message, Text, ToolCall, user_text
from agent.model import Usage
from agent.provider import ProviderError
from agent.providers.decoding import DONE
from agent.providers.errors import classify
from agent.providers.sse import EventReader
from agent.providers.transport import PROTOCOLS
from agent.serialize import to_json
from tests.agent.providers.support import request, results
from tests.fake import Call, Say, wire
from tests.fake.cache import Usage as Counts
from tests.junk import JUNK, slots

WIRE = Path(__file__).parents[4] / "shared" / "wire"
recorded = pytest.mark.skipif(not WIRE.is_dir(), reason="the recordings are not here")


def decode(dialect, events, messages=None, **fields):
    decoder = PROTOCOLS[dialect][2](request(dialect, messages, **fields))
    for event in events:
        to_json(decoder.feed(event))
    return decoder.reply()


def events_of(data, size):
    reader = EventReader()
    chunks = [*(data[at : at + size] for at in range(0, len(data), size)), b""]
    return [event for chunk in chunks for event in reader.feed(chunk)]


def dialect_of(path):
    return path.name.partition("-")[0].replace("anthropic", "messages")


def play(name, **fields):
    return decode(dialect_of(WIRE / name), events_of((WIRE / name).read_bytes(), 4096), **fields)


@recorded
@pytest.mark.parametrize("path", sorted(WIRE.rglob("*.sse")), ids=lambda path: path.name)
def test_every_recorded_stream(path):
    data, dialect = path.read_bytes(), dialect_of(path)
    events = events_of(data, 7)
    assert events == events_of(data.replace(b"\n", b"\r\n"), 1000)
    if "error" in path.name:
        with pytest.raises(ProviderError, match=r"Token limit reached|Tool call validation failed"):
            decode(dialect, events)
        return
    cut = "cut" in path.name
    reply = decode(dialect, events, max_output=14 if cut else 2000)
    assert reply.served
    assert reply.usage.prompt > 0 < reply.usage.output
    assert reply.stop == ("length" if cut else "end")
    wanted = 2 if "parallel" in path.name or "cached-tools" in path.name else "tool" in path.name or "1" in path.name
    assert [call.broken is not None for call in reply.message.calls] == ([True] if cut else [False] * wanted)
    assert reply.message.calls or reply.message.text
    assert json.loads(
        msgspec.json.encode(
            PROTOCOLS[dialect][1](request(dialect, [user_text("Hi"), reply.message, *results(reply.message)]))
        )
    )
    with pytest.raises(ProviderError, match="ended early"):
        decode(dialect, events[: len(events) // 2])


@recorded
def test_recorded_usage_and_replay():
    assert play("chat-xai-reasoning-cached-tools.sse").usage == Usage(274, 192, None, output=334)
    assert play("chat-ollama-qwen3-tool.sse").usage == Usage(139, None, None, output=192)
    assert play("llama.cpp/responses-calc-step3.sse").usage == Usage(17, 485, None, output=10)
    reasoning, text, call = play("responses-phase-tool.sse").message.blocks
    assert set(reasoning.replay) == {"type", "summary", "encrypted_content", "id"}
    assert (text.replay, call.replay) == ({"phase": "commentary"}, None)
    assert play("anthropic-redacted-thinking.sse").message.blocks[0].replay["type"] == "redacted_thinking"
    decoder = PROTOCOLS["messages"][2](request("claude"))
    decoder.feed_whole(json.loads((WIRE / "anthropic-cache-read-write.json").read_bytes()))
    assert decoder.reply().usage == Usage(3, 1111, 418, output=33)


@recorded
@pytest.mark.parametrize(
    ("name", "status", "kind", "limit"),
    [
        ("anthropic-auth.401.json", 401, "auth", None),
        ("anthropic-bad-effort.400.json", 400, "invalid", None),
        ("anthropic-overflow.400.json", 400, "overflow", 200_000),
        ("chat-deepseek-overflow.400.json", 400, "overflow", 1_048_565),
        ("chat-ollama-overflow.400.json", 400, "overflow", None),
        ("chat-openrouter-overflow.400.json", 400, "overflow", 200_000),
        ("chat-openrouter-ratelimit.429.json", 429, "transient", None),
        ("responses-orphan-reasoning.400.json", 400, "history", None),
        ("responses-overflow.400.json", 400, "overflow", None),
        ("responses-overflow.400.json", 200, "overflow", None),
        ("llama.cpp/chat-bad-args-in-history.json", 500, "history", None),
        ("llama.cpp/chat-overflow.json", 400, "overflow", 8192),
    ],
)
def test_recorded_errors(name, status, kind, limit):
    error = classify(status, json.loads((WIRE / name).read_bytes()))
    assert (error.kind, error.limit) == (kind, limit)


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (400, {"error": {"message": "Your credit balance is too low"}}, "quota"),
        (429, {"error": {"message": "Slow down", "code": "insufficient_quota"}}, "quota"),
        (429, {"error": {"message": "Too many tokens: reduce the length of the messages"}}, "transient"),
        (413, "<html>\n<h1>Too large</h1>", "overflow"),
        (502, "\x1b[2J<html>\nBad gateway", "transient"),
        (404, {"detail": "Not Found"}, "invalid"),
        (404, {"error": 'model "qwen" not found, try pulling it first'}, "model"),
        (400, [{"error": {"message": "messages.3.content.0.image.source: too big"}}], "image"),
        (401, {"error": {"message": "Incorrect API key provided: sk-proj-****abcd"}}, "auth"),
        (400, [{"error": {"message": "API key not valid. Please pass a valid API key."}}], "auth"),
        (400, {"message": "The provided model identifier is invalid."}, "model"),
        (424, {"message": "The system encountered an unexpected error during processing."}, "transient"),
        (200, None, "transient"),
        (200, {"error": {"type": "throttlingException", "message": "Too many tokens, please wait."}}, "transient"),
        (200, {"error": {"type": "validationException", "message": "Malformed input"}}, "invalid"),
    ],
)
def test_other_errors_give_one_harmless_line(status, body, kind):
    error = classify(status, body)
    assert error.kind == kind
    assert str(error).isprintable()
    assert "sk-" not in str(error)


@pytest.mark.parametrize(
    ("headers", "wait"),
    [
        ({"retry-after": "2.5"}, 2.5),
        ({"retry-after-ms": "300", "retry-after": "1"}, 0.3),
        ({"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0),
        ({"retry-after": "soon"}, None),
    ],
)
def test_retry_after(headers, wait):
    assert classify(429, "", headers).retry_after_s == wait


@pytest.mark.parametrize(
    ("error", "wait"),
    [
        ({"type": "usage_limit_reached", "resets_in_seconds": 9_000}, 9_000),
        ({"type": "usage_limit_reached", "resets_at": 1_800_000_600}, 600),
        ({"message": "You will regain access on 2027-01-16 at 00:00 UTC."}, 57_600),
        ({"message": "5-hour usage limit reached, resets at 2027-01-15T17:00:00+08:00 (2056)"}, 3_600),
        ({"message": "Limit of tokens per day. Please try again in 1h7m12.5s. Need more?"}, 4_032.5),
        ({"message": "Please try again in 20ms."}, None),
        ({"message": "Your limit will reset at 2027-01-15 17:00:00"}, None),
        ({"resets_at": 1_800_000_600_000, "resets_in_seconds": "nan"}, None),
    ],
)
def test_a_reset_is_read_from_the_body(monkeypatch, error, wait):
    monkeypatch.setattr("time.time", lambda: 1_800_000_000)
    assert classify(429, {"error": error}).retry_after_s == wait


def chunk(finish=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish}]}


def fragment(index, call_id, name, arguments):
    return chunk(tool_calls=[{"index": index, "id": call_id, "function": {"name": name, "arguments": arguments}}])


A, B = '{"path":"a"}', '{"path":"b"}'


@pytest.mark.parametrize(
    "fragments",
    [
        pytest.param([(None, "x", "read", A), (None, "y", "read", B)], id="no index"),
        pytest.param([(0, "x", "read", A), (0, "y", "read", ""), (0, None, None, B)], id="always index 0"),
        pytest.param([(0, "x", "read", A), (1, "x", "read", B)], id="one id twice"),
        pytest.param([(0, None, "read", {"path": "a"}), (0, None, "read", {"path": "b"})], id="objects, no id"),
        pytest.param([(0, "p", "read", A[:4]), (0, "q", "read", A[4:]), (1, "f.r:1", "read", B)], id="id each time"),
        pytest.param([(0, "x", "read", ""), (1, "y", "read", B), (0, None, None, A)], id="interleaved"),
        pytest.param([(0, "call_0", "read", A), (1, "call_1", "read", B)], id="an id of an earlier reply"),
    ],
)
@pytest.mark.parametrize("ending", [chunk("stop"), DONE])
def test_odd_call_streams_give_the_same_calls(fragments, ending):
    earlier = Message("assistant", (ToolCall("call_0", "read", "{}"),))
    calls = decode("chat", [*(fragment(*each) for each in fragments), ending], [earlier]).message.calls
    assert [(call.name, call.arguments) for call in calls] == [("read", A), ("read", B)]
    assert len({"call_0", *(call.id for call in calls)}) == 3
    assert all(call.id.replace("_", "").isalnum() for call in calls)


@pytest.mark.parametrize(("arguments", "finish"), [("[1]", "stop"), ('{"a": NaN}', "stop"), ("", "length")])
def test_arguments_that_are_no_object_are_broken(arguments, finish):
    (call,) = decode("chat", [fragment(0, "x", "bash", arguments), chunk(finish)]).message.calls
    assert call.broken
    assert call.arguments == "{}"


def test_surrogates_are_mended_or_replaced():
    halves = [json.dumps(chunk(content=half)).encode() for half in ("\ud83d", "\udc4b", " \ud83d")]
    events = events_of(b"".join(map(wire.frame, [*halves, b"[DONE]"])), 5)
    assert decode("chat", events).message.blocks == (Text("👋 \ufffd"),)


def test_blank_text_is_no_block():
    assert decode("chat", [chunk(content="\n\n"), chunk("stop")]).message.blocks == ()


def sample(dialect):
    say = Say("Some text", [Call("read", path="a"), Call("read", path="b")], "A thought")
    answer = wire.Answer(say, 1, "m", Counts(5, 6, 7, 0, 8), "sig", "tools_changed", "anthropic", "openrouter")
    return events_of(b"".join(map(wire.frame, wire.WRITERS[dialect](answer)[1])), 4096)


def assert_sound_or_refused(dialect, events):
    try:
        reply = decode(dialect, events)
    except ProviderError as error:
        assert error.kind == "transient"
        return
    assert msgspec.json.decode(to_json(reply), type=type(reply)) == reply
    assert all(isinstance(json.loads(call.arguments), dict) for call in reply.message.calls)
    assert len({call.id for call in reply.message.calls}) == len(reply.message.calls)
    assert json.loads(
        msgspec.json.encode(PROTOCOLS[dialect][1](request(dialect, [user_text("Hi"), reply.message], system=())))
    )


@pytest.mark.parametrize("dialect", PROTOCOLS)
def test_any_one_value_may_be_wrong(dialect):
    events = [event if event is DONE else copy.deepcopy(event) for event in sample(dialect)]
    for holder, key in list(slots(events)):
        if holder is not DONE:
            right = holder[key]
            for holder[key] in JUNK:
                assert_sound_or_refused(dialect, events)
            holder[key] = right


@pytest.mark.parametrize("dialect", PROTOCOLS)
@settings(deadline=None, database=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_events_may_come_in_any_order(dialect, data):
    events = sample(dialect)
    assert_sound_or_refused(dialect, [*data.draw(st.lists(st.sampled_from(events), max_size=25)), events[-1]])
