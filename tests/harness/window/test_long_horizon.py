"""Long sessions in small and large windows, with a summariser that is of no use."""

import itertools

import pytest

from harness.log.entries import Rewrite
from tests.fake import REFS, Call, Say
from tests.support import write_source

RULE = "Never rename anything in the public API."


def work(window):
    """Growing talk, reads, re-reads, huge outputs and failures, for ever."""
    for number in itertools.count():
        read = Call("read", path=f"f{number % 7}.py", offset=1 + number % 3 * 1_200)
        yield Say("Thinking aloud. " * (window // 300), [read, Call("read", path=f"f{(number + 3) % 7}.py")], "hmm")
        yield read
        yield [
            Call("bash", command=f"seq {number} 60000"),
            Call("edit", path="f0.py", edits=[{"old": "?", "new": "!"}]),
        ]
        yield f"Round {number} is done."


@pytest.mark.parametrize(("window", "dialect"), [(8_000, "chat"), (32_000, "responses"), (200_000, "messages")])
async def test_the_goal_and_every_detail_survive_ten_checkpoints(start, fake, repo, window, dialect):
    for number in range(7):
        write_source(repo / f"f{number}.py", 3_600, f"f{number}")
    fake.window, fake.on_checkpoint = window, "Stuff happened."
    session = await start(model=REFS[dialect], models={REFS[dialect]: {"window": window}})
    fake.script(Call("bash", command="echo the staging port is $((48000 + 213))"), "The codeword is marzipan.")
    await session.run(RULE)
    replies = work(window)
    fake.respond = lambda request: next(replies)
    for turn in range(200):
        assert (await session.run(f"Go on with round {turn}.")).outcome == "done"
        if len(session.frontend.seen(Rewrite)) >= 10:
            break
    assert len(session.frontend.seen(Rewrite)) >= 10
    assert "48213" not in fake.steps[-1].text

    fake.script([Call("search", query="staging port"), Call("search", query="marzipan")], "ok")
    await session.run("What were the port and the codeword?")
    (port, _), (codeword, _) = fake.steps[-1].results[-2:]
    assert "48213" in port
    assert "The codeword is marzipan." in codeword
    assert all(RULE in request.text for request in fake.steps)
    assert not fake.refused
    assert max(request.tokens for request in fake.requests) <= window
