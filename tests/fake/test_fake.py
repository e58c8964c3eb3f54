"""The fake must be able to say no, or the tests that rest on it prove nothing."""

import json
import urllib.error
import urllib.request

import pytest

from tests.fake import FakeProvider, Say

MARK = {"cache_control": {"type": "ephemeral"}}
CALL = {"type": "tool_use", "id": "a", "name": "read", "input": {}}
RESULT = {"type": "tool_result", "tool_use_id": "a", "content": "x"}


def text(words="Hi", **fields):
    return {"type": "text", "text": words, **fields}


def turns(*contents):
    return [{"role": ("user", "assistant")[at % 2], "content": content} for at, content in enumerate(contents)]


def post(fake, path="messages", **body):
    body = {"model": "claude-sonnet-5-6", **({"max_tokens": 100} if path != "responses" else {})} | body
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        response = opener.open(f"{fake.url}/v1/{path}", json.dumps(body).encode())
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return json.load(response)


@pytest.fixture
def fake():
    with FakeProvider(window=5000) as fake:
        yield fake


LOCAL = {"path": "chat/completions", "model": "local-model"}
BAD_CALL = {
    "role": "assistant",
    "content": None,
    "tool_calls": [{"id": "a", "function": {"name": "r", "arguments": "{"}}],
}
REASONING = {"type": "reasoning", "summary": [], "encrypted_content": "x"}


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ({"messages": turns("Hi", [CALL], "Go on")}, "ids were found without"),
        ({"messages": turns("Hi", [CALL], [text(), RESULT])}, "ids were found without"),
        ({"messages": turns([RESULT])}, "unexpected `tool_use_id`"),
        ({"messages": turns("Hi", [CALL], [RESULT], [CALL], [RESULT])}, "unique"),
        ({"messages": turns(" ")}, "non-empty"),
        ({"messages": turns([text(**MARK)] * 5)}, "maximum of 4"),
        ({"messages": turns([text(**MARK), text(cache_control={"ttl": "1h"})])}, "must not come after"),
        ({"messages": turns("Hi", "Sure")}, "prefill"),
        ({"messages": turns("word " * 6000)}, "> 5000 maximum"),
        ({"messages": turns("Hi"), "temperature": 0}, "temperature"),
        ({"messages": turns("Hi"), "max_tokens": 0, "stream": True}, "streaming"),
        ({"messages": turns([{"type": "image", "source": {"media_type": "image/png", "data": ""}}])}, "image"),
        (LOCAL | {"messages": [*turns("Hi"), {"role": "system", "content": "Late"}]}, "at the beginning"),
        (LOCAL | {"messages": [*turns("Hi"), BAD_CALL]}, "parse tool call arguments"),
        (LOCAL | {"messages": turns("Hi"), "max_tokens": 5000}, "maximum context length is 5000"),
        ({"path": "responses", "model": "gpt-6.2-sol", "input": [*turns("Hi"), REASONING]}, "required following"),
    ],
)
def test_it_rejects(fake, body, said):
    assert said in post(fake, **body)["error"]["message"]
    assert (len(fake.refused), fake.bill) == (1, 0)


def test_thinking_is_bound_to_what_came_before(fake):
    fake.respond, history = Say("Yes", thinking="Hm"), ["Hi"]
    for _ in range(3):
        history += [post(fake, messages=turns(*history))["content"], "More"]
    assert "content" in post(fake, messages=turns("Hi", "Yes", *history[2:]))
    for changed in (["Edited", *history[1:]], [*history[:3], "Yes", *history[4:]]):
        assert "different conversation" in post(fake, messages=turns(*changed))["error"]["message"]


def test_the_cache_has_a_minimum_a_look_back_and_a_bill(fake):
    assert post(fake, messages=turns([text(**MARK)]))["usage"]["cache_creation_input_tokens"] == 0
    long = "word " * 1000
    written = post(fake, messages=turns([text(long, **MARK)]))["usage"]["cache_creation_input_tokens"]
    assert fake.requests[1].dollars == pytest.approx((written * 2.5 + 10) / 1e6)
    for between, read in ((18, written), (19, 0)):
        blocks = [text(long), *[text(str(between))] * between, text(**MARK)]
        assert post(fake, messages=turns(blocks))["usage"]["cache_read_input_tokens"] == read
