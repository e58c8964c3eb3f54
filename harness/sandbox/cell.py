"""A sandbox that stands ready with one layout, so that a command starts in it at once."""

import asyncio
import marshal
import signal
import socket
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from agent.tool import ToolError
from harness.sandbox import spawner

_ENDED = "Not run: the sandbox ended just then. Try again."


class Spawned(NamedTuple):
    process: asyncio.subprocess.Process
    reports: int | None = None  # the descriptor on which its changes and connections are reported


class Cell(Protocol):
    async def spawn(self, argv: Sequence[str], cwd: Path, env: Mapping[str, str], files: Mapping[int, int]) -> Spawned:
        """`files` has our descriptor for each of the command's."""

    async def new_socket(self, family: int = socket.AF_INET) -> socket.socket:
        """A TCP socket in the sandbox's network."""

    def close(self) -> None:
        """Commands that run in it go on."""


class SpawnedProcess(asyncio.subprocess.Process):
    """A child of the spawner, which passes on its exit status."""

    def __init__(self, pid: int, channel: socket.socket) -> None:
        self.pid = pid
        self._status = asyncio.ensure_future(self._read_status(channel))

    @property
    def returncode(self) -> int | None:
        return self._status.result() if self._status.done() and not self._status.cancelled() else None

    async def wait(self) -> int:
        return await asyncio.shield(self._status)

    async def _read_status(self, channel: socket.socket) -> int:
        with channel:
            status = await asyncio.get_running_loop().sock_recv(channel, 4)
        return int(struct.unpack("i", status)[0]) if status else -signal.SIGKILL


class SpawnerCell:
    """Our end of `spawner.py`."""

    def __init__(self, control: socket.socket, seccomp_filter: bytes, reports: bool) -> None:
        self._control, self._filter, self._reports = control, seccomp_filter, reports

    @property
    def stands(self) -> bool:
        try:
            return bool(self._control.recv(1))
        except OSError as error:
            return isinstance(error, BlockingIOError)

    async def spawn(self, argv: Sequence[str], cwd: Path, env: Mapping[str, str], files: Mapping[int, int]) -> Spawned:
        request = marshal.dumps((list(argv), str(cwd), dict(env), list(files), self._filter, self._reports))
        channel = self._request(spawner.COMMAND, list(files.values()))
        try:
            await asyncio.get_running_loop().sock_sendall(channel, request)
            channel.shutdown(socket.SHUT_WR)
            pid, reports = await _answer(channel)
        except BaseException:
            channel.close()
            raise
        return Spawned(SpawnedProcess(pid, channel), reports)

    async def new_socket(self, family: int = socket.AF_INET) -> socket.socket:
        with self._request(spawner.IPV4_SOCKET if family == socket.AF_INET else spawner.IPV6_SOCKET, []) as channel:
            return socket.socket(fileno=(await _answer(channel))[1])

    def close(self) -> None:
        self._control.close()

    def _request(self, kind: bytes, files: list[int]) -> socket.socket:
        ours, theirs = socket.socketpair()
        ours.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)  # gives the sender's process by our numbering
        ours.setblocking(False)
        with theirs:
            try:
                socket.send_fds(self._control, [kind], [theirs.fileno(), *files])
            except OSError as error:
                ours.close()
                raise ToolError(_ENDED) from error
        return ours


async def _answer(channel: socket.socket) -> tuple[int, int | None]:
    """The process that answered, and any descriptor that it sent."""
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(channel, readable.set)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(channel)
    word, attached, _, _ = channel.recvmsg(1, 256, socket.MSG_CMSG_CLOEXEC)
    first = {kind: struct.unpack_from("i", data)[0] for _, kind, data in attached}
    if word != spawner.DONE:
        raise ToolError("Not run: the sandbox could not start a command under its seccomp filter.")
    return first[socket.SCM_CREDENTIALS], first.get(socket.SCM_RIGHTS)
