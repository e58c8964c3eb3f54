"""Ways in which undo, and the guards round it, could lose work."""

import asyncio
import fcntl
import gzip
import mmap
import os
import re
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import pytest

from harness.changes import announced, restore, snapshot, versions
from harness.changes.outside_saves import OutsideSaves
from harness.errors import UserError
from harness.paths import data_dir
from harness.repo import watch
from harness.sandbox.confinement import Confined
from tests.fake import Call
from tests.harness.subagents.test_subagents import cast
from tests.harness.undo.conftest import needs_sandbox
from tests.harness.undo.trees import LINES, Gate, agree, bash, commit, edit, git, put, tree, turn, while_it_runs
from tests.support import COMMAND, SONNET, Person, plimsoll, until
from tools.planned_write import PlannedWrite

SERVER = """
import sqlite3, sys
database = sqlite3.connect("app.db", isolation_level=None)
database.executescript("PRAGMA journal_mode = WAL; CREATE TABLE rows (who)")
for line in sys.stdin:
    database.execute("INSERT INTO rows VALUES ('server')")
    print(flush=True)
"""


def stored_bytes(session):
    return sum(file.stat().st_size for file in session.folder.glob("undo/*"))


@needs_sandbox
@pytest.mark.parametrize("command", ["mv data datasets", "rm -rf data"])
@pytest.mark.needs_reports
async def test_a_change_that_happens_long_after_it_is_announced(unattended, fake, repo, monkeypatch, command):
    decide = Confined.on_write

    def slowly(confined, write, pid):
        answer = decide(confined, write, pid)
        time.sleep(1.3 if write.path.startswith(str(repo)) else 0)
        return answer

    monkeypatch.setattr(Confined, "on_write", slowly)
    put(repo, {"data/1": "one"})
    before = tree(repo)
    await turn(unattended, fake, bash(command))
    await unattended.run("/undo")
    assert tree(repo) == before


@pytest.fixture(params=[None, "/dev/shm"], ids=["the session's disk", "another disk"])
async def on_either_disk(request, start, repo):
    with tempfile.TemporaryDirectory(dir=request.param or repo) as folder:
        yield await start(root=Path(folder), person=Person(interactive=False))


@needs_sandbox
@pytest.mark.needs_reports
async def test_a_move_copies_nothing_and_has_no_limit(on_either_disk, fake, monkeypatch):
    unattended, repo = on_either_disk, on_either_disk.root
    monkeypatch.setattr(versions, "FILE_BYTES", 3_500_000)
    put(repo, {"data/notes": LINES})
    for name, size in (("large", 3_000_000), ("huge", 4_000_000)):
        (repo / "data" / name).write_bytes(os.urandom(size))
    before = tree(repo)
    await turn(unattended, fake, bash("mv data datasets && mv datasets/huge top"))
    after = tree(repo)
    assert (repo / "top").exists() and stored_bytes(unattended) < 500_000
    for command, expected in (("/undo", before), ("/redo", after), ("/undo except data", None), ("/redo", after)):
        await unattended.run(command)
        assert expected in (None, tree(repo)), unattended.frontend.shown
    await turn(unattended, fake, bash("rm -r datasets; rm top"))
    assert os.listdir(repo) == ["top"] and "could not be saved" in unattended.frontend.results[-1].text
    await unattended.run("/rewind 2 files")
    assert tree(repo) == before


async def test_a_move_past_the_snapshots_limit_goes_back(start, fake, repo, monkeypatch):
    monkeypatch.setattr(snapshot, "COPIED_BYTES", 10)
    put(repo, {"data/big": LINES})
    before, session = tree(repo), await start(mode="unrestricted", person=Person(interactive=False))
    await turn(session, fake, bash("mv data datasets"))
    await session.run("/undo")
    assert tree(repo) == before


@needs_sandbox
@pytest.mark.parametrize("place", ["node_modules/x", "made/.git/x"])
async def test_a_file_that_is_moved_out_of_sight_is_saved_first(unattended, fake, repo, monkeypatch, place):
    monkeypatch.setattr(announced, "MOVED_BYTES", 0)
    put(repo, {"package.json": "{}", "node_modules/m.js": "", "precious": "work"})
    put(repo, {"tidy.sh": f"git init -q made; mv precious {place} && rm {place}"})
    await turn(unattended, fake, bash("sh tidy.sh"))
    assert not (repo / "precious").exists()
    await unattended.run("/undo")
    assert (repo / "precious").read_text() == "work"


