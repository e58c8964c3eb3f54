"""Workspaces, hosted providers and proxies."""

import json
import select
import socket
import socketserver
import threading
from contextlib import contextmanager

import pytest

from harness.requests.presets import PRESETS
from tests.fake import KEY, Call, clouds
from tests.fake.prompt import Refusal
from tests.harness.requests.routes import failure_of, finish_long_task, no_vendor_keys  # noqa: F401
from tests.support import Person, plimsoll

HOSTED = [name for name, preset in PRESETS.items() if preset.price_list and preset.tiers and not preset.cloud]


class Workspaces(clouds.Door):
    def admit(self, raw):
        if self.headers.get("anthropic-workspace-id") != "wrkspc_1":
            raise Refusal("anthropic-workspace-id is required when using a key that is not scoped to a workspace")
        return "messages", json.loads(raw)


async def test_the_workspace_from_a_variable_or_a_setting(start, fake, monkeypatch):
    with clouds.serving(fake, Workspaces) as server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        monkeypatch.setenv("ANTHROPIC_WORKSPACE_ID", " ")
        said = await failure_of(start())
        assert "ANTHROPIC_WORKSPACE_ID, or endpoints.anthropic.workspace_id" in said
        await (await start(endpoints={"anthropic": {"workspace_id": "wrkspc_1"}})).run("Hello")
        monkeypatch.setenv("ANTHROPIC_WORKSPACE_ID", "wrkspc_1")
        await (await start()).run("Hello")
    assert (len(server.paths), len(fake.steps)) == (3, 2)


@pytest.mark.usefixtures("no_vendor_keys")
@pytest.mark.parametrize("name", HOSTED)
async def test_a_hosted_providers_key_is_enough_for_tiers_windows_and_prices(start, monkeypatch, name):
    from harness.requests.endpoints import starting_model, tier_refs

    monkeypatch.setenv(PRESETS[name].key_variables[0], KEY)
    session = await start(model=None)
    for ref in tier_refs(session.settings, starting_model(session.settings)[0]).values():
        model = await session.connections.describe(ref)
        assert model.endpoint == name and model.input_limit >= 200_000 and model.price.base.output > 0


async def test_a_hosted_provider_is_known_by_its_address(start):
    session = await start(endpoints={"mine": {"base_url": "https://api.deepseek.com"}})
    assert (await session.connections.describe("mine/deepseek-v4-pro")).input_limit == 1_000_000


async def test_deepseek_finishes_a_task_without_discovery(start, fake, repo):
    fake.flavour = "deepseek"
    await finish_long_task(
        start, fake, repo, model="deepseek/deepseek-flash", endpoints={"deepseek": {"base_url": fake.url}}
    )
    assert not fake.probes


async def test_openrouter_gets_one_session_id_across_a_checkpoint(start, fake, repo):
    endpoints = {"openrouter": {"base_url": fake.url}}
    await finish_long_task(start, fake, repo, model="openrouter/anthropic/claude-sonnet-5.6", endpoints=endpoints)
    assert len({seen.headers["x-session-id"] for seen in fake.requests}) == 1


@pytest.mark.parametrize("model", ["gate/gpt-6.2-sol", "gate/openai/gpt-6.2-sol", "openai/azure/gpt-6.2-sol"])
async def test_gpt_6_behind_a_gateway_gets_its_tools_on_responses(start, fake, model):
    await (await start(model=model, effort="high", endpoints={"gate": {"base_url": fake.url}})).run("Hello")
    assert [seen.dialect for seen in fake.steps] == ["responses"]


async def test_where_chat_is_insisted_on_the_setting_is_named(start, fake):
    gate = {"base_url": fake.url, "protocol": "chat"}
    said = await failure_of(start(model="gate/gpt-6.2-sol", effort="high", endpoints={"gate": gate}))
    assert 'protocol = "responses"' in said


@contextmanager
def proxy(target):
    """SOCKS 5 and plain HTTP in one. Whatever host is asked for, it connects to the port `target` on loopback."""

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            near = self.request
            with socket.create_connection(("127.0.0.1", target)) as far:
                if near.recv(1, socket.MSG_PEEK) == b"\5":
                    near.recv(100), near.sendall(b"\5\0"), near.recv(300), near.sendall(b"\5\0\0\1" + bytes(6))
                server.used += 1
                while data := (ready := select.select([near, far], [], [])[0][0]).recv(65_536):
                    (far if ready is near else near).sendall(data.replace(b" http://model.invalid/", b" /"))

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads, server.used, server.address = True, 0, f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


