"""Kills and failing requests at random. PLIMSOLL_FAULTS=full runs 200 kills and 1,000 steps."""

import json
import os
import random
import re
import subprocess
import threading
import time

import pytest

from tests.fake import REFS, Call, Say
from tests.support import COMMAND, write_source

FULL = os.environ.get("PLIMSOLL_FAULTS") == "full"
KILLS, STEPS = (200, 1_000) if FULL else (10, 150)
FAULTS = [429, 529, "reset", "stall", "early_end", "error_in_200", "malformed"]
FILE_LINES = 3_000


def version(number):
    return "".join(f"version {number} line {line}\n" for line in range(FILE_LINES))


@pytest.mark.timeout(1_800)
def test_a_killed_process_resumes_with_everything_that_it_acknowledged(fake, repo):
    dice, asked, places = random.Random(1), threading.Event(), set()
    write_source(repo / "big.py", 9_000)
    (repo / "data.txt").write_text(version(0))

    def respond(request):
        asked.set()
        now = int((repo / "data.txt").read_text().split()[1])
        edit = Call(
            "edit", path="data.txt", edits=[{"old": f"version {now} ", "new": f"version {now + 1} ", "all": True}]
        )
        read = Call("read", path="big.py", offset=dice.randrange(1, 9_000))
        if "You are a subagent" in request.text:
            return "Report." if len(request.results) > 2 else dice.choice([edit, read])
        return Say(
            "On.",
            [dice.choice([edit, read, read, Call("task", brief="Help."), Call("bash", command="seq 9999")])],
            "hm",
        )

    def checkpointed():
        return any(request.purpose == "checkpoint" for request in fake.requests)

    fake.respond, acknowledged, timing = respond, [], random.Random(2)
    for number in range(KILLS * 5):
        if number >= KILLS and checkpointed():  # on a slow machine that takes more rounds
            break
        arguments = [*COMMAND, "-p", f"<message {number}>", "-m", REFS["responses"], "--window", "32000"]
        arguments += ["--mode", "unrestricted", "--output-format", "stream-json", *(["-c"] if number else [])]
        asked.clear()
        with open(repo.parent / "events", "w+") as events:
            process = subprocess.Popen(arguments, cwd=repo, stdin=subprocess.DEVNULL, stdout=events)
            if number % 7 == 3:
                time.sleep(timing.random() * 0.8)  # during start-up
            else:
                assert asked.wait(60), "the resumed session sent no valid request"
                time.sleep(timing.random() * 0.4)
            assert process.poll() is None
            process.kill()
            process.wait()
            events.seek(0)
            lines = events.read().split("\n")[:-1]
        acknowledged += [event["text"] for event in map(json.loads, lines) if event["type"] == "prompt"]
        places.add(json.loads(lines[-1])["type"] if lines else "start")
        text = (repo / "data.txt").read_text()
        assert text == version(int(text.split()[1]))
    fake.respond = "done"
    arguments = [*COMMAND, "-p", "last", "-c"]
    assert subprocess.run(arguments, cwd=repo, stdin=subprocess.DEVNULL, capture_output=True).returncode == 0
    assert len(acknowledged) >= KILLS * 0.8 and all(message in fake.steps[-1].text for message in acknowledged)
    assert not fake.refused and len(places) > 1 and checkpointed()
    for path in set(repo.iterdir()) - {repo / "big.py"}:  # a kill just before a rename can leave a copy, but whole
        assert path.read_text() == version(int(path.read_text().split()[1]))


@pytest.mark.timeout(1_800)
@pytest.mark.parametrize("dialect", REFS)
async def test_failing_requests_change_nothing_and_no_tool_runs_twice(start, fake, repo, dialect):
    dice = random.Random(dialect)

    def respond(request):
        done = (
            max((int(n) for n in re.findall(r"did (\d+)", request.results[-1][0])), default=0) if request.results else 0
        )
        if done == STEPS:
            return "done"
        return Say("Next.", [Call("bash", command=f"echo {done + 1} >> ran; seq 150; echo did {done + 1}")], "hm")

    fake.respond, planned = respond, 0
    for after in range(STEPS * 5 // 4):
        if dice.random() < 0.2:
            kind = FAULTS[planned % len(FAULTS)]
            fake.fail(kind, after=after, **({"seconds": 1} if kind == "stall" else {}))
            planned += 1
    session = await start(
        model=REFS[dialect], window=48_000, timeouts={"idle_s": 0.2}, retries={"first_wait_s": 0, "longest_wait_s": 0}
    )
    assert (await session.run("go")).outcome == "done"
    assert (repo / "ran").read_text().split() == [str(number) for number in range(1, STEPS + 1)]
    assert len([request for request in fake.requests if request.fault]) > STEPS * 0.15 and not fake.refused
