import os

from harness.paths import data_dir
from tests.harness.undo.conftest import needs_sandbox
from tests.harness.undo.trees import bash, put, turn
from tests.support import Person, plimsoll


def stored_bytes():
    return sum({file.stat().st_ino: file.stat().st_size for file in data_dir().rglob("*") if file.is_file()}.values())


async def overwriting(start, fake, name, **flags):
    session = await start(person=Person(interactive=False), **flags)
    await turn(session, fake, bash(f"echo > {name}"))
    await session.close()
    return session


async def test_versions_go_with_their_session_or_when_freed(start, mode, fake, repo):
    for name in "ab":
        (repo / name).write_bytes(os.urandom(400_000))
    first, second = [await overwriting(start, fake, name, mode=mode) for name in "ab"]
    listing = plimsoll("snapshots", cwd=repo).stdout
    assert first.id in listing and second.id in listing and 800_000 < stored_bytes() < 1_100_000
    plimsoll("sessions", "--delete", first.id, cwd=repo)
    resumed = await start(resume=second.id, person=Person(interactive=False))
    await resumed.run("/undo")
    assert (repo / "b").stat().st_size == 400_000 and "is open" in plimsoll("snapshots", "--free", cwd=repo).stdout
    await resumed.run("/redo")
    await resumed.close()
    assert plimsoll("snapshots", "--free", cwd=repo).returncode == 0 and stored_bytes() < 100_000
    assert "have been freed" in plimsoll("--continue", "-p", "/undo", cwd=repo).stderr


async def test_the_oldest_sessions_make_room(start, fake, repo):
    sessions = []
    for name in "abc":
        (repo / name).write_bytes(os.urandom(400_000))
        sessions.append(await overwriting(start, fake, name, budgets={"undo_bytes": 1_100_000}))
    assert [(session.folder / "undo").exists() for session in sessions] == [False, True, True]


@needs_sandbox
async def test_a_turn_that_filled_the_share_does_not_hold_up_the_next(start, fake, repo):
    session = await start(budgets={"undo_bytes": 400_000}, person=Person(interactive=False))
    for name, size in (("a", 190_000), ("b", 50_000)):
        (repo / name).write_bytes(os.urandom(size))
    for name in "ab":
        await turn(session, fake, bash(f"rm {name}"))
    await session.run("/undo")
    assert (repo / "b").stat().st_size == 50_000


async def test_the_oldest_turns_make_room(start, mode, fake, repo):
    session = await start(mode=mode, budgets={"undo_bytes": 1_000_000}, person=Person(interactive=False))
    put(repo, {"a": "first"})
    for _ in range(8):
        before = (repo / "a").read_bytes()
        await turn(session, fake, bash("head -c 100000 /dev/urandom > a"))
    await session.run("/undo")
    assert (repo / "a").read_bytes() == before
    await session.run("/rewind 8")
    assert "have been freed" in session.frontend.shown and (repo / "a").read_bytes() == before
