import json

import pytest

from harness.session.meters import cost_meter
from tests.agent.providers.sdk_types import departures
from tests.fake import Call, Say
from tests.support import MODELS, plimsoll

PAGES = [("https://example.com/a", "Ships"), ("https://example.com/b", "Load\nlines")]
SEARCH = Call("search", query="plimsoll line", web=True)


@pytest.mark.parametrize(("dialect", "fast"), [("messages", "claude-haiku-5-5"), ("responses", "gpt-6-luna")])
async def test_a_search_is_a_side_request_with_sources_and_a_fee(start, fake, dialect, fast):
    session = await start(model=MODELS[dialect])
    session.frontend.answers.append("always")
    fake.on_search = Say("It marks the load.", pages=PAGES)
    fake.script(SEARCH, "ok")
    await session.run("The secret plan is to keep the harbour log. " * 300)
    first, search, second = fake.requests
    assert (search.model, search.tools) == (fast, ["web_search"]) and "secret plan" not in search.text
    assert not departures(dialect, search.body) and not search.usage.write
    [(text, is_error)] = second.results
    assert "It marks the load." in text and not is_error
    assert text.index("https://example.com/b Load lines") < text.index("https://example.com/a")
    assert second.extends(first) and second.usage.read == first.usage.prompt
    meter = cost_meter(session)
    assert meter.dollars == pytest.approx(fake.bill) and search.dollars > 0.01 and meter.fallback is None
    assert "Cache miss" not in session.frontend.shown

    [question] = session.frontend.questions
    assert "$0.01" in question.reason and [option.key for option in question.options] == ["always", "no"]
    later = await start(model=MODELS[dialect])
    fake.script(SEARCH, "ok")
    await later.run("again")
    assert not later.frontend.questions and not later.frontend.results[0].is_error


async def test_an_endpoint_without_it_is_not_offered_it_and_local_search_still_works(start, fake):
    for dialect in ("chat", "messages"):
        session = await start(model=MODELS[dialect])
        fake.script(Call("search", query="tide"), "ok")
        await session.run("go")
        [spec] = [tool for tool in session.history.pin.tools if tool.name == "search"]
        assert ("web" in spec.schema["properties"]) == (dialect == "messages")
        assert "Nothing is outside the window" in fake.steps[-1].results[0][0] and not session.frontend.questions


async def test_an_answer_from_memory_or_a_failure_is_an_error_and_the_turn_goes_on(start, fake):
    session = await start(permissions={"allow": ["fetch(web-search)"]})
    fake.on_search = "I remember that it is a shoe."
    fake.fail(400, purpose="search", after=1, message="Web search is not enabled for this organization")
    fake.script(SEARCH, SEARCH, "ok")
    assert (await session.run("go")).outcome == "done"
    (memory, failed), (refusal, also_failed) = fake.steps[-1].results
    assert failed and also_failed and "shoe" not in memory and "not enabled" in refusal


async def test_the_cap_counts_the_fee(start, fake):
    session = await start(model="anthropic/claude-haiku-5-5", permissions={"allow": ["fetch(*)"]}, max_cost=0.005)
    fake.script(SEARCH, "ok")
    await session.run("go")
    assert fake.bill < 0.005 and "search" not in {seen.purpose for seen in fake.requests}


def test_print_mode_needs_the_rule(fake, repo):
    fake.script(SEARCH, "ok", SEARCH, "ok")
    denied = plimsoll("-p", "go", "--model", MODELS["messages"], cwd=repo)
    assert "--allow 'fetch(web-search)'" in denied.stderr and len(fake.requests) == 2
    flags = ["--allow", "fetch(web-search)", "--output-format", "json"]
    run = plimsoll("-p", "go", "--model", MODELS["messages"], *flags, cwd=repo)
    assert json.loads(run.stdout)["dollars"] == pytest.approx(sum(seen.dollars for seen in fake.requests[2:]))
    assert "search" in plimsoll("report", cwd=repo).stdout


async def test_a_search_goes_on_without_a_limit_that_is_refused(start, fake):
    session = await start(model=MODELS["responses"])
    session.frontend.answers.append("always")
    fake.refuses = {"max_tool_calls": "Unsupported parameter: max_tool_calls"}
    fake.script(SEARCH, "ok")
    await session.run("go")
    assert "https://example.com/line" in fake.steps[-1].results[0][0]
    assert "refuses a limit on searches" in session.frontend.shown
