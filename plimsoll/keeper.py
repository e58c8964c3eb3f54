"""Work that may outlive its command runs in a child process. The parent stands in for it, before the shell.

A job needs more than to be left alone: its sandbox, its forwarded ports and a reader for its output all live in the
process that started it. A process cannot give the shell its prompt back and go on, so the two are split at the start.
"""

import contextlib
import os
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import socket

# The parent becomes this script, which takes a tenth of Python's memory. It passes signals on, until the child's end of
# the line closes. It has then had an exit code and perhaps a `Parting`; if not, the child was killed, and so is it.
STAND_IN = """
child=$1 interrupt=$2 said=; shift 2
trap 'again=1; kill -$interrupt $child' INT; trap again=1 QUIT
trap 'again=1; kill -TERM $child' TERM; trap 'again=1; kill -HUP $child' HUP
while again=; read -r word <&9 && said=$word || [ "$again" ]; do :; done
case $said in "") kill -KILL $$;; *" "*) exec "$@" attach --parting "$said" 9<&-;; *) exit "$said";; esac
"""
_lines: "list[socket.socket]" = []


def fork_keeper(*, has_terminal: bool = False) -> "socket.socket":
    """Returns only in the child, with its line to the parent. Call it before any thread starts."""
    import socket

    theirs, ours = socket.socketpair()
    if child := os.fork():
        ours.close()
        os.set_inheritable(os.dup2(theirs.fileno(), 9), True)
        interrupt = "0" if has_terminal else "INT"  # a terminal sends Ctrl+C to both
        command = [sys.executable, *sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]]
        os.execv("/bin/sh", ["sh", "-c", STAND_IN, "plimsoll", str(child), interrupt, *command])
    theirs.close()
    _lines.append(ours)
    return ours


def tell_stand_in(code: int) -> None:
    """Unless there is none, or it has been let go."""
    for line in _lines:
        with contextlib.suppress(OSError):
            line.sendall(b"%d\n" % code)
