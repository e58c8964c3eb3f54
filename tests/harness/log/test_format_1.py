"""A session as version 0.1.0 stored it. Every later version must open it whole, so it is never made again."""

import json
import shutil
from pathlib import Path

import pytest

from harness.log.file import read_log
from harness.log.records import TODOS
from harness.project import Project
from harness.session.meters import read_meters
from harness.session.saved import list_sessions
from tests.fake import Call

SAMPLE = Path(__file__).with_name("format_1")


@pytest.fixture
async def sample(start, repo):
    shutil.copytree(SAMPLE, Project(repo).folder / "sessions" / "sample")
    return await start(resume="sample", fold=False)


async def test_its_state_is_all_there(sample, repo):
    history = sample.history
    assert (len(history.entries), len(history.branch.items), sample.journal.damaged_lines) == (63, 24, [])
    assert read_meters(sample).cost.dollars == pytest.approx(0.1103591)
    assert [todo.text for todo in history.branch.latest(TODOS)] == ["port the parser"]
    assert not history.queue
    assert list_sessions(Project(repo))[0].title == "Sample"
    assert sample.store.file("out:2").read_bytes() == b"bin\0ary"


async def test_it_goes_on_with_the_prefix_that_it_logged(sample, fake):
    fake.script([Call("read", path="out:1", offset=2_500, limit=1), Call("task", brief="More.", agent="explore-1")])
    assert (await sample.run("on")).outcome == "done"
    assert not fake.refused
    first, follow_up, last = fake.steps
    pin = next(entry for entry in map(json.loads, (SAMPLE / "log.jsonl").open()) if entry["type"] == "pin")
    assert [block["text"] for block in first.body["system"]] == pin["system"]
    for kept in ("Never touch the API.", "Use tabs.", "Port the parser.", "changed = 1", "Second answer, é."):
        assert kept in first.text
    assert "a wrong turn" not in first.text
    assert [block.kind for block in first.blocks].count("thinking") == 2
    assert "Nothing odd." in follow_up.text
    assert last.results[-2][0].endswith("\n2500")


async def test_kinds_that_titles_once_told_are_migrated_and_the_file_is_not_touched(sample):
    assert [item.title for item in sample.history.originals.values() if item.kind == "summary"] == ["summary"]
    assert [value.tool for value in sample.store.values.values()][:2] == ["bash", "bash"]
    await sample.run("on")
    assert sample.journal.path.read_bytes().startswith((SAMPLE / "log.jsonl").read_bytes())
    entries = sample.history.entries
    assert read_log(sample.journal.path).entries == entries
