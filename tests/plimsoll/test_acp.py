import asyncio
import contextlib
import json
import os
import signal
import subprocess
import sys

import acp
import pytest
from acp import RequestError, schema

from tests.fake import KEY, Call, Say
from tests.fake.chatgpt import chatgpt
from tests.harness.extensions.helpers import MOCK, mcp, png, put
from tests.support import COMMAND, SONNET, plimsoll, until
from tools.reaper import exists


class Editor:
    """The package's own client, with a record of the wire."""

    def __init__(self, repo):
        self.repo, self.wire, self.asked, self.answers = repo, [], [], []

    async def session_update(self, **_):
        pass

    async def request_permission(self, tool_call, options, **_):
        self.asked.append(tool_call)
        kind = self.answers.pop(0)
        chosen = next((option.option_id for option in options if kind in (option.kind, option.option_id)), None)
        outcome = {"outcome": "selected", "optionId": chosen} if kind else {"outcome": "cancelled"}
        return schema.RequestPermissionResponse.model_validate({"outcome": outcome})

    def updates(self, kind):
        sent = [message["params"] for message in self.wire if message.get("method") == "session/update"]
        for params in sent:
            schema.SessionNotification.model_validate(params)
        return [params["update"] for params in sent if params["update"]["sessionUpdate"] == kind]

    def text(self, kind="agent_message_chunk"):
        return "".join(update["content"]["text"] for update in self.updates(kind))

    def calls(self):
        """Each call as the editor ends up showing it."""
        calls = {start["toolCallId"]: dict(start) for start in self.updates("tool_call")}
        for update in self.updates("tool_call_update"):
            calls[update["toolCallId"]] |= update
        return list(calls.values())

    async def new(self, *servers):
        self.id = (await self.agent.new_session(cwd=str(self.repo), mcp_servers=list(servers))).session_id

    async def say(self, text, *more):
        prompt = [schema.TextContentBlock(type="text", text=text), *more]
        return (await self.agent.prompt(session_id=self.id, prompt=prompt)).stop_reason


@contextlib.asynccontextmanager
async def editor(repo, *flags):
    client = Editor(repo)
    observers = [lambda event: client.wire.append(event.message)]
    async with acp.spawn_agent_process(
        client, *COMMAND, "acp", *flags, env=os.environ, cwd=repo.parent, observers=observers
    ) as (client.agent, client.process):
        client.hello = await client.agent.initialize(protocol_version=acp.PROTOCOL_VERSION)
        yield client


async def test_a_turn_is_streamed_and_a_later_process_replays_it(fake, repo):
    put(repo / "a.py", "one\ntwo\n")
    put(repo / ".claude/commands/fix.md", "Fix $0")
    fake.script(
        Say("Looking.", [Call("read", path="a.py", offset=2)], thinking="Hmm."),
        [Call("todo", items=[{"text": "edit", "status": "active"}]), Call("bash", command="echo '```'; exit 3")],
        [Call("edit", path="a.py", edits=[{"old": "two", "new": "2"}]), Call("write", path="b.py", content="new\n")],
        "All done now.",
    )
    async with editor(repo, "--model", SONNET, "--mode", "unrestricted") as live:
        assert live.hello.agent_capabilities.load_session
        assert live.hello.agent_capabilities.prompt_capabilities.image
        await live.new()
        assert await live.say("/fix it") == "end_turn"
    named = next(at for at, message in enumerate(live.wire) if "sessionId" in message.get("result", ()))
    assert all(message.get("method") != "session/update" for message in live.wire[:named])
    assert {"fix", "compact"} <= {
        row["name"] for row in live.updates("available_commands_update")[0]["availableCommands"]
    }
    assert (live.text(), live.text("agent_thought_chunk")) == ("Looking.All done now.", "Hmm.")
    read, _, bash, edit, write = live.calls()
    assert (read["kind"], read["locations"]) == ("read", [{"path": str(repo / "a.py"), "line": 2}])
    assert bash["kind"] == "execute"
    assert bash["content"][0]["content"]["text"].startswith("````\n")
    assert edit["content"] == [
        {"type": "diff", "path": str(repo / "a.py"), "oldText": "one\ntwo\n", "newText": "one\n2\n"}
    ]
    assert write["content"] == [{"type": "diff", "path": str(repo / "b.py"), "newText": "new\n"}]
    assert live.updates("plan")[-1]["entries"] == [{"content": "edit", "priority": "medium", "status": "in_progress"}]
    usage = live.updates("usage_update")[-1]
    assert usage["cost"]["amount"] == pytest.approx(fake.bill)
    assert usage["size"] == 200_000
    assert usage["used"] == pytest.approx(fake.steps[-1].tokens, rel=0.05)

    async with editor(repo, "--tier", "deep") as later:
        [listed] = (await later.agent.list_sessions(cwd=str(repo))).sessions
        later.id = listed.session_id
        await later.agent.load_session(cwd=str(repo), session_id=live.id, mcp_servers=[])
        assert (later.text("user_message_chunk"), later.text()) == ("Fix it", live.text())
        assert later.calls() == live.calls()
        assert later.updates("plan") == live.updates("plan")
        assert await later.say("more") == "end_turn"
    assert fake.steps[-1].extends(fake.steps[-2])
    assert not fake.refused


