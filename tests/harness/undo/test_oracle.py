"""Random mixes of the agent, subagents, a job and the user, on a busy CPU, with delays at each of our own steps.

What is on disk and in git is read here, with none of the product's code. Even seeds have writes reported, odd ones not.
"""

import asyncio
import functools
import os
import random
import re
import subprocess
import sys
import time

import pytest

from harness.assembly.launch import Launch, open_session
from harness.changes import announced, recorder, repositories, restore, snapshot, tracker, unobserved, working_copy
from harness.changes import worktree as task_worktree
from harness.events import Answer
from harness.repo import watch
from harness.sandbox import observer
from tests.fake import Call
from tests.harness.permissions.conftest import can_sandbox
from tests.harness.subagents.test_subagents import is_child
from tests.harness.undo.test_attribution import random_call, random_command, seed_files
from tests.harness.undo.trees import Gate, bash, commit, edit, git, put, tree
from tests.support import SONNET, Person, inside, until
from tools import planned_write

FIRST_SEED = int(os.environ.get("PLIMSOLL_FIRST_SEED", "0"))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("PLIMSOLL_SEEDS", "4")))
STEPS = {
    observer.Observer: "_decide",
    announced.Announced: "before_write before_named wrote settle _look",
    repositories.Repositories: "watch settle _state",
    unobserved.Unobserved: "begin end catch_up",
    snapshot.Snapshot: "take changes update",
    watch.Watch: "catch_up",
    recorder.Recorder: "_strike_off",
    tracker.Tracker: "_settle _account_for",
    planned_write.PlannedWrite: "apply",
    restore._Mover: "clear put",
    working_copy.WorkingCopy: "make remember changes remove",
    task_worktree.Worktree: "work merge discard remove",
}


class Agreeable(Person):
    async def ask(self, question):
        self.questions.append(question)
        return Answer(next(option.key for option in question.options if option.key in ("once", "yes", "rest")))


@pytest.fixture(params=SEEDS)
def rng(request):
    return random.Random(request.param)


@pytest.fixture
def mode(request, rng, reports):
    confined = request.node.callspec.params["rng"] % 2 == 0 or not reports
    if confined and not can_sandbox():
        pytest.skip("needs the Linux sandbox")
    return "auto" if confined else "unrestricted"


@pytest.fixture(autouse=True)
def meanwhile(rng, monkeypatch):
    """A list of things that the user does at our steps. Each is given the step's name and arguments."""
    acts, delays = [], random.Random(rng.random())

    def delayed(step):
        @functools.wraps(step)
        def run(*arguments, **named):
            for act in list(acts):
                act(step.__name__, arguments)
            time.sleep(delays.choice([0.002, 0.01, 0.08]) if delays.random() < 0.04 else 0)
            result = step(*arguments, **named)
            time.sleep(delays.choice([0.002, 0.01, 0.08]) if delays.random() < 0.04 else 0)
            return result

        return run

    for owner, names in STEPS.items():
        for name in names.split():
            monkeypatch.setattr(owner, name, delayed(getattr(owner, name)))
    monkeypatch.setattr(announced, "LOOK_S", 0.002)
    monkeypatch.setattr(announced, "MOVED_BYTES", rng.choice([0, 10_000]))
    monkeypatch.setattr(snapshot, "WALKED_PATHS", rng.choice([12, 12, 2_000]))
    spin = "pass" if os.getloadavg()[0] > 1.5 * os.cpu_count() else "while True: pass"  # it may be busy already
    with subprocess.Popen([sys.executable, "-S", "-c", spin]) as load:
        yield acts
        load.kill()


def shell(command, folder):
    subprocess.run(["bash", "-ec", command], cwd=folder, check=True, capture_output=True)


def whole(repo):
    asked = ("for-each-ref refs/heads refs/tags", "stash list --format=%H", "ls-files -s", "symbolic-ref HEAD")
    return tree(repo), [git(repo, *question.split()) for question in asked]


def texts(*folders):
    return b"\n".join(data for folder in folders for _, data in tree(folder).values() if isinstance(data, bytes))