async def test_a_large_file_that_an_undo_removes_comes_back(either, fake, repo, monkeypatch):
    monkeypatch.setattr(versions, "FILE_BYTES", 100)
    monkeypatch.setattr(snapshot, "COPIED_BYTES", 100)
    await turn(either, fake, bash("seq 1000 > results"))
    after = tree(repo)
    await either.run("/undo")
    assert not tree(repo) and "/redo reverses this" in either.frontend.shown
    await either.run("/redo")
    assert tree(repo) == after


async def waiting_behind_a_subagent(session, fake, repo, call, do):
    gate = Gate(repo)
    cast(
        fake,
        [Call("task", brief="Go.", background=True)],
        lambda request: "Done." if request.results else bash(gate.wait),
    )
    await asyncio.wait([running := asyncio.create_task(session.run("go"))], timeout=0)
    await until(lambda: gate.is_reached and not session.turns.busy)
    cast(fake, [call], lambda request: "Done.")
    session.submit("go on")
    await until(lambda: session.executor.changing._waiters)
    do()
    gate.open()
    await running
    await until(
        lambda: not session.subagents_busy and not session.turns.busy and not session.executor.changing.locked()
    )
    await session.turns.wait()


@needs_sandbox
async def test_a_save_while_an_edit_waits_for_the_lock_stays(session, fake, repo):
    put(repo, {"a": LINES})
    save = lambda: put(repo, {"a": f"{LINES}mine\n"})  # noqa: E731
    await waiting_behind_a_subagent(session, fake, repo, edit("a", "line 2\n", "agent\n"), save)
    assert "agent" in (repo / "a").read_text()
    await agree(session, "/undo")
    assert (repo / "a").read_text() == f"{LINES}mine\n"


@needs_sandbox
async def test_a_write_that_waited_is_judged_again(session, fake, repo, home):
    write = Call("write", path="out/new", content="x")
    await waiting_behind_a_subagent(session, fake, repo, write, lambda: (repo / "out").symlink_to(home))
    assert not (home / "new").exists() and "outside the workspace" in session.frontend.questions[0].reason


async def test_saves_just_before_and_after_an_edit_stay(unattended, fake, repo, monkeypatch):
    def saving_after(step, line):
        def run(*arguments, **named):
            result = step(*arguments, **named)
            put(repo, {"a": (repo / "a").read_text() + line})
            return result

        return run

    monkeypatch.setattr(announced.Announced, "before_named", saving_after(announced.Announced.before_named, "before\n"))
    monkeypatch.setattr(PlannedWrite, "apply", saving_after(PlannedWrite.apply, "after\n"))
    put(repo, {"a": LINES})
    await turn(unattended, fake, edit("a", "line 2\n", "agent\n"))
    await unattended.run("/undo")
    assert (repo / "a").read_text() == f"{LINES}before\nafter\n"


async def test_a_database_that_a_server_has_open_is_left_alone(either, fake, repo):
    with subprocess.Popen([sys.executable, "-c", SERVER], cwd=repo, stdin=-1, stdout=-1, bufsize=0) as server:

        def serve(count):
            for _ in range(count):
                server.stdin.write(b"\n")
                server.stdout.readline()

        serve(1)
        insert = "import sqlite3; c = sqlite3.connect('app.db'); c.execute('INSERT INTO rows VALUES (1)'); c.commit()"
        await turn(either, fake, bash(f'python -c "{insert}" && touch other'))
        await either.run("/undo also .")
        assert "app.db-wal (another program has it open)" in either.frontend.shown and (repo / "other").exists()
        await either.run("/undo")
        serve(50)
        server.kill()
    database = sqlite3.connect(repo / "app.db")
    assert database.execute("SELECT count(*) FROM rows").fetchone() == (52,) and not (repo / "other").exists()
    database.close()


