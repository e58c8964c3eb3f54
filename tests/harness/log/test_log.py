import errno
import os
import random
import stat

import pytest

from harness.errors import UserError
from harness.log.entries import FORMAT, Item
from harness.log.file import read_log
from harness.log.history import History
from harness.log.sessions import delete_session, find_session
from harness.project import Project
from harness.session.saved import list_sessions
from tests.fake import Call, Say
from tests.support import write_source


@pytest.fixture
async def saved(start, fake, repo):
    """A closed session with thinking, calls, a stub and a stored value."""
    write_source(repo / "a.py", 100)
    read = Say("Reading.", [Call("read", path="a.py")], "hm")
    fake.script(read, Call("bash", command="seq 30000"), read, "Café done.")
    session = await start()
    await session.run("first message")
    await session.run("second message, é")
    await session.close()
    return session


async def test_an_unused_session_leaves_nothing_and_a_used_one_is_private(start, saved, home):
    await (await start()).close()
    assert [summary.id for summary in list_sessions(Project(saved.root))] == [saved.id]
    ours = [*saved.folder.rglob("*"), saved.folder, saved.folder.parent]
    assert len(ours) > 4
    assert not [path for path in ours if stat.S_IMODE(path.stat().st_mode) & 0o077]


async def test_zeros_and_a_torn_last_line_lose_no_good_record(start, fake, saved):
    lines = saved.journal.path.read_bytes().splitlines(keepends=True)
    torn = next(line for line in lines if "é".encode() in line)
    damaged = b"".join([*lines[:6], b"\0" * 300, *lines[6:], torn[: torn.index("é".encode()) + 1]])
    saved.journal.path.write_bytes(damaged)
    session = await start(resume="")
    assert session.history.branch.items == saved.history.branch.items
    assert "damaged at line 7" in session.frontend.shown
    assert (await session.run("third message")).outcome == "done"
    assert not fake.refused
    await session.close()
    assert session.journal.path.read_bytes().startswith(damaged + b"\n")
    assert History(read_log(session.journal.path).entries).branch.items == session.history.branch.items


async def test_any_lost_line_still_resumes_with_a_valid_request(start, fake, saved):
    lines = saved.journal.path.read_bytes().splitlines(keepends=True)
    for lost in range(len(lines)):
        saved.journal.path.write_bytes(b"".join([*lines[:lost], lines[lost][:20] + b"\n", *lines[lost + 1 :]]))
        session = await start(resume="")
        assert (await session.run("on")).outcome == "done"
        assert not fake.refused
        assert "first message" in fake.steps[-1].text
        assert "second message" in fake.steps[-1].text
        results = [text for text, _ in fake.steps[-1].results]
        assert not any("already in view" in text for text in results) or "a_value_50 " in fake.steps[-1].text
        await session.close()


async def test_the_reader_takes_any_bytes(saved, tmp_path):
    whole, path = saved.journal.path.read_bytes(), tmp_path / "fuzzed.jsonl"
    for seed in range(500):
        dice, data = random.Random(seed), bytearray(whole)
        places = [dice.randrange(100, len(data) - 100) for _ in range(dice.randrange(1, 6))]
        for at in places:
            data[at : at + dice.randrange(9)] = dice.choice([dice.randbytes(4), b"\0\0", b"\n", b"9", b"[" * 3000, b""])
        path.write_bytes(data)
        entries = read_log(path).entries
        assert len(History(entries).entries) >= len(saved.history.entries) - 2 * len(places)


async def test_a_log_from_a_newer_version_is_left_alone(start, saved):
    newer = saved.journal.path.read_bytes().replace(b'"format":%d' % FORMAT, b'"format":%d' % (FORMAT + 1), 1)
    saved.journal.path.write_bytes(newer)
    with pytest.raises(UserError, match="Upgrade to open it"):
        await start(resume="")
    assert saved.journal.path.read_bytes() == newer
    assert "Upgrade" in list_sessions(Project(saved.root))[0].title


async def test_an_open_session_cannot_be_opened_or_deleted_but_can_be_forked(start, saved):
    first = await start(resume="")
    with pytest.raises(UserError, match="open in another process"):
        await start(resume="")
    with pytest.raises(UserError, match="open in another process"):
        delete_session(saved.folder)
    copy = await start(resume=saved.id, fork=True)
    assert copy.history.branch.items == first.history.branch.items
    await first.close()
    delete_session(find_session(Project(saved.root), saved.id[-6:]))
    assert copy.store.file("out:1").read_text().endswith("30000\n")
    assert not saved.folder.exists()


@pytest.mark.parametrize("room", range(0, 2_600, 130))
async def test_a_full_disk_stops_the_turn_and_loses_nothing(start, fake, saved, monkeypatch, room):
    session = await start(resume="")
    write, log = os.write, session.journal.path

    def filling(descriptor, data):
        nonlocal room
        if not os.path.samestat(os.fstat(descriptor), log.stat()):
            return write(descriptor, data)
        if room <= 0:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        room -= (written := write(descriptor, data[:room]))
        return written

    fake.respond = lambda request: Call("bash", command=f"echo {len(request.results)}")
    with monkeypatch.context() as patch:
        patch.setattr(os, "write", filling)
        try:
            message = (await session.run("third")).message
        except UserError as error:
            message = str(error)
    assert "No space left on device" in message
    fake.respond = "fine"
    assert (await session.run("fourth")).outcome == "done"
    assert not fake.refused
    await session.close()
    again = await start(resume="")
    assert again.history.branch.items == session.history.branch.items
    assert [item.message.text for item in session.frontend.seen(Item) if item.source == "user"][-1] == "fourth"


async def test_an_entry_that_lacks_only_its_line_end_does_not_come_back(start, saved, monkeypatch):
    session = await start(resume="")
    write = os.write

    def all_but_the_line_end(descriptor, data):
        if data == b"\n":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(descriptor, data[:-1])

    with monkeypatch.context() as patch, pytest.raises(UserError, match="No space"):
        patch.setattr(os, "write", all_but_the_line_end)
        session.notice("refused")
    session.notice("kept")
    assert read_log(session.journal.path) == (session.history.entries, [])


async def test_the_listing_follows_the_log_and_its_index_can_be_deleted(start, fake, saved):
    (before,) = list_sessions(Project(saved.root))
    assert (before.title, before.messages, before.dollars) == ("first message", 2, pytest.approx(fake.bill))
    (saved.folder / "summary.json").unlink()
    assert list_sessions(None) == [before]
    await (await start(resume="")).run("/rename New name")
    assert list_sessions(Project(saved.root))[0].title == "New name"
