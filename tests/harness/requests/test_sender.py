import socket

import pytest

from agent.provider import ProviderError
from harness.events import ReplyDropped, Waiting
from harness.log.entries import Notice
from harness.requests.retries import after_failure
from harness.session.meters import cost_meter
from harness.settings.schema import Retries
from tests.fake import Call
from tests.support import MODELS, Person

LONG = "Keep the harbour log in order. " * 1500


@pytest.mark.parametrize("dialect", MODELS)
async def test_every_failure_is_retried_and_charged_and_no_tool_runs_twice(start, fake, repo, dialect):
    session = await start(model=MODELS[dialect])
    faults = (429, 529, "reset", "early_end", "error_in_200", "malformed")
    for fault in faults:
        fake.fail(fault)
    fake.script(Call("bash", command="echo x >> ran"), "ok")
    assert (await session.run("go")).outcome == "done"
    charges = session.history.charges
    assert (repo / "ran").read_text() == "x\n" and [bool(charge.error) for charge in charges] == [True] * 6 + [
        False
    ] * 2
    assert charges[0].dollars == 0 and not any(charge.miss for charge in charges)
    assert sum(bool(event.until) for event in session.frontend.seen(Waiting)) == len(faults)
    assert len(session.frontend.seen(ReplyDropped)) >= len(faults)
    for at in (3, 4):  # the two faults that cannot take the reply's opening with them
        assert charges[at].usage.prompt == pytest.approx(fake.requests[at].usage.prompt, rel=0.3)
    assert charges[4].usage.read == charges[4].usage.prompt or dialect == "chat"  # the try before has cached it


def test_waits_grow_with_jitter_and_retry_after_is_capped():
    def wait(failures, luck=0.0, **options):
        error = ProviderError("transient", "", **options)
        return after_failure(error, Retries(), failures=failures, here=failures, models=1, proven=True, luck=luck)

    assert [wait(failures).wait_s for failures in (1, 2, 3, 9)] == [0.5, 1, 2, 60] and wait(10) is None
    assert 1 < wait(3, luck=1).wait_s < 2
    assert [wait(1, retry_after_s=asked).wait_s for asked in (7, 86_400)] == [7, 60]


async def test_a_dead_server_gets_few_tries(start):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        endpoints = {"dead": {"base_url": f"http://127.0.0.1:{closed.getsockname()[1]}", "protocol": "messages"}}
        session = await start(model="dead/claude-sonnet-5-6", endpoints=endpoints, person=Person(interactive=False))
        ended = await session.run("go")
    assert ended.outcome == "failed" and "Cannot reach" in ended.message and len(session.history.charges) == 3


async def test_a_bad_key_is_not_retried(start, fake):
    session = await start()
    fake.fail(401)
    assert (await session.run("go")).outcome == "failed" and len(fake.requests) == 1 and not session.frontend.questions


async def test_with_no_standby_the_person_chooses(start, fake):
    session = await start(retries={"first_wait_s": 0, "attempts": 3})
    fake.fail(529, times=6)
    session.frontend.answers += ["retry", "anthropic/claude-opus-5-6"]
    assert (await session.run("go")).outcome == "done"
    assert [seen.model for seen in fake.requests] == ["claude-sonnet-5-6"] * 6 + ["claude-opus-5-6"]
    assert "claude-opus-5-6" in cost_meter(session).fallback


@pytest.mark.parametrize(("flavour", "window"), [("bare", 4096), ("vllm", 128_000)])
async def test_a_silently_cut_prompt_is_explained_once(start, fake, flavour, window):
    fake.flavour = flavour
    session = await start(model=MODELS["chat"])
    await session.run("short")
    fake.script(Call("bash", command="seq 2000"), Call("bash", command="seq 2000"), "ok")
    fake.fail("truncate", times=None)
    await session.run(LONG)
    [told] = [notice for notice in session.frontend.seen(Notice) if notice.topic == "cut"]
    assert "OLLAMA_CONTEXT_LENGTH" in told.text and session.window.size == window
    assert any(charge.usage.prompt == 4096 and not charge.estimate for charge in session.history.charges)
