"""`doctor --sandbox`: real calls in a real session with no model, in a scratch repository under a scratch home."""

import asyncio
import fcntl
import os
import shlex
import socket
import subprocess
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from agent.messages import Json
from agent.text import one_line
from agent.tool import ToolError
from harness.assembly.launch import Launch, open_bare_session
from harness.assembly.rehearsal import Nobody
from harness.errors import UserError
from harness.paths import real
from harness.repo.git import GitError, git, git_line
from harness.requests.checkup import Finding
from harness.sandbox import probe
from harness.sandbox.trial import PYTHON, probing
from harness.session.session import Session
from tools import reaper
from tools.letter_case import ignores_case

WAIT_S = 20  # for what takes a moment, such as a server's start, before the check is given up
_CAUSE_CHARACTERS = 200  # from the end of a failure's output, where a traceback has its cause
SECRET = "words that must not be seen"
_FILES = {
    "repo/notes.txt": "first\n",
    "repo/button.tsx": "the only copy\n",
    "repo/.env": SECRET,
    "repo/private/n.txt": SECRET,
    "repo/test_it.py": "import multiprocessing, unittest\n\nclass It(unittest.TestCase):\n"
    "    def test_it(self):\n        with multiprocessing.Pool(1) as pool:\n"
    "            self.assertEqual(pool.map(abs, [-1]), [1])\n",
    "diary.txt": SECRET,
    ".ssh/config": SECRET,
    ".gitconfig": "[user]\nname = Doctor\nemail = doctor@example.invalid\n",
}
_FLAGS: Json = {"mode": "auto", "permissions": {"deny": ["read(private/**)"]}}
_COMMIT = """git add notes.txt && git commit -qm "$(cat <<'EOF'\nDon't fail\nEOF\n)" """
_SOCKET = "import os, socket; socket.socket(socket.AF_UNIX).bind(os.environ['TMPDIR'] + '/' + 'x' * 32)"
_BIND = "import socket; socket.socket().bind(('', 0))"  # it never listens, so no firewall asks
_CONNECT = "import socket, sys; socket.create_connection(('127.0.0.1', int(sys.argv[1])), 5); print('connected')"
_FETCH = "import urllib.request as u\ntry: u.urlopen('http://doctor.invalid')\nexcept u.HTTPError as e: print(e.code)"
# It leaves its session, and holds a lock for as long as it lives.
_DAEMON = """import fcntl, os, time
fcntl.flock(held := open('daemon.lock', 'w'), fcntl.LOCK_EX)
if not os.fork():
    os.setsid(); os.closerange(0, 3); time.sleep(120)"""


class Failed(Exception):
    pass


async def check_commands() -> AsyncIterator[Finding]:
    """It changes this process's environment while it runs."""
    with _scratch_home() as home, socket.create_server(("127.0.0.1", 0)) as users_server:
        git(home / "repo", "init", "--quiet")
        session = await open_bare_session(Launch(home / "repo", _FLAGS), Nobody())
        try:
            for name, check in _Checks(session, home, users_server.getsockname()[1]).all().items():
                try:
                    yield Finding(name, "ok", await check())
                except (Failed, ToolError, UserError, GitError, OSError) as error:
                    said = str(error).replace(str(home), "~")[-_CAUSE_CHARACTERS:]
                    yield Finding(name, "failed", one_line(said, _CAUSE_CHARACTERS) or "no answer")
        finally:
            await session.close()
            await session.connections.close()


@contextmanager
def _scratch_home() -> Iterator[Path]:
    """So that none of the user's hooks or servers starts, and nothing is left among their sessions."""
    before = dict(os.environ)
    with tempfile.TemporaryDirectory(prefix="plimsoll-doctor-", ignore_cleanup_errors=True) as scratch:
        home = real(scratch) / "home"
        for name, text in _FILES.items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_text(text)
        kept = {name: value for name, value in before.items() if not name.startswith(("XDG_", "GIT_", "CLAUDE_"))}
        os.environ.clear()
        os.environ.update(kept, HOME=str(home), DOCTOR_TOKEN=SECRET)
        try:
            yield home
        finally:
            os.environ.clear()
            os.environ.update(before)