def test_an_undo_that_is_killed_can_be_finished_or_taken_back(fake, repo):
    put(repo, dict.fromkeys("abcd", "old"))
    before = tree(repo)
    fake.script(bash("sed -i s/old/new/ *; echo work > z"))
    plimsoll("-p", "go", "--model", SONNET, "--mode", "unrestricted", cwd=repo)
    after = tree(repo)
    dying = "from harness.changes import restore; import os; restore._Mover.put = lambda *_: os._exit(9)"
    command = [sys.executable, "-c", f"{dying}; from plimsoll.__main__ import main; main()", "-c", "-p", "/undo"]
    assert subprocess.run(command, cwd=repo, stdin=subprocess.DEVNULL, capture_output=True).returncode == 9
    assert not (repo / "z").exists() and "cut short" in plimsoll("-c", "-p", "/redo", cwd=repo).stderr
    assert tree(repo) == after and plimsoll("-c", "-p", "/undo", cwd=repo) and tree(repo) == before


async def test_a_save_during_an_undo_stays(unattended, fake, repo, monkeypatch):
    put(repo, {"a": "old"})
    await turn(unattended, fake, bash("echo new | tee a b"))
    unlock = restore._unlock
    monkeypatch.setattr(restore, "_unlock", lambda step: put(repo, dict.fromkeys("ab", "mine")) or unlock(step))
    await unattended.run("/undo")
    assert [(repo / name).read_text() for name in "ab"] == [
        "mine"
    ] * 2 and "just been changed" in unattended.frontend.shown


@needs_sandbox
@pytest.mark.skipif(os.uname().machine != "x86_64", reason="only there can a call be made again")
@pytest.mark.needs_own_disk
@pytest.mark.parametrize("name", ["SIGVTALRM", "SIGUSR1", "SIGCHLD"])
async def test_a_signal_makes_no_call_fail(unattended, fake, repo, name):
    program = f"""import os, signal, time
signal.signal(signal.{name}, lambda *_: None)
if "{name}" == "SIGVTALRM":
    signal.setitimer(signal.ITIMER_VIRTUAL, 1000, 1000)
if not (sender := os.fork()):
    while not os.kill(os.getppid(), signal.{name}):
        time.sleep(0.001)
for number in range(400):
    os.mkdir(f"{{number}}.new"), os.rename(f"{{number}}.new", str(number))
os.kill(sender, 9)
"""
    put(repo, {"make.py": program})
    await turn(unattended, fake, bash("python make.py"))
    assert len(os.listdir(repo)) == 401, unattended.frontend.results[-1].text


@pytest.fixture
async def watched(start, fake, repo, monkeypatch):
    """A session with no sandbox, in a workspace that counts as too large to walk. It has the paths that it visits."""
    monkeypatch.setattr(snapshot, "WALKED_PATHS", 20)
    put(repo, {f"d{number // 10}/{number}": "old" for number in range(50)})
    session, walk = await start(mode="unrestricted", person=Person(interactive=False)), snapshot.walk
    await turn(session, fake, bash("touch first"))
    session.visited = []
    monkeypatch.setattr(
        snapshot, "walk", lambda *given: (session.visited.append(each) or each for each in walk(*given))
    )
    return session


async def test_with_no_reports_only_what_the_watcher_names_is_looked_at(watched, fake, repo):
    before, looks = tree(repo), []
    commands = ["echo new > d1/11; mkdir -p x/y", "echo 1 > x/y/z; rm -r d2; mkdir d2", "echo 2 > d2/new; mv d3 x/"]
    counting = lambda call: lambda request: looks.append(len(watched.visited)) or call  # noqa: E731
    await turn(watched, fake, bash("touch first"), *map(counting, map(bash, commands)), bash("rm x/d3/30"))
    assert looks[2] - looks[0] < 40
    await watched.run("/undo")
    assert tree(repo) == before


