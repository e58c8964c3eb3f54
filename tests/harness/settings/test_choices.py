"""What the user chose in a session holds when they come back to it."""

import pytest

from harness.log.entries import Charge
from tests.fake import Call
from tests.support import SONNET, plimsoll


async def left_after(start, *commands, **flags):
    session = await start(**flags)
    for command in (*commands, "hello"):
        await session.run(command)
    await session.close()
    return session


async def test_mode_cap_and_cache_come_back_and_are_named(start, fake, repo):
    await left_after(start, "/plan", "/cap 1", "/cache off", "/cache 1h")
    session = await start(resume="")
    assert "mode plan, a cap of $1.000, cache lifetime 1h, cache refreshes off" in session.frontend.shown
    fake.script(Call("write", path="a", content="a"))
    await session.run("write it")
    assert not (repo / "a").exists()
    assert session.handle.meters().cost.cap == 1
    assert session.frontend.seen(Charge)[0].lifetime_s == 3600


async def test_a_flag_wins_and_then_lasts(start):
    await left_after(start, "/plan", "/cap 1")
    await left_after(start, resume="", mode="ask")
    session = await start(resume="")
    assert (session.mode, session.settings.max_cost) == ("ask", 1)


@pytest.mark.parametrize("commands", [(), ("/plan", "/mode unrestricted")])
async def test_unrestricted_never_comes_back_by_itself(start, commands):
    await left_after(start, *commands, mode="unrestricted")
    session = await start(resume="")
    assert session.mode == "auto"
    assert "unrestricted" not in session.modes


async def test_a_rewind_and_a_new_task_keep_them_and_another_session_has_its_own(start):
    other = await left_after(start, "/mode ask")
    session = await start()
    for command in ("hello", "/plan", "/cap 2"):
        await session.run(command)
    session.frontend.answers.append("yes")
    await session.run("/rewind 1")
    await session.run("/new")
    await session.handle.resume(other.id)
    states = [(each.mode, each.settings.max_cost) for each in (session, *session.frontend.switched)]
    assert states == [("plan", 2), ("plan", 2), ("ask", None)]


def test_an_added_folder_lasts_while_it_exists(fake, repo):
    (extra := repo.parent / "extra").mkdir()
    plimsoll("-p", "hello", "--model", SONNET, "--add-dir", "../extra", cwd=repo)
    fake.script(Call("write", path="../extra/a", content="a"))
    assert f"the added folder {extra}" in plimsoll("-p", "write", "--continue", cwd=repo).stderr
    (extra / "a").unlink()
    extra.rmdir()
    done = plimsoll("-p", "on", "--continue", cwd=repo)
    assert done.returncode == 0
    assert "is no longer a folder" in done.stderr
