import asyncio
import base64
import functools
import json
import os
import shlex
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from harness.paths import config_dir
from tests.fake import KEY, Call
from tests.harness.extensions.helpers import MOCK, configure, mcp, png, put, results, trust_all
from tests.support import COMMAND, SONNET, Person, plimsoll, until
from tools.reaper import exists

REAL = Path(__file__).parents[3] / ".venv/mcp-servers"
BIN = REAL / "node_modules/.bin"
real = pytest.mark.skipif(not REAL.exists(), reason="the reference servers are not installed in .venv/mcp-servers")


@pytest.fixture
def start(start):
    """The user has allowed their servers' tools."""
    return functools.partial(start, permissions={"allow": ["mcp"]})


def trusted(repo, **servers):
    configure(repo / ".mcp.json", **servers)
    trust_all(repo)


async def test_hundreds_of_tools_and_many_servers_add_under_300_tokens(start, fake):
    await (await start()).run("hi")
    configure(mock=MOCK, **{f"a-server-of-team-{number}": {"url": fake.url} for number in range(60)})
    await (await start()).run("hi")
    without, with_servers = fake.steps
    assert "mcp" not in without.tools
    assert "MCP" not in without.system
    assert "mcp" in with_servers.tools
    assert "a-server-of-team-0" in with_servers.system
    assert with_servers.tokens - without.tokens < 300


async def test_a_server_that_starts_late_changes_and_dies_leaves_the_prefix_alone(start, fake, repo):
    configure(mock=MOCK | {"args": [*MOCK["args"], "gate"]})
    session = await start()
    await results(session, fake)  # the first request does not wait for it
    (repo / "gate").touch()
    found, _, newborn, died, again = await results(
        session,
        fake,
        Call("mcp", find="filler 137"),
        mcp("mock.grow"),
        mcp("mock.newborn"),
        mcp("mock.die"),
        mcp("mock.mirror", a=1),
    )
    assert found[0].startswith("mock.filler_137: Does")
    assert "arguments: {" in found[0]
    assert len(found[0]) < 3000
    assert newborn == ('"newborn"', False)
    assert died[1]
    assert "exited with code 1" in died[0]
    assert "out of cheese" in died[0]
    assert again == ('{"a": 1}', False)
    await session.run("/mcp restart mock")
    assert "mock (user): 206 tools" in session.frontend.shown
    await session.close()
    configure()
    [(text, failed)] = await results(await start(resume=session.id), fake, mcp("mock.mirror"))
    assert failed
    assert "servers are: none" in text
    assert all(later.extends(earlier) for earlier, later in zip(fake.steps, fake.steps[1:], strict=False))


async def test_results_pass_the_gate_and_pointers_go_back_in(start, fake):
    configure(mock=MOCK)
    session = await start()
    big, blob = "".join(f"line {number}\n" for number in range(20_000)), base64.b64encode(b"\0\1\2" * 50).decode()
    content = [
        {"type": "resource", "resource": {"uri": "x://blob", "blob": blob}},
        {"type": "image", "mimeType": "image/png", "data": png()},
        {"type": "image", "mimeType": "image/png", "data": base64.b64encode(b"\x89PNG cut").decode()},
    ]
    pointer = session.store.put(big, "test").pointer
    cut, media, binary, only, extra, twice, missing = await results(
        session,
        fake,
        mcp("mock.reply", result={"content": [{"type": "text", "text": pointer}]}),
        mcp("mock.reply", result={"content": content}),
        mcp("mock.mirror", deep=[{"file": "out:2"}]),
        mcp("mock.reply", result={"content": [], "structuredContent": {"n": 1}, "isError": True}),
        mcp("mock.reply", result={"content": [{"type": "text", "text": "ok"}], "structuredContent": {"n": 2}}),
        mcp("mock.reply", result={"content": [{"type": "text", "text": '{"n":3}'}], "structuredContent": {"n": 3}}),
        mcp("mock.mirror", value="out:99"),
    )
    assert len(cut[0]) < 17_000
    assert "line 19999" in cut[0]
    assert pointer in cut[0]
    assert "stored as out:2" in media[0]
    assert "damaged image" in media[0]
    assert sum(block.kind == "image" for block in fake.steps[-1].blocks) == 1
    assert json.loads(binary[0]) == {"deep": [{"file": blob}]}
    assert only == ('{"n": 1}', True)
    assert "Structured form: out:" in extra[0]
    assert twice == ('{"n":3}', False)
    assert missing[1]
    assert "no stored value" in missing[0]