@pytest.mark.parametrize("trouble", ["no marker", "odd name", "overflow"])
async def test_a_watcher_that_fails_costs_only_a_walk(watched, fake, repo, monkeypatch, trouble):
    before, command = tree(repo), "rm d1/11"
    if trouble == "no marker":
        monkeypatch.setattr(watch.Watch, "_take", lambda self: set())
        monkeypatch.setattr(watch, "PATIENCE_S", 0.01)
    elif trouble == "odd name":
        command = f"touch $'\\377'; {command}"
    else:  # the kernel's queue fills while Plimsoll is stopped
        flood = "[open(f'd0/{number % 2}').close() for number in range(40_000)]"
        command = f'kill -{signal.SIGSTOP} {os.getpid()}; python -c "{flood}"; {command}; kill -CONT {os.getpid()}'
    await turn(watched, fake, bash(command))
    assert "d1/11 (deleted)" in watched.frontend.results[-1].text
    await watched.run("/undo")
    assert tree(repo) == before


async def test_a_write_to_mapped_memory_is_undone(watched, fake, repo):
    mapped = "import mmap; file = open('d1/11', 'r+b'); mmap.mmap(file.fileno(), 0)[:] = b'new'"
    await turn(watched, fake, bash(f'python -c "{mapped}"'))
    await watched.run("/undo")
    assert (repo / "d1/11").read_text() == "old"


@pytest.mark.parametrize("still_mapped", [False, True])
async def test_what_the_user_wrote_to_mapped_memory_comes_back(watched, fake, repo, still_mapped):
    with open(repo / "d1/11", "r+b") as file:
        memory = mmap.mmap(file.fileno(), 0)

    def write(request):
        memory[:] = b"own"  # a page that is dirty already moves no time
        if not still_mapped:
            memory.close()
        return bash("rm d1/11")

    memory[:] = b"one"
    await turn(watched, fake, bash("sleep 0.05"), bash("touch second"), write)
    await watched.run("/undo")
    assert (repo / "d1/11").read_text() == "own"


@needs_sandbox
@pytest.mark.needs_reports
@pytest.mark.parametrize(("then", "by_rename"), [("echo late >&3", False), ("true", False), ("echo late >&3", True)])
async def test_a_save_into_a_file_that_a_command_holds_open_stays(unattended, fake, repo, monkeypatch, then, by_rename):
    put(repo, {"a": "old\n"})
    gate, done = Gate(repo), []
    for name in ("held", "_hear"):
        step = getattr(OutsideSaves, name)
        monkeypatch.setattr(OutsideSaves, name, lambda *given, step=step: (step(*given), done.append(step.__name__))[0])

    async def save():
        await until(lambda: "held" in done)
        done.clear()
        put(repo, {"draft" if by_rename else "a": "the user's\n"})
        if by_rename:
            (repo / "draft").replace(repo / "a")
        await until(lambda: by_rename or "_hear" in done)

    put(repo, {"hold.sh": f"exec 3<> a; echo early >&3; {gate.wait}; {then}"})
    await while_it_runs(unattended, fake, gate, bash("sh hold.sh"), do=save)
    await unattended.run("/undo")
    assert (repo / "a").read_text() == "the user's\n"
    await unattended.run("/redo")
    await unattended.run("/undo also a")
    assert (repo / "a").read_text() == "old\n"


@needs_sandbox
async def test_a_commands_own_opens_are_not_taken_for_a_save(unattended, fake, repo):
    script = """exec 3>> a; echo 1 >> a; sleep 0.1; (echo 2; echo 3 >> /dev/stdout) >> a & echo 4 >> a; wait
exec 4>> b; sleep 0.1; ln b twin; echo 5 >> twin
exec 5> draft; mv draft c; echo 6 >> c; sleep 0.1; exec 5>&-; echo 7 >> c
"""
    put(repo, {"own.sh": script, **dict.fromkeys("abc", "old\n")})
    before = tree(repo)
    await turn(unattended, fake, bash("sh own.sh"))
    await unattended.run("/undo")
    assert tree(repo) == before, unattended.frontend.shown


