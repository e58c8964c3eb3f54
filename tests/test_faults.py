"""Kills and failing requests at random. PLIMSOLL_FAULTS=full runs 200 kills, 1,000 steps and the opt-in tests."""

import json
import os
import random
import re
import signal
import subprocess
import threading
import time

import pytest

from harness.log.sessions import session_folders
from harness.project import Checkout
from harness.requests.chatgpt.login import current_login, login_locked
from tests.fake import REFS, Call, Say
from tests.harness.importing.test_import import bulky, pi_log
from tests.harness.requests.test_chatgpt import expire, openai, sign_in  # noqa: F401
from tests.harness.worktrees.repositories import git
from tests.support import COMMAND, plimsoll, write_source

FULL = os.environ.get("PLIMSOLL_FAULTS") == "full"
KILLS, STEPS = (200, 1_000) if FULL else (10, 100)
FAULTS = [429, 529, "reset", "stall", "early_end", "error_in_200", "malformed"]
WITH_INCREMENTS = [("messages", True), ("responses", True)]
FILE_LINES = 3_000
SIDE_KILLS = 25  # each during merges, imports and renewals of a login
opt_in = pytest.mark.skipif(not FULL, reason="set PLIMSOLL_FAULTS=full")


def version(number):
    return "".join(f"version {number} line {line}\n" for line in range(FILE_LINES))


@pytest.mark.timeout(1_800)
def test_a_killed_process_resumes_with_everything_that_it_acknowledged(fake, repo):
    dice, asked, summarising, places = random.Random(1), threading.Event(), threading.Event(), set()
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

    def summarise(request):
        summarising.set()
        return "A summary."

    fake.respond, fake.on_checkpoint, acknowledged, timing = respond, summarise, [], random.Random(2)
    for number in range(KILLS):
        arguments = [*COMMAND, "-p", f"<message {number}>", "-m", REFS["responses"], "--window", "32000"]
        arguments += ["--output-format", "stream-json", *(["-c"] if number else [])]
        asked.clear()
        summarising.clear()
        with open(repo.parent / "events", "w+") as events:
            process = subprocess.Popen(arguments, cwd=repo, stdin=subprocess.DEVNULL, stdout=events)
            if number % 7 == 3:
                time.sleep(timing.random() * 0.8)  # during start-up
            elif number % 7 == 5:
                assert summarising.wait(300), "the session came to no checkpoint"
                time.sleep(timing.random() * 0.1)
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
    assert len(acknowledged) >= KILLS * 0.8
    assert all(message in fake.steps[-1].text for message in acknowledged)
    assert not fake.refused
    assert len(places) > 1
    for path in set(repo.iterdir()) - {repo / "big.py"}:  # a kill just before a rename can leave a copy, but whole
        assert path.read_text() == version(int(path.read_text().split()[1]))


@pytest.mark.timeout(1_800)
@pytest.mark.parametrize(("dialect", "increments"), [*((name, False) for name in REFS), *WITH_INCREMENTS])
async def test_failing_requests_change_nothing_and_no_tool_runs_twice(start, fake, repo, dialect, increments):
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
    shortcuts = {"increments": increments, "gzip": increments}
    session = await start(
        model=REFS[dialect],
        window=48_000,
        timeouts={"idle_s": 0.2},
        retries={"first_wait_s": 0, "longest_wait_s": 0},
        endpoints={"anthropic": shortcuts, "openai": shortcuts},
    )
    assert (await session.run("go")).outcome == "done"
    assert (repo / "ran").read_text().split() == [str(number) for number in range(1, STEPS + 1)]
    assert len([request for request in fake.requests if request.fault]) > STEPS * 0.15 and not fake.refused
    assert increments == (len([step for step in fake.steps if step.sent.continues]) > STEPS / 2)


@opt_in
@pytest.mark.timeout(1_800)
def test_a_killed_merge_leaves_whole_files_that_undo_takes_back(fake, repo):
    files, timing, partial = [repo / f"{number}.txt" for number in range(300)], random.Random(3), 0
    for file in files:
        file.write_text("old\n" * 500)
    git(repo, "init")
    git(repo, "add", ".")
    git(repo, "-c", "user.name=Test", "-c", "user.email=test@example.invalid", "commit", "-m", "files")

    def respond(request):
        if "You are a subagent" in request.text:
            return "Report." if request.results else Call("bash", command="sed -i s/old/new/ *.txt")
        return Say("On.", [Call("task", brief="Renew them.", agent="general", worktree=True)])

    for _ in range(SIDE_KILLS):
        fake.respond = respond
        process = subprocess.Popen([*COMMAND, "-p", "go", "-m", REFS["messages"]], cwd=repo, stdin=subprocess.DEVNULL)
        while files[0].read_text().startswith("old"):
            assert process.poll() is None
            time.sleep(0.001)
        time.sleep(timing.random() * 0.03)
        process.kill()
        process.wait()
        texts = {file.read_text() for file in files}
        assert texts <= {"old\n" * 500, "new\n" * 500}
        partial += len(texts) > 1
        assert plimsoll("-c", "-p", "/undo", cwd=repo).returncode == 0
        assert {file.read_text() for file in files} == {"old\n" * 500}
    assert partial and not fake.refused


@opt_in
@pytest.mark.timeout(1_800)
def test_a_killed_import_leaves_a_whole_session_or_none(fake, repo):
    log, project, dice = pi_log(repo / "pi.jsonl", 600, bulky), Checkout.at(repo).project, random.Random(1)
    assert plimsoll("import", log, cwd=repo).returncode == 0  # so that the next is as quick as the rest
    began = time.monotonic()
    assert plimsoll("import", log, cwd=repo).returncode == 0
    whole_s, drafts = time.monotonic() - began, set()
    for _ in range(SIDE_KILLS):
        with subprocess.Popen([*COMMAND, "import", log], cwd=repo, stdout=subprocess.DEVNULL) as process:
            time.sleep(whole_s * dice.uniform(0.2, 1.1))
            process.kill()
        drafts.update(project.folder.glob("importing/*"))
    assert drafts and plimsoll("import", log, cwd=repo).returncode == 0
    assert not list(project.folder.glob("importing/*"))
    for folder in session_folders(project):
        fake.script(Call("search", query="turn_3_mark"))
        assert plimsoll("-p", "go on", "--resume", folder.name, cwd=repo).returncode == 0
        assert all(f"Rule {turn}: keep" in fake.steps[-1].text for turn in range(600))
        assert "output of turn_3_mark" in fake.steps[-1].results[-1][0]


@opt_in
@pytest.mark.timeout(1_800)
async def test_a_kill_around_a_renewal_never_ends_the_login(openai, repo):  # noqa: F811
    await sign_in()
    dice, spent = random.Random(1), threading.Event()
    openai.on_refresh = lambda: (spent.set(), time.sleep(dice.random() * 0.05))
    for number in range(SIDE_KILLS):
        with login_locked():
            expire()
        spent.clear()
        with subprocess.Popen([*COMMAND, "-p", "Hi"], cwd=repo, stdin=subprocess.DEVNULL, process_group=0) as process:
            # Every other kill comes at any time, and the rest just as the old token is spent.
            assert spent.wait(dice.random() * 2 if number % 2 else 60) or number % 2
            time.sleep(dice.random() * 0.05)
            os.killpg(process.pid, dice.choice([signal.SIGKILL, signal.SIGINT, signal.SIGHUP]))
        with login_locked():
            assert current_login().refresh_token == openai.refresh
    assert plimsoll("-p", "Hi", cwd=repo).returncode == 0 and openai.refreshes > SIDE_KILLS // 2
