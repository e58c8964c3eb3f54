"""One shell command while it runs: its processes, its output and where it ended up."""

import asyncio
import os
import signal
import tempfile
import termios
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from agent.tool import Confinement, SandboxReport, ToolError
from tools import processes
from tools.letter_case import real
from tools.process_table import port_owners, work_done
from tools.shells import OLDEST_BASH, chosen_shell
from tools.spool import RECENT_BYTES, TAIL_BYTES, Spool
from tools.workspace import Workspace

_READ_BYTES = 1 << 16  # what a pipe holds; a larger buffer is mapped and unmapped at each read
_DRAIN_S = 0.05  # for output that is still on its way through `tee` or the like when the shell exits
_HELPERS_S = 1  # for processes that are busy exiting, on a loaded machine
_PROGRESS_S = 0.1
_QUIET_S = 0.3  # with no output and no work for this long, a program is waiting for something
_LOOK_S = 0.05
_TYPING_S = 5  # a program that takes no input for this long is not reading
_LINE_BYTES = 4_095  # a terminal drops the rest of a longer line
_TERMINAL_SIZE = 10_000, 200  # so tall that no debugger stops to page
_INTERRUPT = "\x03"
_FOLDERS_BYTES = 16_384  # the shell may report its folder twice, and a path takes at most 4,096
_IN_MEMORY = "/dev/shm"  # works on a full disk, when a command is needed to make room
_CHANNEL = 197  # a descriptor that scripts are unlikely to choose, below the 256 that macOS allows

# The command comes in through a descriptor, and the last working folder goes back the same way. That works in a
# sandbox, has no length limit, and keeps `pkill -f` from matching the shell. The trap covers `exit` and `set -e`;
# the last step covers a command that set its own trap.
_BASH_OPENING = "exec {channel}<&{given} {given}<&-; "
# Zsh takes a descriptor over 9 only from a variable, and keeps here-documents under TMPPREFIX.
_ZSH_OPENING = "__given={given}; exec {{__channel}}<&{given} {{__given}}<&-; TMPPREFIX=${{TMPDIR:-/tmp}}/zsh; "
_SCRIPT = (
    "IFS= read -r -d '' __command <&{channel}; "
    'trap \'{{ builtin printf "%s\\0" "$PWD" >&{channel}; }} 2>/dev/null\' EXIT; '
    'eval "$__command"; '
    '{{ __status=$?; set +x; builtin printf "%s\\0" "$PWD" >&{channel}; }} 2>/dev/null; exit $__status'
)
_OUTLAST_INTERRUPTS = "trap : INT; "  # they are meant for the program, whose exit code should stand


