"""One task that every route has to finish."""

import pytest

from tests.fake import Call, Say
from tests.support import write_source


def script_long_task(fake, repo):
    """It passes the checkpoint line of a 16K window, and then writes `done.txt`."""
    for number in range(6):
        write_source(repo / f"part{number}.py", 140, f"p{number}")
        fake.script(Say(calls=Call("read", path=f"part{number}.py"), thinking="Next part."))
    fake.script(Call("write", path="done.txt", content="é\n"), "Finished.")


async def finish_long_task(start, fake, repo, **flags):
    script_long_task(fake, repo)
    session = await start(**{"model": None, "window": 16_000} | flags)
    await session.run("Read every part, then write done.txt")
    assert not fake.refused, session.frontend.shown
    assert (repo / "done.txt").read_text() == "é\n", session.frontend.shown
    assert "checkpoint" in [seen.purpose for seen in fake.requests]
    assert fake.steps[2].usage.read >= fake.steps[1].usage.prompt - 128
    return session


async def failure_of(opening):
    """What the user is told when the first turn of this session fails."""
    ended = await (await opening).run("Hello")
    assert ended.outcome == "failed"
    return ended.message


@pytest.fixture
def no_vendor_keys(fake, monkeypatch):
    for name in fake.env():
        monkeypatch.delenv(name)