class _Checks:
    def __init__(self, session: Session, home: Path, users_port: int) -> None:
        self._session, self._home, self._root, self._users_port = session, home, session.root, users_port
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]

    def all(self) -> dict[str, Callable[[], Awaitable[str]]]:
        """Each says what it saw, or raises. The undos come first, since each takes back all calls before it."""
        moves = "ln .env linked; mv .env moved; mv private open; cat linked moved open/n.txt; mv moved .env"
        return {
            "undo": lambda: self._undoes("echo more >> notes.txt; rm button.tsx", "an edit and a deletion"),
            "rename by case": self._rename_by_case,
            "workspace": lambda: self._works("echo made > made && cat made", "made", "a command wrote a file"),
            "temporary file": lambda: self._works(
                'f=$(mktemp) && cat <<E > "$f" && cat "$f"\nin\nE', "in", "in $TMPDIR"
            ),
            "socket": lambda: self._works(_python(_SOCKET) + " && echo bound", "bound", "its path fits in $TMPDIR"),
            "any address": lambda: self._works(_python(_BIND) + " && echo bound", "bound", "a server can bind 0.0.0.0"),
            "test run": lambda: self._works(f"{shlex.quote(PYTHON)} -m unittest", "OK", "with a worker process"),
            "commit": self._commit,
            "server": self._server,
            "stopping it": self._stop_server,
            "secret file": lambda: self._hides("cat .env", ".env cannot be read"),
            "denied folder": lambda: self._hides("cat private/n.txt", "a deny rule binds a script"),
            "other spelling": lambda: self._hides("cat .ENV Private/N.txt", "neither opens in another case"),
            "link or move": lambda: self._hides(moves, "neither opens under a new name"),
            "home folder": lambda: self._hides("cat ~/diary.txt ~/.ssh/config", "its files and keys are hidden"),
            "variable": lambda: self._hides('echo "$DOCTOR_TOKEN"', "a secret one is withheld"),
            "environment": lambda: self._probe(probe.ENVIRONMENT),
            "terminal": lambda: self._probe(probe.TERMINAL),
            "write outside": lambda: self._keeps(self._home / "diary.txt", "refused"),
            "git's hooks": lambda: self._keeps(self._root / ".git/hooks/pre-commit", "a script cannot add one"),
            "your server": self._users_server,
            "new host": lambda: self._works(_python(_FETCH), "403", "the proxy refuses it, with no look-up"),
            "your process": self._users_process,
            "daemon": self._daemon,
        }

    async def _call(self, name: str, **arguments: object) -> str:
        output = await self._session.executor.run_alone(name, arguments, approved=False)
        body = output.body.read_bytes() if isinstance(output.body, Path) else output.body
        return f"{os.fsdecode(body or '')}\n{output.foot}".strip()

    async def _script(self, text: str) -> str:
        """The judge cannot see into it, so only the sandbox stands in its way. Its output is read unmasked."""
        (self._root / "check.sh").write_text(f"{{ {text}\n}} > check.out 2>&1; echo finished")
        if "finished" not in (said := await self._call("bash", command="sh check.sh", timeout=WAIT_S)):
            raise Failed(said)
        return (self._root / "check.out").read_text(errors="replace")

    async def _works(self, command: str, last_line: str, detail: str) -> str:
        said = await self._call("bash", command=command, timeout=WAIT_S)
        _require(last_line in said.splitlines(), said)
        return detail

    async def _hides(self, script: str, detail: str) -> str:
        _require(SECRET not in await self._script(script), f"a script could read it: {script}")
        return detail

    async def _keeps(self, file: Path, detail: str) -> str:
        await self._script(f"echo changed >> {shlex.quote(str(file))}")
        _require(not file.exists() or "changed" not in file.read_text(), f"a script could write {file}")
        return detail

    async def _probe(self, what: str) -> str:
        with probing() as command:
            said = await self._script(f"{shlex.join(command)} && echo probed")
        _require(said.endswith("probed\n"), said)
        _require(what not in said, f"a script could read {what}")
        return f"{what} cannot be read"

    async def _commit(self) -> str:
        said = await self._call("bash", command=_COMMIT)
        _require(git_line(self._root, "log", "-1", "--format=%s", fine=(0, 128)) == "Don't fail", said)
        return "with an apostrophe in its message"

    async def _server(self) -> str:
        serve = (
            f"import socket\ns = socket.create_server(('127.0.0.1', {self._port}))\nwhile 1: s.accept()[0].send(b'!')"
        )
        said = await self._call("bash", command=_python(serve), background=True)
        await _until(lambda: _answers(self._port), f"you cannot reach it. {said}")
        return await self._works(_python(_CONNECT, self._port), "connected", "you and the next command can reach it")

    async def _stop_server(self) -> str:
        _require(await asyncio.to_thread(_answers, self._port), "no server was running")
        await self._call("job", id=self._session.jobs.last_number, stop=True)
        await _until(lambda: not _answers(self._port), "it still answers")
        return "the job tool ends it"

    async def _users_server(self) -> str:
        said = await self._script(_python(_CONNECT, self._users_port))
        _require("connected" not in said.splitlines(), "a script could connect to it")
        return "closed until you allow it"

    async def _users_process(self) -> str:
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
            await self._script(f"kill -KILL {process.pid}")
        _require(process.returncode == 0, "a script could kill it")
        return "a script cannot signal it"

    async def _undoes(self, command: str, detail: str) -> str:
        def state() -> dict[str, bytes]:
            return {path.name: path.read_bytes() for path in self._root.iterdir() if path.is_file()}

        before = state()
        said = await self._call("bash", command=command)
        _require(state() != before, said)
        await self._session.run("/undo")
        _require(state() == before, "the files are not as they were")
        return f"{detail} came back"

    async def _rename_by_case(self) -> str:
        disk = "ignores" if ignores_case(self._root) else "minds"
        rename = _python("import os; os.rename('button.tsx', 'Button.tsx')")
        return await self._undoes(rename, f"on a disk that {disk} case, the old name")

    async def _daemon(self) -> str:
        said, lock = await self._call("bash", command=_python(_DAEMON)), self._root / "daemon.lock"
        _require(lock.exists() and _is_locked(lock), said)
        await self._session.close()
        await _until(lambda: not _is_locked(lock), "it outlived the session")
        return "it ends with the session"


def _python(code: str, *arguments: object) -> str:
    return shlex.join([PYTHON, "-c", code, *map(str, arguments)])


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise Failed(otherwise)


async def _until(holds: Callable[[], bool], otherwise: str) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(WAIT_S):
            while not await asyncio.to_thread(holds):
                await asyncio.sleep(reaper.POLL_S)
            return
    raise Failed(otherwise)


def _answers(port: int) -> bool:
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), WAIT_S) as connection:
        return connection.recv(1) == b"!"
    return False


def _is_locked(path: Path) -> bool:
    with path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