@pytest.mark.parametrize("command", ["rm target/debug/*.csv", "rm -rf target", "rm -rf target/debug/deps"])
async def test_what_is_deleted_in_a_build_comes_back(either, fake, repo, command):
    put(repo / "target/debug", {".cargo-lock": "", "results.csv": "mine", "deps/a.rlib": "built"})
    (repo / "target/debug/deps/link").symlink_to("a.rlib")
    before = tree(repo)
    await turn(either, fake, bash(f"touch target/debug/draft; rm target/debug/draft; {command}"))
    after, whole = tree(repo), command.endswith("target")
    await either.run("/undo" if whole else "/undo also target")
    assert tree(repo) == before != after, either.frontend.shown
    await either.run("/redo")
    assert tree(repo).items() >= after.items() and not [data for _, data in tree(repo).values() if data and whole]


@pytest.mark.parametrize("installs", [False, True])
async def test_deleted_packages_come_back_unless_they_were_installed_again(either, fake, repo, installs):
    put(repo, {"package.json": "{}", "node_modules/a/index.js": "old", "node_modules/b/index.js": "old"})
    before, install = tree(repo), "mkdir -p node_modules/a; echo new > node_modules/a/index.js"
    await turn(either, fake, bash("rm -rf node_modules; touch other"), bash(install if installs else "true"))
    after = {path: state for path, state in tree(repo).items() if not path.endswith("other")}
    await either.run("/undo")
    assert tree(repo) == (after if installs else before), either.frontend.shown


@pytest.mark.parametrize("command", ["rm -rf lib", "rm -rf lib/.git", "git -C lib tag v1; rm -rf lib", "rm -rf .git"])
async def test_a_repository_that_is_deleted_with_no_sandbox_comes_back(start, fake, repo, command):
    commit(repo, {"a": "one\n"})
    (repo / "lib").mkdir()
    commit(repo / "lib", {"f": "one\n"})
    session = await start(mode="unrestricted", person=Person(interactive=False))
    await turn(session, fake, bash("touch first"))
    commit(repo / "lib", {"f": "two\n"})
    await turn(session, fake, bash(command))
    await session.close()
    await (session := await start(resume=session.id, person=Person(interactive=False))).run("/undo")
    assert "/redo reverses this, but never deletes a .git folder." in session.frontend.shown
    assert git(repo / "lib", "log", "-2", "--format=%s") == "files\nfiles\n" and not git(repo / "lib", "status", "-s")
    assert git(repo, "show", "HEAD:a") == "one\n" and not list(session.folder.glob("undo/git-*"))


async def test_a_repository_that_is_replaced_has_its_way_back_named(start, fake, repo):
    commit(repo, {"a": "one\n"})
    session = await start(mode="unrestricted", person=Person(interactive=False))
    await turn(session, fake, bash("rm -rf .git; git init -q"))
    await session.close()
    subprocess.run(re.search("To open it: (.*)", session.frontend.shown)[1], shell=True, check=True)
    assert git(f"{repo}-before.git", "show", "main:a") == "one\n"


async def test_reverting_runs_no_filter_that_the_agent_could_have_written(session, repo):
    commit(repo, {".gitattributes": "a filter=x\n", "a": "one\n", "smudge.sh": "cat"})
    git(repo, "config", "filter.x.smudge", "sh smudge.sh")
    put(repo, {"a": "two\n", "smudge.sh": "touch ran; cat"})
    changed, _ = await session.handle.changes("uncommitted")
    with pytest.raises(UserError, match=r"sh smudge\.sh.*git restore -- a"):
        await session.handle.revert(changed)
    assert not (repo / "ran").exists() and (repo / "a").read_text() == "two\n"


@pytest.mark.parametrize("command", ["mv web app", "mkdir apps; mv web apps/; echo 2 > apps/web/main.js"])
async def test_installed_packages_go_back_with_a_moved_folder(either, fake, repo, command):
    put(repo, {"web/package.json": "{}", "web/main.js": "1", "web/node_modules/x/index.js": "patched"})
    before = tree(repo)
    await turn(either, fake, bash(command))
    after = tree(repo)
    for line, expected in (("/undo", before), ("/redo", after), ("/undo", before)):
        await either.run(line)
        assert tree(repo) == expected, either.frontend.shown