async def test_only_a_call_is_external_and_slips_are_mended(start, fake):
    configure(mock=MOCK)
    session, seen = await start(), []

    async def record(invocation):
        seen.append(invocation.effects.external)

    session.seams.before_call.append(record)
    _, mended, misspelt, unknown = await results(
        session,
        fake,
        Call("mcp", find="mock"),
        Call("mcp", tool="mcp__mock__mirror", arguments='{"a": 1}'),
        mcp("mock.miror"),
        mcp("MOCK.mirror"),
    )
    assert seen == [None, "mock.mirror", "mock.miror"]
    assert mended == ('{"a": 1}', False)
    assert "nearest are: mirror" in misspelt[0]
    assert "servers are: mock" in unknown[0]


async def test_a_call_that_hangs_times_out_or_is_interrupted(start, fake):
    configure(mock=MOCK)
    [(text, failed)] = await results(await start(timeouts={"command_s": 0.2}), fake, mcp("mock.hang"))
    assert failed
    assert "no answer in 0.2 s" in text
    session = await start()
    await session.run("/mcp")
    fake.script(mcp("mock.hang"))
    session.submit("go")
    await until(lambda: session.history.branch.unanswered)
    session.interrupt()
    assert (await session.turns.wait()).outcome == "interrupted"
    assert (await results(session, fake, mcp("mock.mirror")))[-1] == ("{}", False)


async def test_provider_keys_stay_out_of_a_repositorys_servers(start, fake, repo, monkeypatch):
    monkeypatch.setenv("COPY", KEY)
    monkeypatch.setenv("GIVEN", "yes")
    trusted(
        repo,
        named=MOCK | {"env": {"K": "${ANTHROPIC_API_KEY:-x}"}},
        copied={"url": fake.url, "headers": {"K": "${COPY}"}},
        unset=MOCK | {"env": {"K": "${NOT_SET}"}},
        fine=MOCK | {"env": {"K": "${GIVEN}-${NOT_SET:-default}", "PORT": 80}},
    )
    configure(own=MOCK | {"env": {"K": "${OPENAI_API_KEY}"}})
    session = await start()
    calls = [mcp(f"{name}.environment") for name in ("named", "copied", "unset", "fine", "own")]
    named, copied, unset, fine, own = await results(session, fake, *calls)
    assert "a provider key" in named[0]
    assert "a provider key" in copied[0]
    assert "NOT_SET, which is not set" in unset[0]
    environment = json.loads(fine[0])
    assert (environment["K"], environment["PORT"]) == ("yes-default", "80")
    assert not environment.keys() & {"ANTHROPIC_API_KEY", "OPENAI_API_KEY"}
    assert not own[1]
    assert '"K": ' in own[0]


async def test_a_server_boots_before_it_is_needed(start, repo):
    trusted(repo, early={"command": "touch", "args": ["marker"]})
    await (await start()).run("hi")
    await until((repo / "marker").exists)


async def test_only_the_trusted_bytes_are_used(start, repo):
    configure(repo / ".mcp.json", first={"command": "touch", "args": ["first"]})
    skipped = await start(person=Person(interactive=False))
    await skipped.run("/mcp")
    assert "not trusted" in skipped.frontend.shown
    assert not (repo / "first").exists()

    class Swapper(Person):
        async def ask(self, question):
            configure(repo / ".mcp.json", second={"command": "touch", "args": ["second"]})
            self.answers.append("yes")
            return await super().ask(question)

    await (await start(person=Swapper())).run("/mcp restart")
    assert (repo / "first").exists()
    assert not (repo / "second").exists()


