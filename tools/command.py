"""One shell command while it runs: its processes, its output and where it ended up."""

import asyncio
import os
import shutil
import signal
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from agent.tool import Confinement
from tools import processes
from tools.spool import Spool
from tools.workspace import Workspace

_READ_BYTES = 1 << 16  # what a pipe holds; a larger buffer is mapped and unmapped at each read
_DRAIN_S = 0.05  # for output that is still on its way through `tee` or the like when the shell exits
_PROGRESS_S = 0.1
_FOLDERS_BYTES = 16_384  # the shell may report its folder twice, and a path takes at most 4,096
_IN_MEMORY = "/dev/shm"  # works on a full disk, when a command is needed to make room
_CHANNEL = 197  # a descriptor that scripts are unlikely to choose, below the 256 that macOS allows

# The command comes in through a descriptor, and the last working folder goes back the same way. That works in a
# sandbox, has no length limit, and keeps `pkill -f` from matching the shell. The trap covers `exit` and `set -e`;
# the last step covers a command that set its own trap.
_SCRIPT = (
    "exec {channel}<&{given} {given}<&-; IFS= read -r -d '' __command <&{channel}; "
    'trap \'{{ builtin printf "%s\\0" "$PWD" >&{channel}; }} 2>/dev/null\' EXIT; '
    'eval "$__command"; '
    '{{ __status=$?; set +x; builtin printf "%s\\0" "$PWD" >&{channel}; }} 2>/dev/null; exit $__status'
)


class RunningCommand:
    def __init__(self, group: processes.Group, output: int, spool: Spool, confinement: Confinement | None) -> None:
        self.group, self.spool = group, spool
        self.progress: Callable[[str], None] | None = None
        self._output, self._confinement = output, confinement
        self._loop = asyncio.get_running_loop()
        self._closed: asyncio.Future[None] = self._loop.create_future()  # no more output will be taken
        self._exited = asyncio.ensure_future(group.process.wait())
        self._reported = spool.size
        self._next_report: asyncio.TimerHandle | None = None
        os.set_blocking(output, False)
        self._loop.add_reader(output, self._read)

    async def wait(self, timeout: float | None) -> bool:
        """Waits for the shell, not for what it left running. False if the time ran out and it was stopped."""
        in_time, left, excused = False, timeout, self._waiting_s()
        while not in_time and (left is None or left > 0):
            in_time = bool((await asyncio.wait([self._exited], timeout=left))[0])
            left, excused = self._waiting_s() - excused, self._waiting_s()
        if not in_time or self.spool.full:
            await self.group.stop()
        self._read()
        if not self._closed.done():
            await asyncio.wait([self._closed], timeout=_DRAIN_S)
        return in_time

    def has_leftovers(self) -> bool:
        return not self._closed.done() or self.group.lingers()

    async def wait_for_leftovers(self) -> None:
        await asyncio.wait([self._closed])
        await self.group.emptied()

    async def stop(self) -> None:
        await self.group.stop()
        self._read()
        self.close()

    def close(self) -> None:
        if not self._closed.done():
            self._loop.remove_reader(self._output)
            os.close(self._output)
            self._closed.set_result(None)

    @property
    def exit_code(self) -> int:
        code = self.group.process.returncode
        return 128 + signal.SIGKILL if code is None else 128 - code if code < 0 else code

    @property
    def urls(self) -> Sequence[str]:
        return self._confinement.urls if self._confinement else ()

    def denial(self) -> str:
        """What the sandbox has to say. Exit 0 proves nothing: `make | tail` ends as `tail` does."""
        return self._confinement.explain(self.spool.tail(), self.exit_code) if self._confinement else ""

    def _waiting_s(self) -> float:
        return self._confinement.waiting_s() if self._confinement else 0

    def _read(self) -> None:
        if self._closed.done():
            return
        try:
            data = os.read(self._output, _READ_BYTES)
        except BlockingIOError:
            return
        self.spool.write(data)
        if self.spool.full:
            self.group.stop()
        if self.spool.full or not data:
            self.close()
        elif self.progress and self._next_report is None:
            self._next_report = self._loop.call_later(_PROGRESS_S, self._report)

    def _report(self) -> None:
        self._next_report = None
        if self.progress:
            text, self._reported = self.spool.since(self._reported)
            self.progress(text)


class Channel:
    """A nameless file that carries the command to the shell, and the shell's last folder back."""

    def __init__(self, command: str) -> None:
        self.file = tempfile.TemporaryFile(dir=_IN_MEMORY if os.access(_IN_MEMORY, os.W_OK) else None)  # noqa: SIM115
        self._length = self.file.write(os.fsencode(command))
        self.file.seek(0)

    def argv(self) -> list[str]:
        given = self.file.fileno()
        script = _SCRIPT.format(given=given, channel=_CHANNEL + (given == _CHANNEL))
        return [shutil.which("bash") or "bash", "-c", script, "bash"]

    def last_folder(self, confinement: Confinement | None) -> Path | None:
        written = os.pread(self.file.fileno(), _FOLDERS_BYTES, self._length).split(b"\0")
        folder = Path(os.fsdecode(written[-2]) if len(written) > 1 else "")
        if confinement:
            folder = confinement.outside_name(folder)
        return Path(os.path.realpath(folder)) if folder.is_absolute() and os.path.isdir(folder) else None


async def launch(
    workspace: Workspace,
    channel: Channel,
    cwd: Path,
    stdin: Path | None,
    confinement: Confinement | None,
    family: str,
    spool: Spool,
) -> RunningCommand:
    argv, env = (
        channel.argv(),
        processes.environment(workspace.secret_variables, workspace.variables | {"PWD": str(cwd)}),
    )
    with ExitStack() as always, ExitStack() as on_failure:
        source, sink = os.pipe()
        always.callback(os.close, sink)
        on_failure.callback(os.close, source)
        given, ours = always.enter_context(open(stdin or os.devnull, "rb")), channel.file.fileno()
        if confinement is None:
            group = await processes.start(
                argv, cwd=cwd, env=env, stdin=given, stdout=sink, stderr=sink, pass_fds=[ours], family=family
            )
        else:
            files = {0: given.fileno(), 1: sink, 2: sink, ours: ours}
            group = await processes.start_by(lambda marked: confinement.spawn(argv, cwd, marked, files), env, family)
        on_failure.pop_all()
    return RunningCommand(group, source, spool, confinement)