@pytest.mark.parametrize("submodule", [False, True])
async def test_a_moved_repository_goes_back_whole(start, fake, repo, submodule):
    commit(repo, {"a": "one\n"})
    (repo / "lib").mkdir()
    commit(repo / "lib", {"f": "one\n"})
    if submodule:
        git(repo, "submodule", "add", "-q", "./lib", "lib")
        git(repo, "submodule", "absorbgitdirs")
    session, before = await start(mode="unrestricted", person=Person(interactive=False)), git(repo, "status", "-s")
    await turn(session, fake, bash("git mv lib vendor" if submodule else "mv lib vendor"))
    after = git(repo, "status", "-s")
    for line, place, status in (("/undo", "lib", before), ("/redo", "vendor", after), ("/undo", "lib", before)):
        await session.run(line)
        assert {*os.listdir(repo)} & {"lib", "vendor"} == {place} and git(repo, "status", "-s") == status
        assert git(repo / place, "show", "HEAD:f") == "one\n" and git(repo / place, "status", "-s") == ""
    assert "be restored" not in session.frontend.shown
    await turn(session, fake, bash("touch b"))
    assert session.frontend.results[-1].text.endswith("Changed: b (new)")


@needs_sandbox
async def test_a_program_is_not_traced_for_the_one_that_started_it(unattended, fake, repo):
    tracing = "import ctypes; print('may be traced:', ctypes.CDLL(None).ptrace(0, 0, 0, 0) == 0)"
    program = f"""import os, signal
signal.signal(signal.SIGUSR1, print)
os.execvp("python", ["python", "-c", {tracing!r}])
"""
    put(repo, {"start.py": program})
    await turn(unattended, fake, bash("python start.py; true"))
    assert "may be traced: True" in unattended.frontend.results[-1].text


@pytest.mark.parametrize("flags", [(), ("--keep-jobs",)], ids=["ended with the run", "kept"])
def test_what_a_job_writes_after_the_last_turn_can_be_undone(fake, repo, mode, flags):
    put(repo, {"db.json": "mine"})
    gate = Gate(repo)
    server = f"trap 'echo saved > db.json; exit' TERM; {gate.wait}"
    fake.script(bash(server, background=True), bash("until ls __pycache__/*; do sleep 0.01; done; date > a"), "done")
    run = plimsoll("-m", SONNET, "--mode", mode, *flags, "-p", "go", cwd=repo)
    if flags:
        preview = plimsoll("-c", "-p", "/undo list", cwd=repo).stdout
        freeing = plimsoll("snapshots", "--free", cwd=repo)
        os.kill(int(run.stderr.split()[-1]), signal.SIGTERM)
        assert freeing.returncode == 1
        assert "once they have ended" in preview
        [notes] = data_dir().glob("projects/*/sessions/*/undo/jobs/*")
        with notes.open() as file:
            fcntl.flock(file, fcntl.LOCK_SH)
    assert (repo / "db.json").read_text() == "saved\n"
    plimsoll("-c", "--mode", mode, "-p", "/undo also .", cwd=repo)
    assert (repo / "db.json").read_text() == "mine"


async def test_a_new_file_stays_when_the_one_that_it_may_hold_cannot_come_back(start, fake, repo, monkeypatch):
    monkeypatch.setattr(snapshot, "COPIED_BYTES", 10)
    put(repo, {"big.csv": LINES})
    session = await start(mode="unrestricted", person=Person(interactive=False))
    await turn(session, fake, bash("gzip big.csv"))
    await session.run("/undo")
    assert gzip.decompress((repo / "big.csv.gz").read_bytes()).decode() == LINES


async def test_asking_for_a_change_in_doubt_leaves_the_turn_before_it(either, fake, repo):
    put(repo, {"package.json": "{}", "node_modules/a/index.js": "patched", "node_modules/b/index.js": "b"})
    await turn(either, fake, bash("echo new > feature.py"))
    await turn(either, fake, bash("rm node_modules/a/index.js"))
    await either.run("/undo also node_modules")
    assert (repo / "node_modules/a/index.js").read_text() == "patched"
    assert (repo / "feature.py").exists()


def test_print_mode_says_when_an_undo_found_nothing_to_change(fake, repo):
    fake.script(Call("write", path="new.txt", content="n"), "done")
    plimsoll("-m", SONNET, "-p", "go", cwd=repo)
    (repo / "new.txt").unlink()
    assert "like that already" in plimsoll("-c", "-p", "/undo", cwd=repo).stderr


