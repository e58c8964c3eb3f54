"""The sandbox's network, against servers that each test starts on loopback."""

import asyncio
import contextlib
import contextvars
import os
import socket
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.fake import Call
from tests.harness.permissions.test_sandbox import PYTHON, put, script
from tests.support import Person

pytestmark = pytest.mark.usefixtures("bubblewrap")


@pytest.fixture
def server(monkeypatch):
    """It answers as a site, and as the user's proxy."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append((self.command, self.path, self.headers["Proxy-Authorization"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"served\n")

        do_CONNECT = do_GET

        def log_message(self, *arguments):
            pass

    heard, lookup = [], socket.getaddrinfo

    def resolve(host, *arguments, **options):
        if str(host).endswith(".test") and host != "inner.test":
            raise socket.gaierror(host)
        return lookup("127.0.0.1" if host == "inner.test" else host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        running.heard = heard
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        yield running
        running.shutdown()


@pytest.fixture
def users_proxy(server, monkeypatch):
    for name in ("http_proxy", "https_proxy"):
        monkeypatch.setenv(name, f"http://me:pw@127.0.0.1:{server.server_port}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return server


def free_port():
    first = 21_000 + 1_000 * int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 10_000  # workers run side by side
    for port in range(first, first + 1_000):
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise OSError("no free port")


async def test_hosts_that_come_together_make_one_question_and_go_through_the_users_proxy(start, call, users_proxy):
    session = await start(mode="auto")
    session.frontend.answers = ["always"]
    both = "curl -s http://a.test/x & curl -s https://b.test/ & wait"
    assert "served" in await call(session, both)
    [question] = session.frontend.questions
    assert "net(a.test)" in question.options[1].detail and "net(b.test)" in question.options[1].detail
    assert sorted(users_proxy.heard) == [
        ("CONNECT", "b.test:443", "Basic bWU6cHc="),
        ("GET", "http://a.test/x", "Basic bWU6cHc="),
    ]
    later = await start(mode="auto")
    assert "served" in await call(later, "curl -s http://a.test/") and not later.frontend.questions


async def test_once_holds_for_one_command_and_a_refusal_sends_nothing(start, call, users_proxy):
    session = await start(mode="auto")
    session.frontend.answers = ["once"]
    assert (await call(session, "curl -s http://a.test/ http://a.test/")).count("served") == 2
    assert "the user refused net(a.test)" in await call(session, "curl -s https://a.test/")
    assert len(users_proxy.heard) == len(session.frontend.questions) == 2


async def test_an_installers_hidden_settings_are_named_when_it_looks_for_them(start, call, home, users_proxy):
    put(home / ".npmrc", "//a.test/:_authToken=tr0ub4dor-and-3")
    session = await start(mode="auto", permissions={"allow": ["net(a.test)"]})
    assert "Sandbox" not in await call(session, "curl -s http://a.test/")
    put(session.root / "install", "grep -s registry ~/.npmrc; curl -s http://a.test/")
    assert "~/.npmrc is hidden" in await call(session, "sh install")


async def test_with_nobody_there_a_denial_names_the_rule(start, call, users_proxy, reports):
    nobody, port = Person(), users_proxy.server_port
    nobody.interactive = False
    session = await start(mode="auto", person=nobody, permissions={"allow": ["net(*.test)"], "deny": ["net(b.test)"]})
    result = await call(session, f"curl -s https://a.invalid https://b.test http://127.0.0.1:{port}")
    assert "rule net(a.invalid)" in result and "rule net(b.test)" in result
    assert f"net(127.0.0.1:{port})" in result or not reports
    assert "--allow 'net(a.invalid)'" in nobody.shown and not users_proxy.heard


async def test_a_name_that_leads_to_a_private_address_needs_a_rule_for_that(start, call, server):
    fetch, rule = f"curl -s http://inner.test:{server.server_port}/a", f"net(127.0.0.1:{server.server_port})"
    session = await start(mode="auto", permissions={"allow": ["net(*)"]})
    assert rule in await call(session, fetch) and not server.heard
    assert "served" in await call(await start(mode="auto", permissions={"allow": ["net(*)", rule]}), fetch)
    assert server.heard == [("GET", "/a", None)]


@pytest.mark.needs_reports
async def test_a_service_of_the_users_is_reached_over_plain_tcp_and_by_read(start, call, repo, server):
    port = server.server_port
    talk = script(repo, f"exec 3<>/dev/tcp/localhost/{port}; printf 'GET / HTTP/1.0\\r\\n\\r\\n' >&3; cat <&3")
    session = await start(mode="auto")
    session.frontend.answers = ["always"]
    assert "served" in await call(session, talk) and "served" in await call(session, talk)
    assert "served" in await call(session, Call("read", path=f"http://127.0.0.1:{port}/"))
    assert [question.title for question in session.frontend.questions] == [f"Connect to 127.0.0.1:{port}?"]


@pytest.mark.needs_reports
async def test_the_timeout_leaves_out_the_wait_for_an_answer(start, call, server):
    screen = contextvars.ContextVar("screen")
    screen.set("there")

    class Slow(Person):
        async def ask(self, question):
            screen.get()  # as a front end does
            await asyncio.sleep(2.5)
            return await super().ask(question)

    session = await start(mode="auto", person=Slow())
    session.frontend.answers = ["once"]
    assert "served" in await call(session, f"curl -s 127.0.0.1:{server.server_port}", timeout=2)


async def test_a_server_in_the_sandbox_is_on_the_users_loopback_until_it_stops(start, call, repo, server):
    put(repo / "page.txt", "from inside")
    session, port = await start(mode="auto"), free_port()
    await call(session, f"{PYTHON} -m http.server {port}", background=True)
    assert "from inside" in await call(session, f"until curl -s localhost:{port}/page.txt; do sleep 0.05; done")
    while free_port() == port:
        await asyncio.sleep(0.05)
    assert f"http://localhost:{port}" in session.jobs.rows()[0].urls and not session.frontend.questions
    page = await asyncio.to_thread(lambda: urllib.request.urlopen(f"http://127.0.0.1:{port}/page.txt").read())
    assert page == b"from inside"
    with socket.socket() as elsewhere:
        assert elsewhere.connect_ex(("127.0.0.2", port))
    await call(session, Call("job", id=1, stop=True))
    while free_port() > port:
        await asyncio.sleep(0.05)


@pytest.mark.needs_reports
async def test_a_clash_of_ports_is_reported(start, call):
    session, port = await start(mode="auto"), free_port()
    with socket.create_server(("127.0.0.1", port)):
        await call(session, f"{PYTHON} -c \"import socket; socket.create_server(('', {port}))\"")
    assert f"Port {port} is taken" in session.frontend.shown


@pytest.mark.unreported
async def test_with_no_reports_only_a_rule_opens_a_server_of_the_users(start, call, server):
    fetch, rule = f"curl -sS 127.0.0.1:{server.server_port}", f"net(127.0.0.1:{server.server_port})"
    assert rule in await call(await start(mode="auto", permissions={"allow": ["net(*)"]}), fetch) and not server.heard
    assert "served" in await call(await start(mode="auto", permissions={"allow": [rule]}), fetch)
