"""Finds out which of the hidden things in the home folder a command looked for.

A report of each read would slow every program. So each is replaced by a link to a link that leads nowhere, and the
kernel stamps the second one with its time of access whenever it is followed, by `open`, `stat` or any other call.
"""

import hashlib
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

_NOWHERE = "/hidden-by-the-sandbox"  # nothing can be made there, since the top folder is read-only
_FAR_AHEAD_S = 2**32  # a time of access is renewed only while it is older than the time of change

Stamps = Mapping[Path, int]


class Tripwires:
    def __init__(self, folder: Path, holder: Callable[[], int]) -> None:
        """The `holder` process has a tmpfs at `folder`, since a disk is often told to keep no times of access."""
        self.folder, self._holder = folder, holder  # it is writable in the sandbox: a read-only mount stamps nothing
        self._taken: dict[Path, int] = {}

    def wire_for(self, hidden: Path) -> Path:
        return self.folder / hashlib.sha256(os.fsencode(hidden)).hexdigest()[:16]

    def stamps(self, wires: Mapping[Path, Path]) -> Stamps:
        """`wires` has the one for each hidden path. Any that is missing is laid."""
        stamps, root = {}, f"/proc/{self._holder()}/root"
        for hidden, wire in wires.items():
            try:
                stamps[hidden] = os.lstat(f"{root}{wire}").st_atime_ns
            except OSError:
                with suppress(OSError):  # the sandbox has ended
                    os.symlink(f"{_NOWHERE}{hidden}", f"{root}{wire}")
                    os.utime(f"{root}{wire}", (0, _FAR_AHEAD_S), follow_symlinks=False)
        return stamps

    def take(self, before: Stamps, now: Stamps) -> list[Path]:
        """Those tripped in between, the latest first. Each goes to one command, or a job would answer for them all."""
        new = {path: at for path, at in now.items() if at not in (0, before.get(path), self._taken.get(path))}
        self._taken |= new
        return sorted(new, key=lambda path: -new[path])


def as_meant(path: str) -> str:
    """Of a path whose links were followed inside the sandbox."""
    return path.removeprefix(_NOWHERE)
