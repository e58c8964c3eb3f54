"""Undo takes back the agent's work and nobody else's."""

import asyncio
import os
import random

import pytest

from harness.events import Answer
from tests.fake import Call
from tests.harness.undo.conftest import needs_sandbox
from tests.harness.undo.trees import LINES, Gate, agree, bash, edit, put, tree, turn, while_it_runs
from tests.support import Person, until


@needs_sandbox
@pytest.mark.needs_reports
async def test_what_the_user_saves_while_a_command_runs_stays(unattended, fake, repo):
    put(repo, {"shared": LINES, "notes": "old", "gone": "old"})
    gate = Gate(repo)

    async def user():
        await asyncio.sleep(0.5)  # nobody is quicker
        put(repo, {"shared": (repo / "shared").read_text() + "mine\n", "notes": "mine", "made/mine": "mine"})
        (repo / "gone").unlink()

    command = f"sed -i 's/line 2$/agent/' shared; mkdir made; exec 3> made/log; {gate.wait}; echo late >&3"
    await while_it_runs(unattended, fake, gate, bash(command), do=user)
    assert unattended.frontend.results[-1].text.endswith("Changed: made/log (new), shared")
    await unattended.run("/undo")
    left = {os.path.relpath(path, repo): data for path, (_, data) in tree(repo).items() if data is not None}
    assert left == {"shared": f"{LINES}mine\n".encode(), "notes": b"mine", "made/mine": b"mine"}


async def test_what_changes_while_only_a_job_runs(either, reported, fake, repo):
    gate = Gate(repo)

    def user(request):
        put(repo, {"mine": "mine"})
        gate.open()
        return Call("job", id=1)

    await turn(either, fake, bash(f"{gate.wait}; touch built", background=True), user, bash("touch own"))
    await either.run("/undo")
    if not reported:  # nobody can tell whose they are
        assert "[ ] built: delete (changed while only a job was running)" in either.frontend.shown
        assert sorted(map(os.path.basename, tree(repo))) == ["built", "mine"]
        await either.run("/redo")
        await either.run("/undo also built")
    assert list(tree(repo)) == [str(repo / "mine")]


async def test_a_row_in_doubt_can_be_taken(start, fake, repo):
    session, gate = await start(mode="unrestricted"), Gate(repo)
    job = bash(f"{gate.wait}; mkdir out; touch out/built", background=True)
    await turn(session, fake, job, lambda request: gate.open() or Call("job", id=1))
    await agree(session, "/undo", Answer("yes", left_out=()))
    assert [row.kind for row in session.frontend.questions[-1].checklist] == ["no"] and not tree(repo)


@needs_sandbox
@pytest.mark.needs_reports
async def test_what_a_job_does_after_its_turn_can_be_undone(unattended, fake, repo):
    put(repo, {"precious": "work"})
    gate = Gate(repo)
    await turn(unattended, fake, bash(f"{gate.wait}; rm precious; sleep 60", background=True))
    await turn(unattended, fake, bash("touch second"))
    gate.open()
    await until(lambda: not (repo / "precious").exists())
    await unattended.run("/undo")
    assert not tree(repo)
    await unattended.run("/undo")
    assert (repo / "precious").read_text() == "work"


@needs_sandbox
@pytest.mark.needs_reports
@pytest.mark.needs_own_disk
async def test_undoing_a_file_that_a_job_holds_open_is_not_the_jobs_change(unattended, fake, repo):
    await turn(unattended, fake, bash("exec > log; echo serving; sleep 60", background=True))
    await until(lambda: (repo / "log").exists() and (repo / "log").read_text())
    await unattended.run("/undo")
    await unattended.run("/undo")
    assert not tree(repo) and "nothing to undo" in unattended.frontend.shown


async def test_what_a_second_session_does_while_a_command_runs_stays(start, either, mode, fake, repo):
    other, gate = await start(mode=mode, person=Person(interactive=False)), Gate(repo)
    put(repo, {"a": "old"})

    async def second():
        await turn(other, fake, edit("a", "old", "new"), bash("touch theirs"))

    await while_it_runs(either, fake, gate, bash(f"{gate.wait}; touch own"), do=second)
    await either.run("/undo")
    assert sorted(map(os.path.basename, tree(repo))) == ["a", "theirs"] and (repo / "a").read_text() == "new"
    await other.run("/undo")
    assert list(tree(repo)) == [str(repo / "a")] and (repo / "a").read_text() == "old"


NAMES = ["a", "b", "d", "d/a", "d/e", "d/e/f", "é f", "$'odd\\377\\n'", ".hidden", "build", "build/x"]
COMMANDS = [
    "rm -rf {0}",
    "mkdir -p {0}",
    "mv {0} {1}",
    "ln -s $RANDOM {0}",
    "rm -rf {0}; ln -s nowhere {0}",
    "test -L {0} || chmod {mode} {0}",
    "test -L {0} || printf '{data}' >> {0}",
    "rm -rf {0}; printf '{data}' > {0}",
    "cp -a {0} {1}",
    "test -f {0} && sed -i 's/^/x/' {0}",
    "test -f {0} && truncate -s 1 {0}",
]
SEEDS = range(int(os.environ.get("PLIMSOLL_SEEDS", "2")))


