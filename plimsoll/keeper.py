"""`--keep-jobs`: the run goes on in a child process, which stays behind for as long as its jobs do.

A job needs more than to be left alone: its sandbox, its forwarded ports and a reader for its output all live in the
process that started it. So that process is not the one that the caller waits for.
"""

import asyncio
import os
import signal
import socket
import sys
from contextlib import suppress

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Keeper:
    def __init__(self) -> None:
        """Returns only in the child. Call it before any thread starts."""
        callers, self._line = socket.socketpair()
        if child := os.fork():
            self._line.close()
            os._exit(_stand_in(child, callers))
        callers.close()

    def watch(self) -> None:
        """Until `detach`, the run ends if the process that the caller knows is killed."""
        asyncio.get_running_loop().add_reader(self._line, self._orphaned)

    def detach(self, exit_code: int) -> None:
        """Lets the caller go, and gives up its terminal and pipes."""
        asyncio.get_running_loop().remove_reader(self._line)
        os.setsid()
        os.chdir("/")
        sys.stderr.flush()
        for descriptor in (0, 1, 2):
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
        with self._line, suppress(OSError):
            self._line.send(bytes([exit_code]))

    def _orphaned(self) -> None:
        asyncio.get_running_loop().remove_reader(self._line)
        signal.raise_signal(signal.SIGTERM)


def _stand_in(child: int, line: socket.socket) -> int:
    for number in STOP_SIGNALS:
        signal.signal(number, lambda number, frame: os.kill(child, number))
    if sent := line.recv(1):
        return sent[0]
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return 128 - code if code < 0 else code