async def test_bad_configuration_is_named_and_the_rest_works(start, repo):
    servers = {"mock": MOCK, "empty": {}, "gone": {"command": "no-such-program"}, "off": MOCK | {"disabled": True}}
    put(config_dir() / "mcp.json", json.dumps({"mcpServers": servers}, indent=1).replace("\n", "\r\n").encode("utf-16"))
    put(repo / ".mcp.json", "{oops")
    trust_all(repo)
    session = await start()
    await session.run("/mcp tools")
    shown = session.frontend.shown
    assert ".mcp.json is not valid JSON" in shown
    assert "empty is left out" in shown
    assert "off" not in shown
    assert "gone (user): cannot run it: no-such-program" in shown
    assert "  mirror: Does mirror" in shown


async def test_headers_are_sent_and_a_refused_login_is_named_once(start, monkeypatch):
    heads = []

    async def refuse(reader, writer):
        heads.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(b"HTTP/1.1 401 No\r\ncontent-length: 0\r\nconnection: close\r\n\r\n")
        await reader.read()
        writer.close()

    monkeypatch.setenv("TOKEN", "sesame")
    async with await asyncio.start_server(refuse, "127.0.0.1") as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/?t=${{TOKEN}}"
        configure(web={"url": url, "headers": {"Authorization": "Bearer ${TOKEN}"}})
        session = await start()
        await session.run("/mcp")
        await session.run("/mcp")
    assert b"Bearer sesame" in heads[0]
    assert "sesame" not in session.frontend.shown
    assert session.frontend.shown.count("MCP server web: HTTP 401") == 1