class User:
    """Each change to a file is also made to a copy, which no agent touches."""

    def __init__(self, rng, repo, tmp_path):
        self.rng, self.repo, self.copy, self.other = rng, repo, tmp_path / "copy", tmp_path / "other"
        self.refs, self.count = {}, 0
        for folder in (repo, self.copy):
            seed_files(folder)
            put(folder, {".gitignore": "build\n__pycache__\n*.out\n"})
        commit(repo, {name: (repo / name).read_bytes().decode() for name in ("a", "text", "shared", ".gitignore")})
        git(repo, "worktree", "add", "-qb", "theirs", str(self.other))
        self.first = whole(repo)[1]
        self._note_refs()

    def change_files(self):
        self.count += 1
        name, text = f"user-{self.rng.randrange(2)}", f"user {self.count}"
        command = self.rng.choice(
            [
                f"mkdir -p {name}; echo {text} >> {name}/f",
                f"rm -rf {name}",
                f"mkdir -p {name}; echo {text} > {name}/new; mv {name}/new {name}/f",
                f"sed -i '20s/.*/{text}/' shared",
                f"echo {text} >> shared",
            ]
        )
        for folder in (self.repo, self.copy):
            shell(command, folder)

    def use_git(self):
        self.count += 1
        work = f"echo {self.count} > mine; git add mine; git commit -qm mine"
        name = f"theirs-{self.count}"
        shell(
            self.rng.choice([work, f"git switch -qc {name}; {work}", f"git tag {name}", f"git branch {name}"]),
            self.other,
        )
        self._note_refs()

    def check(self):
        """All that they did is there."""
        assert self._refs() == self.refs
        for path, (_, data) in tree(self.copy).items():
            if "/user-" in path and data is not None:
                assert open(path.replace(str(self.copy), str(self.repo)), "rb").read() == data  # noqa: SIM115
        assert (self.repo / "shared").read_text().split("\n")[15:] == (self.copy / "shared").read_text().split("\n")[
            15:
        ]

    def _refs(self):
        return git(self.repo, "for-each-ref", "refs/heads/theirs*", "refs/tags/theirs*")

    def _note_refs(self):
        self.refs = self._refs()


def agents_command(rng):
    name = f"agent-{rng.randrange(10**6)}"
    with_git = [f"git add a text; git commit -qm {name}", f"git switch -qc {name}", f"git tag {name}"]
    with_git += [f"echo {name} >> text; git stash push -q -- text", f"git branch {name}"]
    return rng.choice([random_command(rng)] * 4 + [rng.choice(with_git)] * 2 + [f"sed -i '2s/.*/{name}/' shared"])


def subagents_work(rng, made):
    """For a worktree. Each call leaves a word that exists nowhere else."""
    word = f"made-{rng.randrange(10**9)}"
    made.append(word.encode())
    identity = "-c user.name=test -c user.email=test@example.invalid"
    nested = f"git init -q {word}; (cd {word}; echo {word} > f; git add f; git {identity} commit -qm f)"
    commands = [
        f"echo {word} > {word}",
        f"echo {word} > {word}.out",
        f"mkdir -p target; echo {word} > target/{word}.out",
    ]
    commands += [nested, f"echo {word} >> text", f"echo {word} > {word}; git add {word}; git commit -qm {word}"]
    return rng.choice([*map(bash, commands), Call("write", path=f"{word}.out", content=word)])


async def play(session, fake, rng, user, reported):
    """One turn. With no reports nobody can tell a user's save from a command's, so there they save between calls."""
    gate, made, child = Gate(user.repo), [], []
    before = random_command(rng) if rng.random() < 0.5 else agents_command(rng).replace("shared", "/dev/null")
    calls = [bash(f"{before}; {gate.wait}; {agents_command(rng)}")]
    calls += [rng.choice([random_call(rng), bash(agents_command(rng))]) for _ in range(rng.randrange(3))]
    if (roll := rng.random()) < 0.6:
        apart = roll < 0.3
        child += [subagents_work(rng, made) if apart else bash(agents_command(rng)) for _ in range(2)]
        calls.append(Call("task", brief="Go.", worktree=apart))
    rng.shuffle(calls)
    fake.respond = lambda request: replies.pop(0) if (replies := child if is_child(request) else calls) else "done"
    turn = asyncio.create_task(session.run("go"))
    await until(lambda: gate.is_reached or turn.done())
    for act in rng.sample([user.use_git, user.change_files if reported else user.use_git], rng.randrange(1, 3)):
        await asyncio.to_thread(act)
    gate.open()
    assert (await turn).outcome == "done"
    return made


