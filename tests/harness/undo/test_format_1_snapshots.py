"""Two sessions and their snapshots, as version 0.1.0 stored them for /tmp/sample/repo. It is never made again.

In the first, one turn edited a.txt and ran a command, and a second turn was undone. The other was killed in a command.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path

import msgspec
import pytest

from harness.project import Project
from tests.harness.undo.trees import LINES
from tests.support import Person, plimsoll

OLD_ROOT = b"/tmp/sample/repo"


@pytest.fixture
def stored(repo, tmp_path):
    """The sessions' ids by their first message. The paths in the data are absolute, so they are moved to `repo`."""
    subprocess.run(["tar", "xzpf", Path(__file__).with_name("format_1.tar.gz"), "--no-same-owner"], cwd=tmp_path)
    folder, root = Project(repo).folder, os.fsencode(repo)
    folder.parent.mkdir(parents=True)
    shutil.move(tmp_path / "project", folder)

    def git(*arguments, given=None):
        command = ["git", "--git-dir", folder / "snapshots", *arguments]
        return subprocess.run(command, input=given, capture_output=True, check=True).stdout

    def moved(blob):
        edits = msgspec.msgpack.decode(git("cat-file", "blob", blob))
        data = msgspec.msgpack.encode([[path.replace(OLD_ROOT, root), *sides] for path, *sides in edits])
        return git("hash-object", "-w", "--stdin", given=data).strip()

    for baseline in (folder / "snapshots/open").iterdir():
        known = msgspec.msgpack.decode(baseline.read_bytes())
        baseline.write_bytes(msgspec.msgpack.encode({path.replace(OLD_ROOT, root): known[path] for path in known}))
    ids = {}
    for log in folder.glob("sessions/*/log.jsonl"):
        data = log.read_bytes().replace(OLD_ROOT, root)
        entries = list(map(json.loads, data.splitlines()))
        for blob in [
            entry["data"]["edits"] for entry in entries if entry.get("topic") in ("undo.changes", "undo.moves")
        ]:
            data = data.replace(blob.encode(), moved(blob))
        log.write_bytes(data)
        ids[next(entry["text"] for entry in entries if entry["type"] == "prompt")] = log.parent.name
    return ids


async def test_its_turns_can_be_redone_reviewed_and_undone(stored, start, repo):
    session = await start(resume=stored["first"], fork=True, person=Person(interactive=False))
    await session.run("/redo")
    assert (repo / "second").read_text() == "2\n" and not (Project(repo).folder / "snapshots").exists()
    assert {"a.txt", "data.db", "second"} <= {diff.path for diff in await session.handle.changes("session")}
    (repo / "a.txt").write_text((repo / "a.txt").read_text() + "mine\n")
    await session.run("/undo")
    await session.run("/undo")
    assert (repo / "a.txt").read_text() == "".join(LINES.splitlines(keepends=True)[:20]) + "mine\n"
    assert (repo / "data.db").read_bytes() == b"\0\1\2" and (repo / "many/54").read_text() == "file 54\n"
    assert os.access(repo / "run.sh", os.X_OK) and not (repo / "new").exists() and not (repo / "second").exists()


def test_a_killed_turn_is_undone_after_the_other_session_is_deleted(stored, repo):
    assert plimsoll("sessions", "--delete", stored["first"], cwd=repo).returncode == 0
    assert not (Project(repo).folder / "snapshots").exists()
    # Unpacking touched the files long after the kill, so they are in doubt.
    done = plimsoll("--resume", stored["killed"], "-p", "/undo also .", cwd=repo)
    assert (repo / "precious").read_text() == "rows" and not (repo / "started").exists(), done
    assert "agent" in (repo / "a.txt").read_text()
