"""Work that may outlive its command runs in a child process. The parent stands in for it, before the shell.

A job needs more than to be left alone: its sandbox, its forwarded ports and a reader for its output all live in the
process that started it. A process cannot give the shell its prompt back and go on, so the two are split at the start.
"""

import os
import signal
import socket

from tui.parting import parting_in

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def fork_keeper(*, has_terminal: bool = False) -> socket.socket:
    """Returns only in the child, with its line to the parent. Call it before any thread starts."""
    theirs, ours = socket.socketpair()
    if child := os.fork():
        ours.close()
        os._exit(_stand_in(child, theirs, has_terminal))
    theirs.close()
    return ours


def _stand_in(child: int, line: socket.socket, has_terminal: bool) -> int:
    for number in STOP_SIGNALS:
        signal.signal(number, lambda number, frame: os.kill(child, number))
    if has_terminal:  # which sends Ctrl+C to both
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    with line, line.makefile("rb") as file:
        parting = parting_in(file.read())
    if parting is None:
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        return 128 - code if code < 0 else code
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_DFL)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # nobody waits for the child any more
    if not (parting.say or parting.attach):
        return parting.code
    from plimsoll.relay import follow

    return follow(parting)
