"""Child processes that have no terminal, can be stopped with all that they started, and never outlive Plimsoll."""

import asyncio
import functools
import itertools
import os
import subprocess
import sys
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from agent.tool import ToolError
from tools import reaper

PIPE, DEVNULL, STDOUT = subprocess.PIPE, subprocess.DEVNULL, subprocess.STDOUT
Stream = int | IO[bytes] | None
Spawn = Callable[[Mapping[str, str]], Awaitable[asyncio.subprocess.Process]]

_UNATTENDED = {
    **dict.fromkeys(("PAGER", "GIT_PAGER", "MANPAGER", "GH_PAGER", "SYSTEMD_PAGER", "AWS_PAGER"), "cat"),
    **dict.fromkeys(("EDITOR", "VISUAL", "GIT_SEQUENCE_EDITOR"), "false"),  # `true` would accept an unseen rebase plan
    "GIT_EDITOR": "true",  # a commit keeps the message that it has, and git refuses an empty one
    "GIT_MERGE_AUTOEDIT": "no",
    "GIT_TERMINAL_PROMPT": "0",
    "DEBIAN_FRONTEND": "noninteractive",
    "PYTHONUNBUFFERED": "1",  # or a job's output shows only when it ends
    "TERM": "dumb",
}
_LINGER_POLL_S = 0.25

# Descendants inherit this variable, which finds the ones that leave their session. Its name is unique to this
# process, so that a Plimsoll started by a command carries both marks.
_MARK = f"PLIMSOLL_{os.urandom(6).hex()}"
_numbers = itertools.count(1)
_leaders: set[int] = set()
_stopping: set[asyncio.Future[None]] = set()


def environment(secret_variables: Collection[str] = (), extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """The user's environment, without provider keys and with nothing that would wait for a person."""
    inherited = {name: value for name, value in os.environ.items() if name not in secret_variables}
    return inherited | _UNATTENDED | dict(extra or {})


class Group:
    """A process in a session of its own, and its descendants. End each one with `stop` or `release`."""

    def __init__(self, process: asyncio.subprocess.Process, label: str) -> None:
        self.process = process
        self._mark = f"{_MARK}={label}"
        self._stopped: asyncio.Future[None] | None = None
        _leaders.add(process.pid)
        _tell_watchdog()

    def lingers(self) -> bool:
        """Whether the process group has members. It is quick, and so does not look for ones that left."""
        return reaper.exists(-self.process.pid) and bool(self.members())

    async def emptied(self) -> None:
        await _all_gone(self.members, lambda: self._stopped is not None)

    def stop(self) -> asyncio.Future[None]:
        """TERM, then KILL. It goes on whether or not the result is awaited, so a cancelled caller need not wait."""
        if self._stopped is None:
            self._stopped = asyncio.ensure_future(self._stop())
            _stopping.add(self._stopped)
            self._stopped.add_done_callback(_stopping.discard)
        return asyncio.shield(self._stopped)

    def release(self) -> None:
        """Forget a group that has ended, since its number may be given to a stranger."""
        _leaders.discard(self.process.pid)
        _tell_watchdog()

    def members(self) -> list[int]:
        return reaper.survivors(_leaders & {self.process.pid}, self._mark)

    async def _stop(self) -> None:
        await asyncio.to_thread(reaper.end, _leaders & {self.process.pid}, self._mark)
        self.release()
        with suppress(TimeoutError):  # a pipe that nobody empties would hold this up for ever
            await asyncio.wait_for(self.process.wait(), reaper.GRACE_S)


async def start(
    argv: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    stdin: Stream = DEVNULL,
    stdout: Stream = PIPE,
    stderr: Stream = PIPE,
    pass_fds: Sequence[int] = (),
    family: str = "",
    limit: int = 2**20,
) -> Group:
    """Raises OSError if the program cannot be run. `limit` is the longest line that its streams can read."""
    return await start_by(
        lambda marked: asyncio.create_subprocess_exec(
            *argv,
            cwd=cwd,
            env=marked,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            pass_fds=pass_fds,
            start_new_session=True,
            limit=limit,
        ),
        env,
        family,
    )


async def start_by(spawn: Spawn, env: Mapping[str, str], family: str) -> Group:
    """`spawn` starts a process in a session of its own, with the environment that it is given."""
    _watchdog()
    label = f"{family}/{next(_numbers)}/"
    starting = asyncio.ensure_future(spawn({**env, _MARK: label}))
    try:
        return Group(await asyncio.shield(starting), label)
    except asyncio.CancelledError:  # asyncio would kill only the leader, and then wait for its children's pipes
        with suppress(OSError, ToolError):
            Group(await starting, label).stop()
        raise


async def stop_family(family: str) -> None:
    """Ends whatever is left of the groups started under this name, daemons included."""
    loop = asyncio.get_running_loop()
    pending = [asyncio.shield(future) for future in _stopping if future.get_loop() is loop]
    await asyncio.gather(asyncio.to_thread(reaper.end, (), f"{_MARK}={family}/"), *pending)


def family_members(family: str) -> list[int]:
    return reaper.survivors((), f"{_MARK}={family}/")


async def family_ended(family: str) -> None:
    await _all_gone(lambda: family_members(family))


async def _all_gone(find: Callable[[], list[int]], is_stopping: Callable[[], bool] = lambda: False) -> None:
    while targets := find():
        while any(map(reaper.exists, targets)):
            await asyncio.sleep(_LINGER_POLL_S)
            if is_stopping():  # look again, since one that has got out of reach would be awaited for ever
                break


@functools.cache
def _watchdog() -> tuple[int, "subprocess.Popen[bytes]"]:
    """A small shell that waits on a pipe. However this process ends, the pipe closes and the shell runs the reaper."""
    source, sink = os.pipe()
    script = 'while read -r line; do leaders=$line; done; exec "$@" $leaders'
    argv = ["/bin/sh", "-c", script, "plimsoll-watchdog", sys.executable, "-I", "-S", reaper.__file__, f"{_MARK}="]
    shell = subprocess.Popen(
        argv, stdin=source, stdout=DEVNULL, stderr=DEVNULL, cwd="/", env={}, start_new_session=True
    )
    os.close(source)
    os.set_blocking(sink, False)
    return sink, shell


def _tell_watchdog() -> None:
    with suppress(OSError):
        os.write(_watchdog()[0], f"{' '.join(map(str, _leaders))}\n".encode())