FAR = {
    "model": "far/claude-sonnet-5-6",
    "endpoints": {"far": {"base_url": "http://model.invalid", "protocol": "messages"}},
}


@pytest.mark.parametrize(
    ("variable", "scheme"), [("all_proxy", "socks5://"), ("ALL_PROXY", "socks://"), ("http_proxy", "")]
)
async def test_a_proxy_carries_requests_but_never_those_to_this_machine(start, fake, monkeypatch, variable, scheme):
    with proxy(int(fake.url.rpartition(":")[2])) as relay:
        monkeypatch.setenv(variable, scheme + relay.address)
        monkeypatch.setenv("https_proxy", "nonsense://unused")
        fake.script(Call("read", path=f"{fake.url}/v1/models"))
        await (await start(mode="unrestricted")).run("Hello")
        assert (len(fake.steps), relay.used, fake.probes) == (2, 0, ["/v1/models"])
        await (await start(**FAR)).run("Hello")
        assert (len(fake.steps), relay.used) == (3, 1)


async def test_a_dead_proxy_is_blamed_without_its_password(start, monkeypatch):
    with proxy(0) as relay:
        monkeypatch.setenv("http_proxy", f"http://me:hunter2@{relay.address}")
    said = await failure_of(start(**FAR, person=Person(interactive=False)))
    assert f"the proxy {relay.address} (http_proxy)" in said
    assert "hunter2" not in said


@pytest.mark.parametrize(
    ("url", "direct"),
    [
        ("http://10.1.2.3:80", True),
        ("http://box.corp.invalid", True),
        ("http://gpu.lab.invalid:8000", True),
        ("http://collab.invalid", False),
        ("http://[::1]", True),
        ("http://11.0.0.1", False),
    ],
)
def test_no_proxy_takes_names_and_networks(monkeypatch, url, direct):
    import httpx2

    from agent.network import ProxyChooser

    monkeypatch.setenv("all_proxy", "socks5://127.0.0.1:1")
    monkeypatch.setenv("NO_PROXY", ".corp.invalid, 10.0.0.0/8,*.Lab.invalid")
    assert (ProxyChooser()._proxy_for(httpx2.URL(url)) is None) == direct


async def test_a_clouds_key_is_withheld_and_any_providers_is_masked(start, fake, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "azure" * 8)
    monkeypatch.setenv("GEMINI_API_KEY", "gemini" * 8)
    fake.script(Call("bash", command='echo "${#AZURE_OPENAI_API_KEY} ${#GEMINI_API_KEY} $GEMINI_API_KEY"'))
    await (await start(mode="unrestricted")).run("Hello")
    assert "0 48 " in fake.steps[-1].results[0][0] and "geminigemini" not in fake.steps[-1].text


async def test_a_gateways_own_authorization_header_wins_over_the_key(start, fake, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "Authorization: Basic gateway")
    await (await start()).run("Hello")
    assert fake.steps[0].headers["authorization"] == "Basic gateway"


@pytest.mark.parametrize(
    ("variables", "sent"),
    [
        ({}, KEY),
        ({"ANTHROPIC_CUSTOM_HEADERS": "X-Api-Key: own"}, "own"),
        ({"ANTHROPIC_API_KEY": "", "ANTHROPIC_AUTH_TOKEN": KEY}, None),
    ],
)
async def test_a_gateway_gets_a_key_in_the_older_header_too(start, fake, monkeypatch, variables, sent):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    await (await start()).run("Hello")
    assert (fake.steps[0].headers.get("x-api-key"), fake.steps[0].headers["authorization"]) == (sent, f"Bearer {KEY}")


def test_a_key_is_stored_and_deleted_from_the_command_line(repo):
    from harness.requests import keys

    assert "keys.json" in plimsoll("login", "deepseek", cwd=repo, input=f"{KEY}\n").stdout
    assert keys.lookup("deepseek", ()) == KEY
    assert "deleted" in plimsoll("logout", "deepseek", cwd=repo).stdout and not keys.is_stored("deepseek")
