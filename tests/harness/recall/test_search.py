import stat

import msgspec
import pytest

from agent.schema import spec_of
from harness.features.memory import remember
from harness.features.recall import embeddings, index
from harness.log.tokens import text_tokens
from tests.fake import Call
from tests.harness.recall.steps import first_read, result, search, turn
from tests.support import Person

FILLER = "".join(f"step {number} went as planned\n" for number in range(2000))


@pytest.fixture
async def session(start, fake):
    opened = await start(person=Person(interactive=False))
    await turn(opened, fake)
    return opened


async def test_the_tool_is_small_and_in_the_small_profile(start, fake):
    session = await start(window=8000)
    assert "Nothing is outside" in await search(session, fake, "anything")
    assert "search" in fake.steps[0].tools
    assert text_tokens(msgspec.json.encode(spec_of(session.executor.tools["search"])).decode()) <= 110


@pytest.mark.parametrize("window", [8000, 32000])
async def test_an_early_detail_comes_back_once_after_ten_checkpoints(start, fake, window):
    session = await start(window=window, person=Person(interactive=False))
    fake.on_checkpoint = "Nothing to say."
    await turn(session, fake, Call("bash", command="echo the port is $((47000 + 113))"), say="Use tabs, zebra.")
    for round in range(10):
        await turn(session, fake, Call("bash", command=f"seq {round} 900"), Call("search", query="47113"))
        await session.run("/compact")
    for query in ("zebra", "47113"):
        text = await search(session, fake, query)
        assert text.startswith("[search, lexical: 1 hit]") and text.count(query) == 1, text
    assert "47113" in await result(session, fake, first_read(text))


@pytest.mark.parametrize(
    "query",
    ["maxRetryBudgetMs", "retrybudget", "where is RetryBudget set", "connections refusing", "E_CONN-42", "数据库", "库",
     "ÉCOLE", '"a*b" NEAR(', "x->y[0]", "%_"],
)  # fmt: skip
async def test_what_can_be_found(session, fake, query):
    line = 'cfg.maxRetryBudgetMs: connection refused E_CONN-42 连接数据库失败 école "a*b" NEAR( x->y[0] %_'
    session.store.put(f"{FILLER}\x1b[31m{line}\x1b[0m\n{FILLER}", "bash build")
    text = await search(session, fake, query)
    assert line in text
    assert len(text) < 3500
    assert line in await result(session, fake, first_read(text))


@pytest.mark.parametrize("query", ['"', "AND OR NOT", "text: *", "^(", "\0x", "zq " * 3000])
async def test_a_query_is_never_syntax(session, fake, query):
    session.store.put(FILLER, "bash build")
    assert "0 hits" in await search(session, fake, query)


@pytest.mark.parametrize("indexed", [True, False])
async def test_large_values_and_long_lines(session, fake, monkeypatch, indexed):
    monkeypatch.setattr(index, "SOURCE_BYTES", 10**7 if indexed else 1000)
    session.store.put(f"{FILLER}disk quota exceeded on vol_77\n{'é' * 30_000} needle-9 {'x' * 30_000}\n", "bash cat")
    for query, wanted in (("Quota exceeded", "vol_77"), ("why is vol_77 full", "quota"), ("needle-9", "needle-9")):
        text = await search(session, fake, query)
        assert wanted in text
        assert len(text) < 3500
        assert wanted in await result(session, fake, first_read(text))
    assert ((session.folder / "search.db").stat().st_size > 150_000) == indexed


async def test_memory_as_it_is_now(session, fake):
    remember(session.project, ("Deploys go through the heron gateway",))
    assert "heron gateway" in await search(session, fake, "deploy")
    remember(session.project, ("Staging is called puffin",))
    text = await search(session, fake, "puffin")
    assert "1 hit" in text
    assert "puffin" in await result(session, fake, first_read(text))


async def test_the_index_is_private_and_can_be_lost(session, fake):
    session.store.put("the walrus is here", "bash x")
    file = session.folder / "search.db"
    for damage in (lambda: None, file.unlink, lambda: file.write_bytes(b"rubbish" * 999)):
        damage()
        assert "the walrus" in await search(session, fake, "walrus")
        assert stat.S_IMODE(file.stat().st_mode) == 0o600


async def test_a_subagent_searches_the_same_store(session, fake):
    session.store.put("the walrus is here", "bash x")
    await turn(session, fake, Call("task", brief="look"), Call("search", query="walrus"), "found")
    assert "the walrus is here" in fake.steps[-2].results[0][0]


async def test_without_the_extra_it_says_lexical(session, fake, monkeypatch):
    monkeypatch.setattr(embeddings, "PACKAGES", ("not_installed_anywhere",))
    session.store.put("the walrus is here", "notes")
    await session.run("/semantic")
    await session.run("/search walrus")
    assert "plimsoll-agent[semantic]" in session.frontend.shown
    assert "[search, lexical: 1 hit]" in session.frontend.shown


@pytest.mark.skipif(not embeddings.is_installed(), reason="the semantic extra is not installed")
async def test_by_meaning_with_the_real_model(session, fake, request):
    embeddings.model_folder().parent.mkdir(parents=True)
    embeddings.model_folder().symlink_to(request.config.cache.mkdir("embedding-model"))  # downloaded once
    for text in (
        "The automobile would not start because its battery was flat.",
        "Invoices are emailed to customers on the first of each month.",
        "Passwords are salted and hashed before they are saved; see ticket QX-881.",
    ):
        session.store.put(text, "notes")
    await session.run("/semantic")
    for query, wanted in (("car engine trouble", "automobile"), ("billing schedule", "Invoices"), ("QX-881", "salted")):
        lines = (await search(session, fake, query)).split("\n")
        assert lines[0] == "[search, lexical and semantic: 1 hit]"
        assert wanted in lines[2]
    minutes = [
        f"Item {number}: the committee noted the figures for district {number} and moved on." for number in range(11)
    ]
    minutes[8:] = ["A spaniel chased the postman down the lane.", "The terrier barked, and bit the courier's leg."] * 2
    session.store.put("\n".join(minutes), "notes")
    found = await search(session, fake, "dogs attacking mail carriers")
    assert "spaniel" in found
    assert "Item 0" not in found
