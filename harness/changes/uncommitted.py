"""How the working files differ from HEAD. It blocks."""

import os
import shlex
import stat
from pathlib import Path

from harness.changes.blobs import Blobs
from harness.changes.versions import DIFFED_BYTES, Disk, FileChange, Version
from harness.errors import UserError
from harness.repo.config import drivers_in_use, without_drivers
from harness.repo.git import git, load_blobs

SUBMODULE = 0o160000


def uncommitted(top: Path, blobs: Blobs, only: bytes = b"") -> list[FileChange]:
    """Both sides' bytes are put in `blobs`. With `only`, the one path as a checkout would write it."""
    options = ("--porcelain=v2", "-z", "--untracked-files=all", "--no-renames", "--ignore-submodules=all")
    status = git(top, *without_drivers(top), "--literal-pathspecs", "status", *options, "--", only or b".")
    committed: dict[bytes, Version | None] = {}
    for line in status.split(b"\0")[:-1]:
        if line.startswith(b"? "):
            committed.setdefault(line[2:].rstrip(b"/"), None)
        elif line[:2] in (b"1 ", b"u "):
            fields = line.split(b" ", 8 if line.startswith(b"1") else 10)
            mode, blob = (fields[3], fields[6]) if line.startswith(b"1") else (fields[4], fields[8])
            committed[fields[-1]] = Version(int(mode, 8), blob.decode()) if int(mode, 8) else None
    loaded = load_blobs(top, {version.blob for version in committed.values() if version and version.mode != SUBMODULE})
    disk, changes = Disk(blobs), []
    for name, version in sorted(committed.items()):
        path = os.path.join(os.fsencode(top), name)
        now = seen.version if (seen := disk.look(path, most_bytes=None if only else DIFFED_BYTES)) else None
        if version and version.blob in loaded:
            data = _as_checked_out(top, name) if only else loaded[version.blob]
            changes.append(FileChange(path, Version(_mode(version.mode, now), blobs.add(data)), now))
        elif not version and not (now and now.is_folder):  # a folder here is another repository
            changes.append(FileChange(path, None, now))
    return [change for change in changes if change.is_real]


def _as_checked_out(top: Path, name: bytes) -> bytes:
    if commands := drivers_in_use(top, os.fsdecode(name)):
        raise UserError(
            f"Not reverted: git would run `{commands[0]}` outside the sandbox, and the agent may have changed what "
            f"that does. If you trust it: git restore -- {shlex.quote(os.fsdecode(name))}"
        )
    return git(top, *without_drivers(top), "cat-file", "--filters", b"HEAD:" + name)


def _mode(committed: int, now: Version | None) -> int:
    """Git knows only a file's kind, and whether its owner may run it."""
    known = 0o170000 | stat.S_IXUSR
    if stat.S_ISLNK(committed):
        return committed | 0o777
    return now.mode if now and now.mode & known == committed & known else committed