@needs_sandbox
@pytest.mark.needs_reports
@pytest.mark.parametrize("emptying", ["rm -rf .venv", "rm -rf .venv/bin; rm .venv/pyvenv.cfg"])
@pytest.mark.parametrize("pause", ["true", "sleep 0.3"])
async def test_an_edit_in_an_environment_outlives_making_that_again(unattended, fake, repo, emptying, pause):
    put(repo, {".venv/pyvenv.cfg": "home = /usr\n", ".venv/bin/activate": "mine\n"})
    making = f"mkdir -p .venv/bin; echo new > .venv/bin/activate; {pause}; echo 'home = /usr' > .venv/pyvenv.cfg"
    await turn(unattended, fake, bash(f"{emptying}; {making}"))
    await unattended.run("/undo also .")
    assert (repo / ".venv/bin/activate").read_text() == "mine\n"


async def test_a_submodule_that_was_removed_by_the_usual_recipe_comes_back(start, fake, repo, tmp_path):
    (tmp_path / "origin").mkdir()
    commit(tmp_path / "origin", {"a": "a"}), commit(repo, {"app.py": "1"})
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", "-q", str(tmp_path / "origin"), "lib")
    session = await start(mode="unrestricted", person=Person(interactive=False))
    await turn(session, fake, bash("git commit -qm lib"))
    git(repo / "lib", "commit", "--allow-empty", "-m", "Unpushed")
    await turn(session, fake, bash("git submodule deinit -f lib; git rm -qf lib"), bash("rm -rf .git/modules/lib"))
    await session.run("/undo")
    assert git(repo / "lib", "log", "-1", "--format=%s") == "Unpushed\n"
    assert git(repo, "status", "--short") == " M lib\n"


async def test_what_the_user_committed_since_stays_staged(either, fake, repo):
    commit(repo, {"a.txt": "old\n"})
    put(repo, {"a.txt": "mine\n"})
    await turn(either, fake, bash("git add -A; echo new > b.txt"))
    git(repo, "commit", "-m", "Mine")
    await either.run("/undo")
    assert git(repo, "status", "--short") == ""


@needs_sandbox
@pytest.mark.needs_reports
async def test_a_patch_comes_back_after_the_packages_were_moved_aside_and_reinstalled(unattended, fake, repo):
    put(repo, {"package.json": "{}", "node_modules/a/index.js": "patched"})
    installing = "mkdir -p node_modules/a; echo new > node_modules/a/index.js"
    await turn(unattended, fake, bash(f"mv node_modules old; sleep 0.3; {installing}; rm -r old"))
    assert "old/" not in fake.steps[-1].results[-1][0]
    await unattended.run("/undo also .")
    assert (repo / "node_modules/a/index.js").read_text() == "patched"


@pytest.mark.parametrize("last", ["rm a.txt", "echo third > a.txt"])
async def test_each_overwritten_version_is_handed_over_when_a_conflict_stops_an_undo(either, fake, repo, last):
    def saving(text, then):
        return lambda request: (put(repo, {"a.txt": text}), bash(then))[1]

    put(repo, {"a.txt": "uncommitted"})
    await turn(either, fake, bash("echo first > a.txt"), saving("one", "echo second > a.txt"), saving("two", last))
    await either.run("/undo")
    folder = Path(re.search(r"are in (\S+), numbered", either.frontend.shown)[1])
    assert [file.read_text() for file in sorted(folder.iterdir())] == ["uncommitted", "one", "two"]


@needs_sandbox
@pytest.mark.needs_reports
async def test_an_edit_in_an_environment_outlives_swapping_another_in(unattended, fake, repo):
    put(repo, {".venv/pyvenv.cfg": "home = /usr\n", ".venv/bin/activate": "mine\n"})
    making = "mkdir new; echo 'home = /usr' > new/pyvenv.cfg; mkdir new/bin; echo new > new/bin/activate; sleep 0.3"
    await turn(unattended, fake, bash(f"{making}; rm -rf .venv; mv new .venv"))
    assert ".venv/ (deleted)" not in fake.steps[-1].results[-1][0]
    await unattended.run("/undo")
    assert (repo / ".venv/bin/activate").read_text() == "mine\n"


