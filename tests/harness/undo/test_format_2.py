"""Two sessions and their repository, as commit 4dcb693 left them. It is never made again.

In the first, a sandboxed turn changed files and committed on a new branch, and a second turn was undone. The other had
no sandbox, and was killed in a command.
"""

import contextlib
import json
import shutil
import sqlite3
import subprocess
import zlib
from pathlib import Path

import pytest

from harness.project import Project
from tests.harness.undo.trees import LINES, git
from tests.support import plimsoll

OLD_ROOT = b"/tmp/sample/repo".ljust(160, b"_")


@pytest.fixture
def repo(tmp_path):
    """The paths in the data are absolute. This one is as long, so it takes their place with no other byte changed."""
    return Path(f"{tmp_path.resolve()}/repo".ljust(len(OLD_ROOT), "_"))


@pytest.fixture
def stored(repo, tmp_path, fake):
    """The sessions' ids by their first message."""
    subprocess.run(["tar", "xzpf", Path(__file__).with_name("format_2.tar.gz"), "--no-same-owner"], cwd=tmp_path)
    (tmp_path / "repo").rename(repo)
    (folder := Project(repo).folder).parent.mkdir(parents=True)
    shutil.move(tmp_path / "project", folder)
    for file in folder.glob("sessions/*/undo/versions.db"):
        with contextlib.closing(sqlite3.connect(file)) as database, database:
            for name, data in database.execute("SELECT id, data FROM blobs WHERE form = 1").fetchall():
                moved = zlib.compress(zlib.decompress(data).replace(OLD_ROOT, bytes(repo)))
                database.execute("UPDATE blobs SET data = ? WHERE id = ?", (moved, name))
    for file in (file for file in folder.rglob("*") if file.is_file() and file.suffix != ".db"):
        file.write_bytes(file.read_bytes().replace(OLD_ROOT, bytes(repo)))
    logs = {log.parent.name: map(json.loads, log.read_text().splitlines()) for log in folder.glob("*/*/log.jsonl")}
    return {next(entry["text"] for entry in log if entry["type"] == "prompt"): name for name, log in logs.items()}


def test_its_turns_can_be_redone_and_undone(stored, repo):
    def run(command):
        done = plimsoll("--resume", stored["first"], "-p", command, cwd=repo)
        assert done.returncode == 0, done

    run("/redo")
    assert (repo / "second").read_text() == "2\n" and git(repo, "tag") == "v1\n"
    (repo / "a.txt").write_text((repo / "a.txt").read_text() + "mine\n")
    run("/undo")
    run("/undo")
    assert (repo / "a.txt").read_text() == f"{LINES}mine\n" and (repo / "large").read_text() == "0123456789" * 500_000
    assert git(repo, "branch") == "* main\n" and git(repo, "status", "-s") == " M a.txt\n?? large\n?? started\n"


def test_its_killed_turn_is_undone(stored, repo):
    done = plimsoll("--resume", stored["killed"], "-p", "/undo also started", cwd=repo)
    assert (repo / "precious").read_text() == "rows" and not (repo / "started").exists(), done
