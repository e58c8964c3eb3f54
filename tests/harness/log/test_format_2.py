"""A session as commit 4dcb693 stored it, with a checkpoint and a sweep. It is never made again."""

import shutil
from pathlib import Path

import pytest

from harness.log.entries import Rewrite
from harness.project import Project
from harness.session.meters import read_meters
from tests.fake import Call
from tests.support import plimsoll

SAID = ("Never touch the API.", "First answer.", "Port the parser.", "Second answer, é.", "Third answer.")


@pytest.fixture
def folder(repo):
    folder = Project(repo).folder / "sessions" / "sample"
    shutil.unpack_archive(Path(__file__).with_name("format_2.tar.gz"), folder, filter="data")
    return folder


def reasons(session):
    return [entry.reason for entry in session.history.entries if isinstance(entry, Rewrite)]


async def test_it_opens_whole_and_goes_on_with_its_thinking_and_its_pointers(folder, start, fake):
    session = await start(resume="sample", fold=False)
    history = session.history
    assert (len(history.entries), len(history.branch.items), session.journal.damaged_lines) == (74, 37, [])
    assert reasons(session) == ["checkpoint", "sweep"]
    assert read_meters(session).cost.dollars == pytest.approx(0.19041)
    fake.script(Call("read", path="out:4"))
    await session.run("on")
    first, last = fake.steps
    assert not fake.refused
    assert all(text in first.text for text in SAID)
    assert [block.text for block in first.blocks if block.kind == "thinking"] == ["a late thought"]
    assert "b0_value_249 " in last.results[-1][0]


async def test_what_its_sweep_left_can_fold_and_its_file_keeps_its_bytes(folder, start, fake):
    logged = (folder / "log.jsonl").read_bytes()
    fake.advance(86_400)
    session = await start(resume="sample", budgets={"fold_tokens": 1_000})
    await session.run("on")
    assert reasons(session) == ["checkpoint", "sweep", "fold"]
    assert not fake.refused
    assert all(text in fake.steps[-1].text for text in SAID)
    assert session.journal.path.read_bytes().startswith(logged)


@pytest.mark.parametrize(("command", "shown"), [("report", "$0.19"), ("export", "Second answer, é.")])
def test_commands_read_it(folder, repo, fake, command, shown):
    assert shown in plimsoll(command, "sample", cwd=repo).stdout