async def test_also_takes_up_an_undo_that_had_no_row_ticked(either, fake, repo):
    put(repo, {"package.json": "{}", "node_modules/a/index.js": "patched", "node_modules/b/index.js": "b"})
    await turn(either, fake, bash("rm node_modules/a/index.js"))
    await either.run("/undo")
    await either.run("/undo also .")
    assert (repo / "node_modules/a/index.js").read_text() == "patched"
    await either.run("/redo")
    assert not (repo / "node_modules/a/index.js").exists()
    await either.run("/redo")
    assert "nothing to redo" in either.frontend.shown


async def test_a_diff_shows_a_submodule_that_is_at_another_commit(unattended, repo, tmp_path):
    (tmp_path / "origin").mkdir()
    commit(tmp_path / "origin", {"a": "a"}), commit(repo, {"app.py": "1"})
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", "-q", str(tmp_path / "origin"), "lib")
    git(repo, "commit", "-m", "Add lib")
    git(repo / "lib", "commit", "--allow-empty", "-m", "Newer")
    await unattended.run("/diff uncommitted")
    git(repo, "commit", "-am", "Newer lib")
    await unattended.run("/diff HEAD~..HEAD")
    assert unattended.frontend.shown.count("lib: changed (a submodule's commit)") == 2


@needs_sandbox
@pytest.mark.needs_reports
@pytest.mark.parametrize(
    ("commands", "undo"),
    [
        (["rm -rf node_modules; ln -s other node_modules"], "/undo"),
        (["rm -rf node_modules/a; ln -s ../other/a node_modules/a"], "/undo also ."),
        (["mv node_modules old; cp -r other node_modules", "rm -rf node_modules; mv old node_modules"], "/undo"),
    ],
    ids=["all linked", "one linked", "moved aside and back"],
)
async def test_a_patch_outlives_other_packages_taking_its_place(unattended, fake, repo, commands, undo):
    put(repo, {"package.json": "{}", "node_modules/a/index.js": "patched", "other/a/index.js": "plain"})
    before = tree(repo)
    await turn(unattended, fake, *map(bash, commands))
    await unattended.run(undo)
    assert tree(repo) == before


@pytest.mark.parametrize("command", ["rm -rf node_modules", "rm -rf node_modules/a; cp -r other/a node_modules"])
async def test_a_patch_outlives_a_kill_during_the_command_that_deleted_it(fake, repo, mode, command):
    put(repo, {"package.json": "{}", "node_modules/a/index.js": "patched", "other/a/index.js": "plain"})
    gate = Gate(repo)
    fake.script(bash(f"{command}; {gate.wait}"))
    with subprocess.Popen(
        [*COMMAND, "-m", SONNET, "--mode", mode, "-p", "go"], cwd=repo, stdin=subprocess.DEVNULL
    ) as run:
        await until(lambda: gate.is_reached)
        run.kill()
    plimsoll("-c", "--mode", mode, "-p", "/undo also .", cwd=repo)
    assert (repo / "node_modules/a/index.js").read_text() == "patched"


@pytest.mark.parametrize("undo", ["/undo", "/undo also ."])
async def test_an_old_log_is_not_put_beside_a_newer_database(either, fake, repo, undo):
    script = "PRAGMA journal_mode = WAL; CREATE TABLE rows (who); INSERT INTO rows VALUES (1); PRAGMA wal_checkpoint"
    killed = f"import os, sqlite3; (c := sqlite3.connect('app.db')).executescript('{script}'); os._exit(0)"
    subprocess.run([sys.executable, "-c", killed], cwd=repo, check=True)
    await turn(either, fake, bash("rm app.db-wal app.db-shm; touch other"))
    with closing(sqlite3.connect(repo / "app.db", isolation_level=None)) as database:
        database.execute("INSERT INTO rows VALUES (2)")
    await either.run(undo)
    assert not (repo / "other").exists()
    with closing(sqlite3.connect(repo / "app.db")) as database:
        assert database.execute("SELECT * FROM rows").fetchall() == [(1,), (2,)]
