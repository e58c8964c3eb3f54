"""Ways in which real accounts and servers depart from the plain contract."""

import pytest

from agent.messages import Message, Text, ToolCall, ToolResult
from agent.providers.errors import classify
from agent.providers.text_calls import wrote_call_as_text
from harness.log.entries import Item
from harness.window.gate import make_item
from tests.agent.providers import support
from tests.fake import Call, Say
from tests.support import MODELS, plimsoll

GPT, LOCAL = MODELS["responses"], MODELS["chat"]
READ = Call("read", path="missing.py")


async def test_a_session_stuck_on_an_error_with_an_image_goes_on(start, fake):
    session = await start()
    await session.run("go")
    session.append(make_item("user", "Take two screenshots."))
    session.append(Item("reply", Message("assistant", (ToolCall("a", "mcp", "{}"), ToolCall("b", "mcp", "{}"))), 9))
    for call_id in "ab":
        session.append(
            Item("output", Message("user", (ToolResult(call_id, "Failed.", True, (support.picture(),)),)), 9)
        )
    await session.close()
    session = await start(resume="")
    assert (await session.run("again")).outcome == "done" and not fake.refused
    assert fake.steps[-1].results == [("Failed.", True)] * 2
    assert [block.kind for block in fake.steps[-1].blocks].count("image") == 2


async def test_responses_items_go_back_whole_until_a_rewrite(start, fake):
    session = await start(model=GPT)
    fake.script(READ, Say("Looking.", READ, thinking="Hm."), Say("ok", thinking="So."))
    await session.run("go")
    await session.run("more")

    def replayed():
        items = fake.steps[-1].body["input"]
        return [
            ("id" in item, item.get("status")) for item in items if item.get("type") in ("function_call", "message")
        ]

    assert replayed() == [(True, "completed")] * 4 and "withheld" not in session.frontend.shown
    session.rewriter.rewrite("repair", session.history.branch.items)
    await session.run("on")
    assert [has_id for has_id, _ in replayed()] == [True, False, False, False, True] and not fake.refused


async def test_withheld_reasoning_is_reported_once(start, fake):
    fake.refuses = {'"status":"completed"': "Unknown parameter: 'input[2].status'."}
    session = await start(model=GPT)
    fake.script(READ, Say(calls=READ, thinking="Hm."), Say(calls=READ, thinking="So."), "ok")
    await session.run("go")
    assert session.frontend.shown.count("of earlier reasoning from the model (prefix mismatch)") == 1


@pytest.mark.parametrize(("model", "sent"), [("gpt-6-luna", "medium"), ("gpt-6.2-sol", None), ("local-model", None)])
async def test_a_model_that_might_not_think_is_given_an_effort(start, fake, model, sent):
    await (await start(model=f"openai/{model}")).run("go")
    assert fake.steps[0].effort == sent


@pytest.mark.parametrize(
    ("code", "outcome"),
    [
        *((code, "refused") for code in ("cyber_policy", "bio_policy", "misalignment_policy_violation")),
        ("data_residency_mismatch", "failed"),
        ("subscription_sharing_usage_limit_exceeded", "failed"),
    ],
)
async def test_what_no_retry_cures_is_sent_once(start, fake, code, outcome):
    fake.fail("error_in_200", times=None, error={"code": code, "message": "No."})
    ended = await (await start(model=GPT)).run("go")
    assert (ended.outcome, len(fake.requests)) == (outcome, 1)


@pytest.mark.parametrize("code", ["image_parse_error", "image_content_policy_violation", "failed_to_download_image"])
async def test_an_image_code_takes_the_image_out(start, fake, code):
    session = await start(model=GPT)
    await session.run("go")
    session.append(Item("attachment", Message("user", (Text("A picture."), support.picture())), 9))
    fake.fail("error_in_200", error={"code": code, "message": "No."})
    assert (await session.run("look")).outcome == "done"
    assert [any(block.kind == "image" for block in seen.blocks) for seen in fake.requests] == [False, True, False]


