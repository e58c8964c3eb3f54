"""Finding and ending all that a command started.

It also runs as a script, once Plimsoll has died, so it imports only the standard library.
"""

import itertools
import os
import signal
import sys
import time
from collections.abc import Collection
from contextlib import suppress

GRACE_S = 1.0  # between TERM and KILL: time to remove a lock file, but not to hold up an exit
POLL_S = 0.02
HAS_PROC = sys.platform == "linux"


def survivors(leaders: Collection[int], mark: str) -> list[int]:
    """What to signal: processes in these sessions, or in that of one whose environment holds `mark`."""
    try:
        sessions, marked = (_from_proc if HAS_PROC else _from_ps)(mark.encode())
    except OSError:
        return [-leader for leader in leaders if exists(-leader)]
    # A marked process also gives away those in its session that have cleared their environment.
    ours = {*leaders, *(sessions[pid] for pid in marked)}
    return [pid for pid, session in sessions.items() if session in ours]


def _from_proc(mark: bytes) -> tuple[dict[int, int], list[int]]:
    """The session of each living process, and those whose environment holds the mark."""
    pids = [int(name) for name in os.listdir("/proc") if name.isdigit()]
    # Marks come first. A child that is starting is in the terminal's session until just before it has its mark, so
    # the other order could take that whole session for ours.
    marked = [pid for pid in pids if b"\0" + mark in b"\0" + _read(pid, "environ")]
    sessions = {pid: session for pid in pids if (session := _session(pid)) is not None}
    return sessions, [pid for pid in marked if pid in sessions]


def _from_ps(mark: bytes) -> tuple[dict[int, int], list[int]]:
    """The same, for a Mac. `ps` prints the environment after the arguments, where the watchdog has the bare mark."""
    import re
    import subprocess

    table = subprocess.run(["/bin/ps", "axeww", "-o", "pid=,stat=,command="], capture_output=True, env={}).stdout
    sessions, marked = dict[int, int](), list[int]()
    is_marked = re.compile(rb" (?=\w+=\S*/\d+/(?: |$))" + re.escape(mark)).search
    for pid, state, command in re.findall(rb"(?m)^ *(\d+) +(\S+)(.*)", table):
        with suppress(OSError):
            if not state.startswith(b"Z"):
                sessions[int(pid)] = os.getsid(int(pid))
                marked += [int(pid)] if is_marked(command) else []
    return sessions, marked


def exists(target: int) -> bool:
    """Whether a process, or with a negative number a group, is still there."""
    if HAS_PROC and target > 0:
        return _session(target) is not None
    try:
        os.kill(target, 0)
    except OSError:
        return False
    return True


def end(leaders: Collection[int], mark: str) -> None:
    """TERM, then KILL. Returns when they are gone, or have outlasted both."""
    # All are stopped before any is killed, or a shell could see its child die first and print "Killed".
    for signals in ([signal.SIGTERM], [signal.SIGSTOP, signal.SIGKILL]):
        deadline, told = time.monotonic() + GRACE_S, set[int]()
        while time.monotonic() < deadline:
            targets = survivors(leaders, mark)
            if not targets:
                return
            # The oldest first, or a shell could see its child end, and go on to its next command.
            for number, target in itertools.product(signals, sorted(set(targets) - told)):
                with suppress(OSError):
                    os.kill(target, number)
            told.update(targets)
            time.sleep(POLL_S)


def _session(pid: int) -> int | None:
    """None for a process that has ended, even if nothing has collected it."""
    fields = _read(pid, "stat").rpartition(b")")[2].split()
    return int(fields[3]) if fields and fields[0] not in (b"Z", b"X") else None


def _read(pid: int, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        return b""


if __name__ == "__main__":
    end([int(leader) for leader in sys.argv[2:]], sys.argv[1])