class RunningCommand:
    def __init__(self, group: processes.Group, output: int, spool: Spool, confinement: Confinement | None) -> None:
        self.group, self.spool = group, spool
        self.progress: Callable[[str], None] | None = None
        self.copy_output: Callable[[bytes], None] | None = None  # unmasked, so only for the user's own terminal
        self.report = SandboxReport()  # once it has been made
        self.is_confined, self.takes_input = confinement is not None, os.isatty(output)
        self.output, self._confinement = output, confinement
        self._told: set[str] = set()  # the lines of the reports that were made while it ran
        self._ports: list[int] = []  # as last seen, where no sandbox reports them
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

    async def pause(self, most_s: float) -> None:
        """Returns when it listens on a new port or has nothing to do, so that its first words can be shown."""
        began, urls = time.monotonic(), await self.look_for_urls()
        last, quiet_since = None, began
        while (now := time.monotonic()) < began + most_s and now < quiet_since + _QUIET_S:
            await asyncio.sleep(_LOOK_S)
            if await self.look_for_urls() != urls:
                await asyncio.sleep(_QUIET_S / 2)  # a server says so just after
                return
            state = self.spool.size, await asyncio.to_thread(lambda: work_done(self.group.members()))
            if state[1] is None or state != last:
                last, quiet_since = state, time.monotonic()

    async def type_in(self, text: str) -> None:
        if text == _INTERRUPT:
            with suppress(OSError):
                os.killpg(self.group.process.pid, signal.SIGINT)
            return
        data = os.fsencode(text if text.endswith(("\n", "\x04")) else text + "\n")
        if max(map(len, data.split(b"\n"))) > _LINE_BYTES:
            raise ToolError(f"Not sent: a terminal takes lines of up to {_LINE_BYTES:,} bytes.")
        deadline = time.monotonic() + _TYPING_S
        while data and not self._closed.done() and time.monotonic() < deadline:
            try:
                data = data[os.write(self.output, data) :]
            except BlockingIOError:
                await asyncio.sleep(_LOOK_S)
        if data:
            raise ToolError(f"The job is not reading, so the last {len(data):,} bytes were not sent.")

    @property
    def is_over(self) -> bool:
        return self._exited.done() and not self.has_leftovers()

    @property
    def is_open(self) -> bool:
        """Whether `output` is still its descriptor."""
        return not self._closed.done()

    def has_leftovers(self) -> bool:
        return self.is_open or self.group.lingers()

    async def let_helpers_end(self) -> None:
        """A helper, such as multiprocessing's tracker, exits just after its program. One that is waiting is a job."""
        deadline = time.monotonic() + _HELPERS_S
        while self.has_leftovers() and time.monotonic() < deadline:
            is_waiting = await asyncio.to_thread(lambda: work_done(self.group.members())) is not None
            await asyncio.sleep(_LOOK_S)
            if is_waiting:
                return

    async def wait_for_leftovers(self) -> None:
        await asyncio.wait([self._closed])
        await self.group.emptied()

    async def stop(self) -> None:
        await self.group.stop()
        self._read()
        self.close()

    def close(self) -> None:
        if not self._closed.done():
            self._loop.remove_reader(self.output)
            os.close(self.output)
            self._closed.set_result(None)

    @property
    def exit_code(self) -> int:
        code = self.group.process.returncode
        return 128 + signal.SIGKILL if code is None else 128 - code if code < 0 else code

    @property
    def urls(self) -> Sequence[str]:
        if self._confinement and self._confinement.observes:
            return self._confinement.urls
        return [f"http://localhost:{port}" for port in self._ports]

    async def look_for_urls(self) -> Sequence[str]:
        if not (self._confinement and self._confinement.observes):
            members = await asyncio.to_thread(self.group.members)
            self._ports = sorted(await asyncio.to_thread(port_owners, members, members[0])) if members else []
        return self.urls

    async def make_report(self) -> str:
        """What the sandbox has to say. Exit 0 proves nothing: `make | tail` ends as `tail` does."""
        if self._confinement:
            tail = self.spool.tail(RECENT_BYTES if self.exit_code else TAIL_BYTES)
            self.report = await self._confinement.report(tail, self.exit_code)
        return self.report.text

    async def report_so_far(self) -> str:
        """For a server, which never exits. Each line is given once."""
        if not self._confinement:
            return ""
        report = await self._confinement.report(self.spool.tail(RECENT_BYTES), None)
        lines = [line for line in report.text.splitlines() if line not in self._told]
        self._told.update(lines)
        return "\n".join(lines)

    def _waiting_s(self) -> float:
        return self._confinement.waiting_s() if self._confinement else 0

    def _read(self) -> None:
        if self._closed.done():
            return
        try:
            data = os.read(self.output, _READ_BYTES)
        except BlockingIOError:
            return
        except OSError:  # a terminal's way to say that its other end has closed
            data = b""
        self.spool.write(data)
        if self.copy_output:
            self.copy_output(data)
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

    def argv(self, terminal: bool, search_path: str | None) -> list[str]:
        given = self.file.fileno()
        if (shell := chosen_shell(search_path)) is None:
            raise ToolError(f"Not run: commands need bash {OLDEST_BASH} or later, or zsh, and neither is installed.")
        opening = _ZSH_OPENING if shell.is_zsh else _BASH_OPENING
        channel = "$__channel" if shell.is_zsh else _CHANNEL + (given == _CHANNEL)
        script = (_OUTLAST_INTERRUPTS if terminal else "") + (opening + _SCRIPT).format(given=given, channel=channel)
        return [*shell.argv, "-c", script, "zsh" if shell.is_zsh else "bash"]

    def last_folder(self, confinement: Confinement | None) -> Path | None:
        written = os.pread(self.file.fileno(), _FOLDERS_BYTES, self._length).split(b"\0")
        folder = Path(os.fsdecode(written[-2]) if len(written) > 1 else "")
        if confinement:
            folder = confinement.outside_name(folder)
        return real(folder) if folder.is_absolute() and os.path.isdir(folder) else None


def _terminal() -> tuple[int, int]:
    """Our end and the command's. Lines end as they do in a pipe."""
    ours, theirs = os.openpty()
    modes = termios.tcgetattr(theirs)
    modes[1] &= ~termios.OPOST
    termios.tcsetattr(theirs, termios.TCSANOW, modes)
    termios.tcsetwinsize(theirs, _TERMINAL_SIZE)
    return ours, theirs


async def launch(
    workspace: Workspace,
    channel: Channel,
    cwd: Path,
    stdin: Path | None,
    confinement: Confinement | None,
    family: str,
    spool: Spool,
    terminal: bool = False,
    variables: Mapping[str, str] | None = None,
) -> RunningCommand:
    env = processes.environment(
        workspace.secret_variables, {**workspace.variables, **(variables or {}), "PWD": str(cwd)}
    )
    argv = channel.argv(terminal, env.get("PATH"))
    with ExitStack() as always, ExitStack() as on_failure:
        source, sink = _terminal() if terminal else os.pipe()
        always.callback(os.close, sink)
        on_failure.callback(os.close, source)
        given = sink if terminal else always.enter_context(open(stdin or os.devnull, "rb")).fileno()
        ours = channel.file.fileno()
        if confinement is None:
            group = await processes.start(
                argv, cwd=cwd, env=env, stdin=given, stdout=sink, stderr=sink, pass_fds=[ours], family=family
            )
        else:
            files = {0: given, 1: sink, 2: sink, ours: ours}
            group = await processes.start_by(lambda marked: confinement.spawn(argv, cwd, marked, files), env, family)
        on_failure.pop_all()
    return RunningCommand(group, source, spool, confinement)
