import subprocess

import msgspec
import pytest

from agent.model import Rates
from agent.provider import ProviderError
from agent.providers import prices
from harness import paths
from harness.errors import UserError
from harness.requests.connections import Connection, Connections
from harness.settings.schema import Settings
from tests.agent.providers.support import MODELS, request
from tests.fake import KEY, REFS, FakeProvider


@pytest.fixture
def fake(monkeypatch):
    with FakeProvider() as fake:
        for name, value in fake.env().items():
            monkeypatch.setenv(name, value)
        yield fake


@pytest.fixture
async def connect():
    made = []

    def make(**fields):
        made.append(Connections(msgspec.convert(fields, Settings)))
        return made[-1]

    yield make
    for connections in made:
        await connections.close()


async def ask(connection):
    return await connection.provider.complete(request(connection.model), lambda delta: None)


@pytest.mark.parametrize(("dialect", "limit"), [("messages", 1_000_000), ("responses", 922_000)])
async def test_a_vendors_model_needs_no_discovery_and_is_priced_as_billed(fake, connect, dialect, limit):
    connections = connect()
    connection = await connections.open(REFS[dialect])
    model = connection.model
    assert (model.dialect, model.input_limit, model.first_party, model.local) == (dialect, limit, True, False)
    assert await connections.open(REFS[dialect]) is connection
    assert sum([model.price.dollars((await ask(connection)).usage) for _ in range(2)]) == pytest.approx(fake.bill)
    assert not fake.probes


async def test_price_jumps(fake, connect):
    price = (await connect().describe("anthropic/claude-haiku-5-5")).price
    assert price.rates(100_000) == Rates(0.1, 0.5, 0.01, 0.125, 0.2)
    assert price.rates(100_001) == Rates(0.5, 2.5, 0.05, 0.625, 1)


@pytest.mark.parametrize("flavour", ["vllm", "ollama", "llama.cpp", "litellm", "openrouter", "bare"])
async def test_discovery(fake, connect, flavour):
    fake.flavour, fake.window = flavour, 12_345
    connections = connect()
    assert (await connections.describe(REFS["chat"])).limit_guessed
    assert not fake.probes
    model = (await connections.open(REFS["chat"])).model
    assert (model.input_limit, model.limit_guessed) == ((32_768, True) if flavour == "bare" else (12_345, False))
    assert (model.dialect, model.local, model.first_party) == ("chat", True, False)
    gateways = {"openrouter": Rates(1, 4, 0.1, 1, 1), "litellm": None}
    assert (model.price and model.price.base) == gateways.get(flavour, Rates(0, 0, 0, 0, 0))
    assert await connections.served("openai") == ([] if flavour == "bare" else [REFS["chat"]])


async def test_the_users_word_on_a_model_wins(fake, connect):
    own = {"window": 9000, "max_output": 500, "images": True, "price": {"input": 1, "output": 2, "read": 0}}
    model = (await connect(models={REFS["chat"]: own}).open(REFS["chat"])).model
    assert (model.input_limit, model.max_output, model.images) == (9000, 500, True)
    assert model.price.base == Rates(1, 2, 0, 1, 1)
    assert not fake.probes


@pytest.mark.parametrize("protocol", ["messages", "responses", "chat"])
@pytest.mark.parametrize("key", [None, "own-key-0001"])
async def test_no_endpoint_gets_anothers_key(fake, connect, monkeypatch, protocol, key):
    for vendor in ("OPENAI", "ANTHROPIC"):
        lines = f"X-Gateway-Key: {KEY}\nauthorization: Bearer {KEY}\nanthropic-version: 2023-06-01"
        monkeypatch.setenv(f"{vendor}_CUSTOM_HEADERS", lines)
    for name in ("OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.setenv(name, KEY)
    monkeypatch.setenv("BOX_KEY", key or "")
    box = {"base_url": fake.url, "protocol": protocol, "api_key_env": "BOX_KEY"}
    await ask(await connect(endpoints={"box": box}).open("box/local-model"))
    assert KEY not in str(fake.requests[0].headers)
    assert fake.requests[0].headers.get("authorization") == (key and f"Bearer {key}")
    assert protocol != "messages" or "anthropic-version" in fake.requests[0].headers


async def test_what_cannot_be_opened(connect):
    with FakeProvider() as dead:
        connections = connect(endpoints={"box": {"base_url": dead.url}})
    for ref, error in (("nowhere/x", UserError), (REFS["messages"], UserError), ("box/x", ProviderError)):
        connections.preload(ref)
        with pytest.raises(error):
            await connections.open(ref)


async def test_an_added_connection_needs_no_endpoint(connect):
    connections, ready = connect(), Connection(object(), MODELS["chat"])
    connections.add(ready)
    assert await connections.open(ready.model.ref) is ready
    assert await connections.describe(ready.model.ref) is ready.model


def test_prices_are_kept_for_the_day_and_survive_a_bad_cache(monkeypatch, tmp_path):
    def find(folder):
        return prices.PriceList(folder).find("anthropic/claude-opus-5")

    (tmp_path / "file").touch()
    listing = find(tmp_path / "file" / "unwritable")
    assert listing.price.base.input == 5
    assert find(paths.cache_dir()) == listing
    prices._ask_worker.cache_clear()
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: (tmp_path / "no worker").stat())
    assert find(paths.cache_dir()) == listing
    monkeypatch.setattr(prices.time, "strftime", lambda *_: "another day")
    assert find(paths.cache_dir()) is None


@pytest.mark.parametrize("name", ["aws/us.anthropic.claude-sonnet-4-6-v1:0", "anthropic/claude-4.6-sonnet-20260217"])
async def test_claude_under_a_gateways_spelling_keeps_its_cache_and_price(start, name):
    connections = (await start(endpoints={"gate": {"base_url": "http://127.0.0.1:9"}})).connections
    model = await connections.describe(f"gate/{name}")
    assert (model.id, model.cache.style, model.cache.minimum, model.price.base.input) == (name, "markers", 1024, 3)


async def test_an_old_gpt_with_a_small_window_has_room_for_a_prompt(start):
    model = await (await start()).connections.describe("openai/gpt-4")
    assert (model.input_limit, model.max_output) == (4_096, 4_096)
