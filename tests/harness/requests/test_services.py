"""What each hosted service needs beyond the plain protocol."""

import pytest

from tests.fake import Call, Say


@pytest.fixture
def talk(start, fake):
    """A call and an answer, and then a second message. Returns the session and the last request."""

    async def talk(ref, flavour="vllm"):
        fake.flavour = flavour
        fake.script(Say("", Call("read", path="missing.py"), thinking="Hm."), "Not there.")
        session = await start(model=ref, endpoints={ref.partition("/")[0]: {"base_url": fake.url}})
        for message in ("go", "thanks"):
            assert (await session.run(message)).outcome == "done"
        return session, fake.steps[-1]

    return talk


def replies(seen):
    return [message for message in seen.body["messages"] if message["role"] == "assistant"]


@pytest.mark.parametrize(
    ("ref", "header"),
    [("xai/grok-4.7", "x-grok-conv-id"), ("mistral/any", "x-affinity"), ("fireworks/any", "x-session-affinity")],
)
async def test_requests_are_routed_to_their_cache(talk, fake, ref, header):
    _, last = await talk(ref)
    assert len({seen.headers[header] for seen in fake.steps}) == 1
    assert ("prompt_cache_key" in last.body) == ref.startswith("mistral")


async def test_mistral_gets_its_thinking_back_as_a_part(talk):
    _, last = await talk("mistral/mistral-5-flash", "mistral")
    assert replies(last)[0]["content"] == [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}]


@pytest.mark.parametrize("ref", ["deepseek/deepseek-flash", "moonshot/kimi-k3.1-pro"])
async def test_each_reply_goes_back_with_the_reasoning_field(talk, ref):
    _, last = await talk(ref)
    assert ["reasoning_content" in message for message in replies(last)] == [True, True]


async def test_zai_is_asked_to_keep_its_thinking(talk):
    _, last = await talk("zai/glm-5.4", "zai")
    assert (last.body["thinking"]["clear_thinking"], last.body["tool_stream"]) == (False, True)


async def test_a_call_with_no_signature_gets_geminis_stand_in(talk):
    _, last = await talk("gemini/gemini-4-carbon")
    assert replies(last)[0]["tool_calls"][0]["extra_content"]["google"]["thought_signature"].startswith("skip")


@pytest.mark.parametrize(
    ("ref", "efforts", "images"),
    [
        ("deepseek/deepseek-flash", ("low", "high", "max"), True),
        ("deepseek/deepseek-v4-pro", ("high", "max"), False),
        ("mistral/mistral-large-4", ("low", "medium", "high"), True),
        ("zai/glm-5.3-flash", ("low", "high", "max"), True),
        ("xai/grok-4.7", ("low", "medium", "high", "xhigh"), True),
    ],
)
async def test_efforts_and_images(start, ref, efforts, images):
    model = await (await start()).connections.describe(ref)
    assert (model.efforts, model.images) == (efforts, images)


def half_a_sentence(reason, **more):
    return lambda events: [{"choices": [{"delta": {"content": "The fault is"}, "finish_reason": reason}], **more}]


async def test_a_finish_reason_that_names_a_failure_is_tried_again(talk, fake):
    fake.fail("edited", after=1, edit=half_a_sentence("network_error"))
    session, last = await talk("zai/glm-5.4", "zai")
    assert "network_error" in session.history.charges[1].error and "The fault is" not in last.text


async def test_moonshots_cached_tokens_are_read(talk, fake):
    fake.fail("edited", after=2, edit=half_a_sentence("stop", usage={"prompt_tokens": 2_090, "cached_tokens": 2_048}))
    usage = (await talk("moonshot/kimi-k3.1-pro"))[0].history.charges[-1].usage
    assert (usage.uncached, usage.read) == (42, 2_048)


async def test_groqs_limit_of_tokens_a_minute_is_no_overflow(talk, fake):
    fake.fail(413, after=1, message="Request too large on tokens per minute", code="rate_limit_exceeded")
    await talk("groq/any")
    assert fake.requests[2].raw == fake.requests[1].raw


async def test_reasoning_that_azure_seals_only_at_the_end_goes_back(talk, fake):
    def sealed_late(events):
        unsealed = {"encrypted_content": None}
        return [event | {"item": event["item"] | unsealed} if "item" in event else event for event in events]

    fake.fail("edited", edit=sealed_late)
    _, last = await talk("openai/gpt-6.2-sol")
    [reasoning] = [item for item in last.body["input"] if item.get("type") == "reasoning"]
    assert reasoning["encrypted_content"] and not fake.refused