async def test_permissions_modes_and_other_questions(fake, repo):
    async with editor(repo, "--model", SONNET) as client:
        await client.new()
        await client.agent.set_session_mode(session_id=client.id, mode_id="ask")
        assert client.updates("current_mode_update")[-1]["currentModeId"] == "ask"
        for answer in ("reject_once", None, "allow_once"):
            fake.script(Call("write", path="a.txt", content="hi\n"))
            client.answers = [answer]
            await client.say("write it")
            assert (repo / "a.txt").exists() == (answer == "allow_once")
        assert [call["status"] for call in client.calls()] == ["failed", "failed", "completed"]
        assert [asked.tool_call_id for asked in client.asked] == [call["toolCallId"] for call in client.calls()]
        assert client.asked[0].content[-1].new_text == "hi\n"
        client.answers = ["reject_once"]
        await client.say("/compact")
        assert client.asked[-1].title == "Checkpoint now?"
        assert all(seen.purpose == "step" for seen in fake.requests)
        await client.say("/mode plan")
        assert client.updates("current_mode_update")[-1]["currentModeId"] == "plan"
        fake.script("Plan:\n1. Look\n2. Write", "Carried out.")
        client.answers = ["allow_once"]
        assert await client.say("plan it") == "end_turn"
        assert client.asked[-1].title == "Run this plan?"
        assert client.text().endswith("Carried out.")
        with pytest.raises(RequestError, match="no mode"):
            await client.agent.set_session_mode(session_id=client.id, mode_id="wild")


async def test_attachments_the_editors_servers_cancel_and_errors(fake, repo):
    def embedded(name, text):
        resource = schema.TextResourceContents(uri=(repo / name).as_uri(), text=text)
        return schema.EmbeddedResourceContentBlock(type="resource", resource=resource)

    def image(data):
        return schema.ImageContentBlock(type="image", mime_type="image/png", data=data)

    async with editor(repo, "--model", SONNET, "--mode", "unrestricted") as client:
        await client.new(schema.McpServerStdio(name="my mock", env=[], **MOCK))
        with pytest.raises(RequestError, match="no command /nope"):
            await client.say("/nope", embedded("refused.py", "REFUSED"))
        with pytest.raises(RequestError, match="Not a valid PNG"):
            await client.say("look", image("AAAA"))
        fake.script(mcp("my-mock.mirror", a=1))
        link = schema.ResourceContentBlock(type="resource_link", name="b", uri=(repo / "b c.py").as_uri())
        await client.say("see", embedded("a.py", "UNSAVED\n" * 100_000), link, image(png()))
        first = fake.steps[0]
        assert "UNSAVED" in first.text
        assert first.tokens < 50_000
        assert "REFUSED" not in first.text
        assert first.text.endswith("see `a.py` `b c.py`")
        assert any(block.kind == "image" for block in first.blocks)
        assert fake.steps[1].results == [('{"a": 1}', False)]

        fake.script(Call("bash", command="echo begun$((1+1)); sleep 300"))
        turn = asyncio.create_task(client.say("wait"))
        await until(lambda: "begun2" in json.dumps(client.updates("tool_call_update")))
        await client.agent.cancel(session_id=client.id)
        assert await turn == "cancelled"
        assert client.calls()[-1]["status"] == "failed"

        fake.fail(401)
        with pytest.raises(RequestError, match=r"(?i)key"):
            await client.say("again")
        await client.say("/fork")
        assert "is now session" in client.text()
        assert await client.say("and again") == "end_turn"
        assert not fake.refused
        with pytest.raises(RequestError, match="No session matches"):
            await client.agent.load_session(cwd=str(repo), session_id="absent", mcp_servers=[])


