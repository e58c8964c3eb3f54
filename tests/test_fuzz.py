"""Damaged input for the parsers of streams, other agents' logs and MCP servers. PLIMSOLL_FAULTS=full runs far more."""

import base64
import copy
import json
import os
import random

import pytest

from agent.provider import ProviderError
from agent.providers.sse import EventReader
from harness.errors import UserError
from harness.importing.finding import foreign_sessions
from harness.project import Checkout
from tests.agent.providers.test_decoders import assert_sound_or_refused, sample
from tests.fake import Call, clouds, wire
from tests.harness.extensions.helpers import MOCK, configure, mcp, png
from tests.harness.importing import test_import
from tests.harness.importing.test_import import take_over  # noqa: F401
from tests.harness.requests.test_clouds import cloud  # noqa: F401
from tests.junk import spoil
from tests.support import MODELS

ROUNDS = 200 if os.environ.get("PLIMSOLL_FAULTS") == "full" else 6
pytestmark = pytest.mark.timeout(1_800)

SCHEMA = {"type": "object", "properties": {"a": {"type": "integer", "x-mcp-header": "A"}}, "required": ["a"]}
BLOCKS = [
    {"type": "text", "text": "words", "annotations": {"priority": 1}},
    {"type": "image", "mimeType": "image/png", "data": png()},
    {"type": "resource_link", "uri": "notes://b", "name": "b", "description": "More"},
    {"type": "resource", "resource": {"uri": "notes://c", "blob": base64.b64encode(b"\0").decode()}},
]
SERVER = {
    "tools/list": {"tools": [{"name": "run", "description": "Runs", "inputSchema": SCHEMA, "outputSchema": SCHEMA}]},
    "tools/call": {"content": BLOCKS, "structuredContent": {"a": 1}, "isError": False},
    "resources/list": {"resources": [{"uri": "notes://a", "name": "a", "description": "Notes", "size": 1}]},
    "resources/templates/list": {"resourceTemplates": [{"uriTemplate": "notes://{x}", "name": "x"}]},
    "resources/read": {"contents": [{"uri": "notes://a", "text": "one"}, BLOCKS[3]["resource"]]},
    "prompts/list": {
        "prompts": [{"name": "go", "description": "Goes", "arguments": [{"name": "x", "required": True}]}]
    },
    "prompts/get": {"messages": [{"role": "assistant", "content": block} for block in BLOCKS]},
}


@pytest.fixture(autouse=True)
def no_bugs(home):
    yield
    assert [file.read_text() for file in home.glob("**/tracebacks.txt")] == []


def damaged(data, dice):
    """With a few runs of bytes changed, lost or repeated."""
    for _ in range(dice.randint(1, 3)):
        at, size = dice.randrange(len(data)), dice.choice([1, 1, 4, 60])
        data = data[:at] + dice.choice([b"", dice.randbytes(size), b"\n", data[at : at + size] * 2]) + data[at + size :]
    return data


def events_of(data, dice):
    reader, cuts = EventReader(), sorted(dice.sample(range(1, len(data)), 40))
    chunks = [data[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    return [event for chunk in [*chunks, b""] for event in reader.feed(chunk)]


@pytest.mark.parametrize("dialect", MODELS)
def test_a_stream_may_be_cut_anywhere_and_damaged_anywhere(dialect):
    dice, events = random.Random(dialect), sample(dialect)
    data = b"".join(map(wire.frame, events))
    for _ in range(ROUNDS * 20):
        assert events_of(data.replace(b"\n", dice.choice([b"\n", b"\r\n"])), dice) == events
        try:
            assert_sound_or_refused(dialect, events_of(damaged(data, dice), dice))
        except ProviderError as error:
            assert error.kind == "transient"


async def test_a_damaged_bedrock_stream_is_asked_for_again(start, fake, cloud, monkeypatch):  # noqa: F811
    cloud("bedrock key")
    dice, frame, spoiling = random.Random(1), clouds._aws_frame, []

    def spoilt_frame(headers, payload):
        if not (spoiling and spoiling.pop()):
            return frame(headers, payload)
        inner = base64.b64encode(damaged(base64.b64decode(payload["bytes"]), dice)).decode()
        other = dice.choice([{"bytes": inner}, spoil(dict(payload), dice, 1)])
        return dice.choice([damaged(frame(headers, payload), dice), frame(headers, other)])

    monkeypatch.setattr(clouds, "_aws_frame", spoilt_frame)
    session = await start(model="bedrock")
    for _ in range(ROUNDS * 3):
        spoiling[:] = [True, *[False] * dice.randrange(4)]
        ended = await session.run("Hello")
        assert ended.outcome == "done", ended.message


@pytest.mark.parametrize("name", ["claude", "codex", "pi"])
async def test_a_spoilt_log_imports_and_goes_on_or_is_refused(take_over, fake, repo, monkeypatch, name):  # noqa: F811
    dice = random.Random(name)
    monkeypatch.setenv("PI_CODING_AGENT_SESSION_DIR", str(repo))
    for _ in range(ROUNDS):
        log = test_import.save(repo / "log.jsonl", spoil(test_import.sample(name), dice, dice.choice([3, 20, 60])))
        log.write_bytes(damaged(log.read_bytes(), dice))
        foreign_sessions(Checkout.at(repo))
        try:
            session, question = await take_over(log, model=dice.choice(list(MODELS.values())))
        except UserError as error:
            assert "log.jsonl" in str(error)
            continue
        assert not any(odd in question.body for odd in ("\x1b", "$nan", "$inf", "-$")), question.body
        ended = await session.run("go on")
        assert ended.outcome == "done" and not fake.refused, ended.message
        await session.close()


async def test_whatever_a_server_answers_the_turn_goes_on(start, fake, home):
    dice, script = random.Random(1), home / "script.json"
    configure(odd=MOCK | {"env": {"SCRIPT": str(script)}})
    for _ in range(ROUNDS // 6):
        session = await start(permissions={"allow": ["mcp"]}, timeouts={"command_s": 5})
        for _ in range(12):
            script.write_text(json.dumps({name: spoil(copy.deepcopy(each), dice, 1) for name, each in SERVER.items()}))
            finds = [Call("mcp", find=words) for words in ("odd", "odd.run", "notes")]
            fake.script([*finds, mcp("odd.run", a=1), Call("read", path="odd:notes://a")], "done")
            assert (await session.run("See @odd:notes://a")).outcome == "done" and not fake.refused
            assert (await session.run("/odd:go now")).outcome in ("done", "blocked")
            await session.run("/mcp resources")
        assert "gave no answer" not in fake.steps[-1].text
        await session.close()