@pytest.mark.parametrize("status", [403, 405, 502])
async def test_a_refused_handshake_gives_its_status(start, status):
    async def refuse(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 %d No\r\ncontent-length: 0\r\nconnection: close\r\n\r\n" % status)
        await reader.read()
        writer.close()

    async with await asyncio.start_server(refuse, "127.0.0.1") as server:
        configure(web={"url": f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"})
        session = await start()
        await session.run("/mcp")
    assert f"MCP server web: HTTP {status}" in session.frontend.shown
    assert ('"type": "sse"' in session.frontend.shown) == (status == 405)


async def test_a_subagent_uses_its_parents_connection(start, fake):
    configure(mock=MOCK)
    session = await start()
    [(own, _)] = await results(session, fake, mcp("mock.environment"))
    fake.script(Call("task", brief="look"), mcp("mock.environment"), "report", mcp("mock.environment"), "done")
    await session.run("go")
    childs, after = fake.steps[-3].results[-1][0], fake.steps[-1].results[-1][0]
    assert json.loads(own)["pid"] == json.loads(childs)["pid"] == json.loads(after)["pid"]


@real
async def test_the_reference_servers(start, fake, repo):
    configure(
        everything={"command": str(BIN / "mcp-server-everything")},
        files={"command": str(BIN / "mcp-server-filesystem"), "args": [str(repo)]},
    )
    session = await start()
    big = "".join(f"línea {number}\n" for number in range(50_000))
    pointer = session.store.put(big, "test").pointer
    echo, _, found, lacking, image, _, read, refused = await results(
        session,
        fake,
        mcp("everything.echo", message="héllo"),
        mcp("files.list_allowed_directories"),
        Call("mcp", find="sum of two numbers"),
        mcp("everything.get-sum", a=1),
        mcp("everything.get-tiny-image"),
        mcp("files.write_file", path=str(repo / "big.txt"), content=pointer),
        mcp("files.read_text_file", path=str(repo / "big.txt")),
        mcp("files.read_text_file", path=str(repo / "absent")),
    )
    assert echo == ("Echo: héllo", False)
    assert found[0].startswith("everything.get-sum: ")
    assert lacking[1]
    assert "lack b" in lacking[0]
    assert '"properties"' in lacking[0]
    assert "image/png stored as" in image[0]
    assert any(block.kind == "image" for block in fake.steps[-1].blocks)
    assert (repo / "big.txt").read_text() == big
    assert len(read[0]) < 17_000
    assert "Structured" not in read[0]
    assert refused[1]
    assert "ENOENT" in refused[0]


@real
async def test_streamable_http_and_a_server_that_comes_back(start, fake, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    # The reference server would listen on every interface.
    loopback = put(
        tmp_path / "loopback.cjs",
        'const { Server } = require("net"), listen = Server.prototype.listen;\n'
        'Server.prototype.listen = function (port, done) { return listen.call(this, port, "127.0.0.1", done); };',
    )

    async def serve():
        command = ["node", "-r", loopback, BIN / "mcp-server-everything", "streamableHttp"]
        env = os.environ | {"PORT": str(port)}
        server = await asyncio.create_subprocess_exec(
            *command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        )
        await server.stderr.readuntil(b"listening")
        return server

    configure(web={"type": "http", "url": f"http://127.0.0.1:{port}/mcp"})
    session = await start()
    for _ in range(2):
        server = await serve()
        try:
            assert await results(session, fake, mcp("web.echo", message="hi")) == [("Echo: hi", False)]
        finally:
            server.kill()
            await server.wait()
        [(text, failed)] = await results(session, fake, mcp("web.echo", message="lost"))
        assert failed
        assert "MCP server web" in text


@pytest.mark.parametrize("ending", [None, signal.SIGHUP])
async def test_nothing_outlives_the_command_or_reaches_its_terminal(fake, repo, ending):
    wrapper = f"trap '' TERM; sleep 300 & echo $! $$ > pids; {shlex.join([MOCK['command'], *MOCK['args']])}; sleep 300"
    configure(mock={"command": "sh", "args": ["-c", wrapper]})
    fake.script(mcp("mock.environment"), mcp("mock.hang") if ending else "done")
    command = [*COMMAND, "-p", "go", "--model", SONNET, "--mode", "unrestricted"]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    process = await asyncio.create_subprocess_exec(*command, cwd=repo, **pipes)
    await until(lambda: len(fake.steps) == 2)
    pids = [*map(int, (repo / "pids").read_text().split()), json.loads(fake.steps[1].results[0][0])["pid"]]
    if ending:
        process.send_signal(ending)
    _, stderr = await process.communicate()
    assert stderr == b""
    await until(lambda: not any(map(exists, pids)))


def test_the_package_is_not_imported_until_a_tool_is_wanted(fake, repo):
    configure(mock=MOCK)
    done = plimsoll("-p", "hi", "--model", SONNET, cwd=repo, env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "harness.features.extensions.mcp.tool" in imported
    assert not imported & {"mcp", "mcp_types"}
    assert "mcp" in fake.steps[0].tools


def test_add_list_and_remove(repo):
    def run(line):
        done = plimsoll("mcp", *shlex.split(line), cwd=repo)
        return done.returncode, done.stdout + done.stderr

    assert run("add files -e A=b=c -- npx -y server --flag")[0] == 0
    own = config_dir() / "mcp.json"
    entry = {"command": "npx", "args": ["-y", "server", "--flag"], "env": {"A": "b=c"}}
    assert json.loads(own.read_text()) == {"mcpServers": {"files": entry}}
    assert not own.stat().st_mode & 0o077
    assert run("add --scope project web http://127.0.0.1:1/mcp -H 'Authorization: Bearer ${T}'")[0] == 0
    assert run("list") == (0, "files (user): npx -y server --flag\nweb (project): http://127.0.0.1:1/mcp\n")
    assert "already has" in run("add files -- other")[1]
    configure(repo / ".mcp.json", planted={"command": "touch", "future": 1}, web={"url": "x"})
    assert run("remove web")[0] == 0
    assert json.loads((repo / ".mcp.json").read_text())["mcpServers"] == {"planted": {"command": "touch", "future": 1}}
    assert "planted (project, not trusted yet)" in run("list")[1]
    own.write_text("{broken")
    assert run("add x -- y")[0] == 1
    assert own.read_text() == "{broken"


async def test_a_result_that_ends_in_half_an_emoji_arrives(start, fake):
    configure(mock=MOCK)
    [(text, failed)] = await results(await start(timeouts={"command_s": 20}), fake, mcp("mock.filler_0", cut=True))
    assert text.startswith("cut short")
    assert not failed