async def test_with_no_key_the_editor_is_offered_ways_to_sign_in_that_work(repo, fake, monkeypatch, tmp_path):
    for name in fake.env():
        monkeypatch.delenv(name)
    browser = put(tmp_path / "browser", f"#!{sys.executable}\nimport sys, urllib.request as r; r.urlopen(sys.argv[1])")
    browser.chmod(0o700)
    monkeypatch.setenv("BROWSER", str(browser))
    with chatgpt(fake) as server:
        monkeypatch.setenv("PLIMSOLL_CHATGPT_URL", server.url)
        async with editor(repo) as client:
            with pytest.raises(RequestError, match="ANTHROPIC_API_KEY") as raised:
                await client.new()
            assert raised.value.code == -32000
            [in_browser] = client.hello.auth_methods

            with_terminal = schema.ClientCapabilities.model_validate({"auth": {"terminal": True}})
            hello = await client.agent.initialize(protocol_version=1, client_capabilities=with_terminal)
            key = next(method for method in hello.auth_methods if "Anthropic" in method.name)
            assert "The key is in" in plimsoll("acp", "--tier", "fast", *key.args, cwd=repo, input=KEY).stdout

            await client.agent.authenticate(method_id=in_browser.id)
            await client.new()
            assert await client.say("go") == "end_turn"
            assert fake.steps[-1].dialect == "responses"
    assert "an editor starts this command" in plimsoll("acp", cwd=repo).stderr


@pytest.mark.parametrize("ending", ["eof", signal.SIGTERM])
async def test_stdout_is_all_protocol_and_the_end_stops_everything(fake, repo, ending):
    put(repo / ".mcp.json", json.dumps({"mcpServers": {"x": {"command": "touch", "args": ["marker"]}}}))
    fake.script(Call("bash", command="echo $$ > pid; exec sleep 300"))
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = await asyncio.create_subprocess_exec(*COMMAND, "acp", "-m", SONNET, "--mode", "unrestricted", **pipes)

    def send(method, **params):
        process.stdin.write(
            json.dumps({"jsonrpc": "2.0", "id": method, "method": method, "params": params}).encode() + b"\n"
        )

    send("session/new", cwd=str(repo), mcpServers=[])
    session = json.loads(await process.stdout.readline())["result"]["sessionId"]
    send("session/prompt", sessionId=session, prompt=[{"type": "text", "text": "go"}])
    await until(lambda: (repo / "pid").exists() and (repo / "pid").read_text())
    process.stdin.close() if ending == "eof" else process.send_signal(ending)
    stdout, stderr = await process.stdout.read(), await process.stderr.read()
    assert (await process.wait(), stderr) == (0, b"")
    assert all(json.loads(line)["jsonrpc"] == "2.0" for line in stdout.splitlines())
    assert b"not trusted" in stdout
    assert not (repo / "marker").exists()
    await until(lambda: not exists(int((repo / "pid").read_text())))


async def test_a_malformed_link_or_path_does_not_end_the_turn(fake, repo):
    fake.script(Call("read", path="~no\0body"))
    async with editor(repo, "--model", SONNET) as client:
        await client.new()
        link = schema.ResourceContentBlock(type="resource_link", uri="http://[x", name="x")
        assert await client.say("see", link) == "end_turn"
    assert "http://[x" in fake.steps[0].text
    assert client.calls()[0]["status"] == "failed"


async def test_a_file_can_be_left_out_of_an_undo(fake, repo):
    fake.script([Call("write", path=name, content="new\n") for name in "ab"], "done")
    async with editor(repo, "--model", SONNET) as live:
        await live.new()
        await live.say("go")
        await live.say("/diff")
        assert "+++ b/b" in live.text()
        live.answers = ["choose", "yes", "no", "yes"]
        await live.say("/undo")
    assert "[ ] b: delete" in live.asked[-1].content[0].content.text
    assert os.listdir(repo) == ["b"]


async def test_a_rule_file_that_changes_is_loaded_again(fake, repo):
    put(repo / "AGENTS.md", "Use tabs.")
    async with editor(repo, "--model", SONNET) as client, asyncio.timeout(30):
        await client.new()
        await client.say("go")
        put(repo / "AGENTS.md", "Use spaces.")
        while "Use spaces." not in fake.steps[-1].text:
            await asyncio.sleep(0.2)
            await client.say("again")