async def test_mistrals_parts_and_its_order_of_roles(start, fake):
    fake.flavour = "mistral"
    session = await start(model=LOCAL, max_steps=1)
    fake.script(Say("Looking at it. " * 9, READ, thinking="Hm."), "Fixed.")
    await session.run("go")
    assert (await session.run("go on")).outcome == "done" and len(fake.refused) == 1
    await session.run("thanks")
    first = next(item.message for item in session.history.branch.items if item.source == "reply")
    assert [block.text for block in first.blocks[:2]] == ["Hm.", "Looking at it. " * 9]
    assert fake.steps[-1].extends(fake.steps[-2]) and len(fake.refused) == 1


@pytest.mark.parametrize(
    ("message", "limit"),
    [
        ("The input (9000 tokens) is longer than the model's context length (8192 tokens).", 8192),
        ("prompt token count of 9000 exceeds the limit of 8192", 8192),
        ("invalid params, context window exceeds limit", None),
        ("Range of input length should be [1, 8192]", 8192),
        ("Prompt exceeds max length", None),
        ("Input length 9000 exceeds the maximum allowed input length of 8,192 tokens.", 8192),
        ("Prompt contains 9000 tokens, too large for model with 8192 maximum context length", 8192),
        ("input length and `max_tokens` exceed context limit: 190000 + 32000 > 200000", 200_000),
    ],
)
def test_other_wordings_of_an_overflow(message, limit):
    error = classify(400, {"error": {"message": message}})
    assert (error.kind, error.limit) == ("overflow", limit)


@pytest.mark.parametrize("dialect", MODELS)
async def test_a_reply_with_odd_usage_is_kept_and_estimated(start, fake, dialect):
    session = await start(model=MODELS[dialect])
    fake.fail("odd_usage")
    assert (await session.run("go")).outcome == "done"
    [charge] = session.history.charges
    assert charge.usage.estimated and charge.usage.prompt and not charge.error


AS_TEXT = "<tool_call>\n<function=write>\n<parameter=path>a.txt</parameter>\n</function>\n</tool_call>"


@pytest.mark.parametrize(
    ("text", "is_call"),
    [
        (f"I will write it.\n{AS_TEXT}", True),
        (f"```xml\n{AS_TEXT}\n```", True),
        ('<tool_call>{"name": "read", "arguments": {}}</tool_call>', True),
        ('```json\n{\n  "name": "read",\n  "arguments": {}\n}\n```', True),
        ('[TOOL_CALLS]read[ARGS]{"path": "a"}', True),
        ('<|python_tag|>{"name": "write", "parameters": {}}', True),
        ('<minimax:tool_call><invoke name="read">', True),
        ('<tool_call>\n{"arguments": {"path": "a"}, "name": "write_file"}\n</tool_call>', True),
        ('{"type": "function", "name": "write", "parameters": {}}', True),
        ('<｜DSML｜function_calls>\n<｜DSML｜invoke name="read">', True),
        ('<|tool_call_start|>[write(path="a")]', True),
        (f"The parser takes this:\n```\n{AS_TEXT}\n```\nIt is fixed now.", False),
        ("The `<tool_call>` tag is now read by the parser.", False),
        ("I changed <tool_call> parsing, and read the tests.", False),
        ("It prints <function read at 0x7f00>, so it was never called.", False),
        ('{"name": "harbour", "arguments": []}', False),
    ],
)
def test_what_counts_as_a_call_written_as_text(text, is_call):
    assert wrote_call_as_text(support.MODELS["chat"], support.TOOLS, Message("assistant", (Text(text),))) == is_call


def test_a_broken_call_written_as_text_is_asked_for_again_once(fake, repo):
    broken = AS_TEXT.replace("</parameter>", "")
    fake.script(broken, Call("write", path="a.txt", content="a"), broken, broken)
    run = plimsoll("-p", "go", "--model", LOCAL, cwd=repo)
    assert run.returncode == 1 and "--tool-call-parser" in run.stderr and "--jinja" not in run.stderr
    assert (repo / "a.txt").exists() and len(fake.steps) == 4


@pytest.mark.parametrize("surroundings", [True, False])
async def test_a_small_model_hears_of_its_surroundings_unless_its_settings_say_not(start, fake, repo, surroundings):
    models = {} if surroundings else {LOCAL: {"surroundings": False}}
    await (await start(model=LOCAL, window=8000, models=models)).run("go")
    assert (str(repo) in fake.steps[0].text, "[Plimsoll]" in fake.steps[0].text) == (surroundings, surroundings)
