import asyncio
import inspect
import os
import stat
import subprocess

from tests.fake import Call
from tests.support import until

LINES = "".join(f"line {number}\n" for number in range(30))


def tree(root):
    """Every path's mode and bytes, but for the top .git and the gates."""
    found = {}
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if folder != str(root) or name not in (".git", "__pycache__")]
        for path in (os.path.join(folder, name) for name in folders + files):
            mode = os.lstat(path).st_mode
            if stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    found[path] = mode, file.read()
            else:
                found[path] = mode, os.readlink(path) if stat.S_ISLNK(mode) else None
    return found


def git(folder, *arguments):
    command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *arguments]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def bash(command, **more):
    return Call("bash", command=command, **more)


def edit(path, old, new):
    return Call("edit", path=path, edits=[{"old": old, "new": new}])


async def turn(session, fake, *replies, say="go"):
    fake.script(*replies, "done")
    ended = await session.run(say)
    assert ended.outcome == "done", ended


async def agree(session, command, *answers):
    session.frontend.answers[:] = answers or ["yes"]
    await session.run(command)
    assert not session.frontend.answers, session.frontend.shown


def put(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def commit(repo, files):
    if not (repo / ".git").exists():
        git(repo, "init", "-qb", "main")
        git(repo, "config", "user.name", "test")
        git(repo, "config", "user.email", "test@example.invalid")
    put(repo, files)
    git(repo, "add", "-f", *files)
    git(repo, "commit", "-qm", "files")


class Gate:
    """Holds a command at a point until the test lets it go. Its files pass for byte code, which undo leaves alone."""

    def __init__(self, repo):
        self._folder = repo / "__pycache__"
        self._folder.mkdir(exist_ok=True)
        self._name = f"{self._folder}/{os.urandom(4).hex()}"
        self.wait = f"touch {self._name}.there.pyc; until test -e {self._name}.go.pyc; do sleep 0.01; done"

    @property
    def is_reached(self):
        return os.path.exists(f"{self._name}.there.pyc")

    def open(self):
        open(f"{self._name}.go.pyc", "w").close()


async def while_it_runs(session, fake, gate, *replies, do):
    """A turn, during which `do` is called at the gate."""
    fake.script(*replies)
    running = asyncio.create_task(session.run("go"))
    await until(lambda: gate.is_reached or running.done())
    assert gate.is_reached, session.frontend.results[-1].text
    if inspect.isawaitable(done := do()):
        await done
    gate.open()
    assert (await running).outcome == "done"