def random_command(rng):
    first, second = (name if name.startswith("$") else f"'{name}'" for name in rng.sample(NAMES, 2))
    data = "".join(rng.choices(["x", "\\r\\n", "\\n", "\\0", "\\377"], k=rng.randrange(8)))
    return rng.choice(COMMANDS).format(first, second, mode=rng.choice([700, 755, 750]), data=data)


def random_call(rng):
    if rng.random() < 0.25:
        path = rng.choice(["a", "d/a", "n/e/w", "text"])
        return rng.choice([Call("write", path=path, content=f"{rng.random()}\n"), edit("text", "start", "start x")])
    return bash(f"{random_command(rng)} # {rng.random()}")


def seed_files(root):
    put(root, {name: f"start\r\n{name}" for name in ("a", "d/a", "d/e/f", "text", "build/x")} | {"shared": LINES})


@pytest.mark.parametrize("seed", SEEDS)
async def test_undo_then_redo_is_exact(either, fake, repo, seed):
    rng = random.Random(seed)
    seed_files(repo)
    states = [tree(repo)]
    for _ in range(5):
        await turn(either, fake, *(random_call(rng) for _ in range(rng.randrange(1, 6))))
        states += [tree(repo)] if tree(repo) != states[-1] else []
    assert len(states) > 2
    for command, expected in (("/undo", states[-2::-1]), ("/redo", states[1:])):
        for state in expected:
            await either.run(command)
            assert tree(repo) == state, either.frontend.shown


class Others:
    """A user and a second session. Each thing that they do is also done to a copy, which the agent never touches."""

    def __init__(self, rng, repo, copy, session, fake):
        self.rng, self.roots, self.session, self.fake = rng, (repo, copy), session, fake

    async def act(self, *, user):
        rng, text = self.rng, f"{self.rng.random()}\n"
        by_user = user and rng.random() < 0.6
        name, line = f"{'user' if by_user else 'second'}-{rng.randrange(3)}/f", 12 if by_user else 22
        command = rng.choice(
            [
                f"mkdir -p {name[:-2]}; printf '{text}' >> {name}",
                f"rm -rf {name[:-2]}",
                f"mkdir -p {name[:-2]}; printf '{text}' > {name}.new; mv {name}.new {name}",
                *[f"sed -i '{line}s/.*/{text.strip()}/' shared"] * (2 if user else 0),
            ]
        )
        for root in self.roots[0 if by_user else 1 :]:
            await (await asyncio.create_subprocess_shell(command, cwd=root)).wait()
        if not by_user:
            await turn(self.session, self.fake, bash(command))


@pytest.mark.parametrize("seed", SEEDS)
async def test_undo_leaves_exactly_the_work_of_others(start, either, mode, reported, fake, repo, tmp_path, seed):
    """With no reports nobody can tell a user's save from a running command's, so there the user waits for it to end."""
    rng, copy = random.Random(seed), tmp_path / "copy"
    seed_files(repo)
    seed_files(copy)
    others = Others(rng, repo, copy, await start(mode=mode, person=Person(interactive=False)), fake)
    await turn(either, fake, bash("sleep 600", background=True))

    async def meanwhile():
        await asyncio.sleep(0.2)
        for _ in range(rng.randrange(1, 3)):
            await others.act(user=reported)

    for _ in range(turns := 4):
        gate, shared = Gate(repo), f"sed -i '2s/.*/{rng.random()}/' shared"
        before, after = (rng.choice([shared, random_command(rng), random_command(rng)]) for _ in range(2))
        calls = [random_call(rng) for _ in range(rng.randrange(3))]
        await while_it_runs(either, fake, gate, *calls, bash(f"{before}; {gate.wait}; {after}"), do=meanwhile)
        await others.act(user=True)
    for _ in range(turns + 1):
        await either.run("/undo")
    expected = {path.replace(str(copy), str(repo)): state for path, state in tree(copy).items()}
    assert tree(repo) == expected, either.frontend.shown


@needs_sandbox
async def test_a_process_that_is_slow_to_exit_is_not_taken_for_another_program(unattended, fake, repo):
    """Linux says that it is gone, then frees its memory, and only then closes its files."""
    program = "import os; held = b'x' * 500_000_000; os.write(1, b'late'); os.kill(os.getpid(), 9)"
    put(repo, {"slow.py": program})
    await turn(unattended, fake, bash("exec python slow.py > log"))
    await unattended.run("/undo")
    assert os.listdir(repo) == ["slow.py"], unattended.frontend.shown
