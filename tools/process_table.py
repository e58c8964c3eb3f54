"""What Linux's /proc says of processes and their ports. Where there is none, each answer is empty."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

FIRST_RANDOM_PORT = 32_768  # a test's server gets one of these, and nobody means to visit it
_LISTENING = "0A"


def listeners(pid: int | str) -> dict[str, int]:
    """The TCP ports in that process's network, by their descriptors' names. The kernel lists listeners first."""
    found = {}
    for table in ("tcp", "tcp6"):
        with suppress(OSError), open(f"/proc/{pid}/net/{table}") as rows:
            next(rows, None)
            for fields in map(str.split, rows):
                if fields[3] != _LISTENING:
                    break
                found[f"socket:[{fields[9]}]"] = int(fields[1].rpartition(":")[2], 16)
    return found


def port_owners(pids: Iterable[int], network: int | str = "self") -> dict[int, int]:
    """For each port on which one of these listens, the first that does. `network` is a process that shares theirs."""
    ports, owners = listeners(network), dict[int, int]()
    for pid in pids if ports else ():
        with suppress(OSError):
            for number in os.listdir(f"/proc/{pid}/fd"):
                with suppress(OSError, KeyError):
                    owners.setdefault(ports[os.readlink(f"/proc/{pid}/fd/{number}")], pid)
    return owners


def all_processes() -> list[int]:
    with suppress(OSError):
        return sorted(int(name) for name in os.listdir("/proc") if name.isdigit())
    return []


def program_of(pid: int) -> str:
    with suppress(OSError):
        return os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes()).split("\0")[0].split(" ")[0].rpartition("/")[2]
    return ""


def work_done(pids: Iterable[int]) -> dict[int, int] | None:
    """The processor time that each has used, or None if one of them wants more just now."""
    ticks = {}
    for pid in pids:
        with suppress(OSError, IndexError):
            fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            if fields[0] in b"RD":
                return None
            ticks[pid] = int(fields[11]) + int(fields[12])
    return ticks
