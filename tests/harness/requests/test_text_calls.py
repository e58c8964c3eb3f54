import json

import pytest
from msgspec.structs import replace

from agent.messages import Message, Text
from agent.providers.text_calls import with_written_calls
from agent.tool import ToolSpec
from tests.fake import Say
from tests.support import MODELS, plimsoll

LOCAL = MODELS["chat"]
TOOLS = [ToolSpec("read", "", {"properties": {"path": {"type": "string"}, "limit": {"type": "integer"}}})]
ARGUMENTS = '{"path": "12", "limit": 5}'
JSON = f'{{"name": "read", "arguments": {ARGUMENTS}}}'
HERMES = f"<tool_call>\n{JSON}\n</tool_call>"
QWEN = "<function=read>\n<parameter=path>\n12\n</parameter>\n<parameter=limit>\n5\n</parameter>\n</function>"
INVOKE = '<invoke name="read"><parameter name="path">12</parameter><parameter name="limit">5</parameter></invoke>'
GLM = "read\n<arg_key>path</arg_key><arg_value>12</arg_value><arg_key>limit</arg_key><arg_value>5</arg_value>"


def written(name, **arguments):
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


def read(text):
    return with_written_calls(Message("assistant", (Text(text),)), TOOLS)


@pytest.mark.parametrize("lead", ["", "I will look.\n", "I will look.", "```\ncode\n```\n", "<think>\n</think>\n"])
@pytest.mark.parametrize(
    "form",
    [
        HERMES,
        HERMES.replace("\n", "\r\n"),
        f"<tool_call>\n{QWEN}\n</tool_call>",
        f"<minimax:tool_call>{INVOKE}</minimax:tool_call>",
        f"<tool_call>{GLM}</tool_call>",
        f"<function=read>{ARGUMENTS}</function>",
        f"[TOOL_CALLS]read[ARGS]{ARGUMENTS}",
        f"[TOOL_CALLS][{JSON}]",
        f"<|python_tag|>{JSON.replace('arguments', 'parameters')}",
    ],
)
def test_the_common_forms(lead, form):
    reply = read(f"{lead}{form}\n{form}\n")
    assert [(call.name, call.arguments) for call in reply.calls] == [("read", ARGUMENTS)] * 2
    assert reply.text == lead.strip()


def test_json_alone_is_a_call_and_an_argument_may_hold_anything():
    assert read(JSON).calls
    [call] = read(written("read", path=f"```\n{HERMES}")).calls
    assert json.loads(call.arguments) == {"path": f"```\n{HERMES}"}


@pytest.mark.parametrize(
    "text",
    [
        f"```\n{HERMES}\n```",
        f"Like this:\n```xml\n{HERMES}",
        f"Like this:\n~~~\n{HERMES}",
        f"Like this:\n````\n```\n{HERMES}",
        f"You would write <tool_call>{JSON}</tool_call>",
        f"`<tool_call>{JSON}</tool_call>`",
        f"> <tool_call>{JSON}</tool_call>",
        f"> It says. <tool_call>{JSON}</tool_call>",
        f"Like this:\n\n    <tool_call>{JSON}</tool_call>",
        f"{HERMES}\nThat is the form.",
        f"<think>\nI could do\n{HERMES}",
        f"The file holds:\n{JSON}",
        '{"name": "harbour", "arguments": {}}',
        f"<tool_call>{JSON[:-1]}</tool_call>\n{HERMES}",
        '<tool_call>{"name": "read", "arguments": {"limit": NaN}}</tool_call>',
        "<tool_call>" + "[" * 100_000,
    ],
    ids=range(16),
)
def test_what_is_quoted_or_broken_is_no_call(text):
    assert not read(text).calls and read(text).text == text


def test_a_local_model_works_through_written_calls_for_free(fake, repo):
    write, escape = written("write", path="a.txt", content="a"), written("write", path="../out.txt", content="a")
    fake.script(f"I will write it.\n{write}", escape, f"Done. The form is:\n```\n{escape}\n```")
    run = plimsoll("-p", "go", "--model", LOCAL, cwd=repo)
    assert run.returncode == 0 and (repo / "a.txt").read_text() == "a" and len(fake.steps) == 3
    assert not (repo.parent / "out.txt").exists()
    said = [message["content"] for message in fake.steps[2].body["messages"]]
    assert said[-4] == f"I will write it.\n\n{write}" and said[-1].startswith("<tool_response>\nError: ")
    assert fake.steps[2].extends(fake.steps[1])
    report = plimsoll("report", cwd=repo).stdout
    assert report.startswith("free for 3 requests") and "$?" not in report + run.stderr


async def test_a_hosted_model_s_text_and_a_cut_reply_never_run(start, fake, repo):
    write = written("write", path="a.txt", content="a")
    hosted = await start(model=LOCAL)
    connection = await hosted.connections.open(LOCAL)
    hosted.connections.add(connection._replace(model=replace(connection.model, local=False)))
    fake.script(write, "Done.", write, Say(write, stop="length"))
    for session in (hosted, await start(), await start(model=LOCAL)):
        assert (await session.run("go")).outcome == "done"
    assert not (repo / "a.txt").exists()


@pytest.mark.parametrize(("flavour", "dollars"), [("vllm", 0), ("llama.cpp", 0), ("ollama", 0), ("litellm", None)])
@pytest.mark.parametrize("models", [{}, {LOCAL: {"window": 30_000}}])
async def test_a_local_server_is_free_but_a_gateway_is_not(start, fake, flavour, dollars, models):
    fake.flavour = flavour
    session = await start(model=LOCAL, models=models)
    await session.run("go")
    assert session.history.charges[0].dollars == dollars


async def test_gpt_is_asked_for_low_verbosity_unless_it_refuses(start, fake):
    await (await start(model=MODELS["responses"])).run("go")
    assert fake.steps[-1].body["text"] == {"verbosity": "low"}
    fake.refuses = {'"verbosity"': "Unsupported parameter: 'text.verbosity'"}
    assert (await (await start(model=MODELS["responses"])).run("go")).outcome == "done"
    assert "text" not in fake.steps[-1].body