async def test_every_undo_keeps_the_users_work_and_can_be_taken_back(
    start, fake, repo, tmp_path, rng, mode, reported, meanwhile
):
    user, job, made = User(rng, repo, tmp_path), Gate(repo), []
    session = await start(mode=mode, person=Agreeable())
    fake.script(bash(f"{job.wait}; for n in 1 2 3; do echo $n > job-$n; sleep 0.03; done", background=True), "done")
    await session.run("go")
    for number in range(turns := 3):
        if rng.random() < 0.5 or number == turns - 1:
            job.open()
        made += await play(session, fake, rng, user, reported)
        user.change_files()
    fake.respond = lambda request: "done"
    await until(lambda: not any(row.running for row in session.jobs.rows()))
    await session.turns.wait()
    user.check()
    kept = texts(repo, session.folder / "kept") + await asyncio.to_thread(saved_by_undo, session)
    assert [word for word in made if word not in kept] == [], session.frontend.shown

    states = [whole(repo)]
    while "nothing to undo" not in session.frontend.shown and len(states) < 3 * turns:
        await session.run("/undo")
        user.check()
        states += [whole(repo)] if "nothing to undo" not in session.frontend.shown else []
    files, asked = states[-1]
    files = {path: state for path, state in files.items() if reported or "/job-" not in path}
    expected = {path.replace(str(user.copy), str(repo)): state for path, state in tree(user.copy).items()}
    assert files == expected and asked[1:] == user.first[1:], session.frontend.shown
    assert "agent-" not in asked[0] and user.first[0].split("\n")[0] in asked[0], session.frontend.shown
    for state in states[-2::-1]:
        await session.run("/redo")
        assert whole(repo) == state, session.frontend.shown

    typed = []

    def type_into_it(step, arguments):
        if step in ("clear", "put") and os.path.isfile(path := arguments[1].path) and not os.path.islink(path):
            with open(path, "ab") as file:
                file.write(word := b"typed %d." % len(typed))
            typed.append(word)

    meanwhile.append(type_into_it)
    await session.run("/undo")
    meanwhile.clear()
    assert [word for word in typed if word not in texts(repo)] == []


def saved_by_undo(session):
    """A merged line that the agent then overwrote is in the diffs that were shown."""
    return "\n".join(getattr(event, "diff", "") or "" for event in session.frontend.events).encode()


async def test_a_merge_or_a_discard_loses_nothing(fake, repo, tmp_path, rng, mode):
    user, made, person = User(rng, repo, tmp_path), [], Agreeable()
    session = inside(await open_session(Launch(repo, {"model": SONNET, "mode": mode}, worktree="job"), person), person)
    try:
        calls = [subagents_work(rng, made) for _ in range(rng.randrange(1, 4))]
        fake.script(*calls, edit("shared", f"line {rng.choice([2, 19])}\n", "task\n"), "done")
        await session.run("go")
        for _ in range(rng.randrange(3)):
            rng.choice([user.change_files, user.use_git])()
        if rng.random() < 0.5:
            git(repo, "commit", "-qam", "mine", "--allow-empty")
        before = tree(repo)
        for verb in rng.choice([["merge"], ["discard"], ["merge", "discard"]]):
            await session.run(f"/worktree {verb}")
    finally:
        await session.close()
        await session.connections.close()
    if "Merged into" in person.shown:
        put(
            user.copy,
            {"shared": (repo / "shared").read_text()}
            if "task\n" in (repo / "shared").read_text().split("\n", 15)[-1]
            else {},
        )
    else:
        assert tree(repo) == before
    user.check()
    if command := re.search(r"To get it back: (.*)", person.shown):
        assert not session.root.exists(), person.shown
        shell(command[1], repo)
    kept = texts(repo, session.root, repo.with_name("repo-job"))
    assert [word for word in [*made, b"task\n"] if word not in kept] == [], person.shown
