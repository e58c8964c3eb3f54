"""Replacing a file's bytes so that a crash leaves the old file or the new one, with all else about it kept."""

import errno
import os
import shutil
import stat
import sys
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from agent.tool import ToolError
from tools.stamps import stamp_at, stamp_of
from tools.threads import stop_if_cancelled


def save(path: Path, chunks: Iterable[bytes], expected: os.stat_result | None, *, synced: bool = True) -> None:
    """`expected` is the file's status when the new bytes were worked out, or None if there was no file.

    Bytes that are safe somewhere else need not be `synced`, which takes most of the time.
    """
    if expected is None:
        path.parent.mkdir(parents=True, exist_ok=True)
    elif not os.access(path, os.W_OK):  # a rename would get round the file's mode
        raise PermissionError(errno.EACCES, "it is read-only")
    with staged(path, chunks, 0o600 if expected else 0o666, synced) as draft:
        can_stand_in = expected is None or (expected.st_nlink == 1 and _copy_metadata(path, expected, draft))
        stop_if_cancelled()
        if os.path.lexists(path) if expected is None else stamp_at(path) != stamp_of(expected):
            raise ToolError(f"{path.name} changed while it was being written, so it is left alone. Read it again.")
        if can_stand_in:
            draft.replace(path)
        else:
            with draft.open("rb") as source:  # a rename would lose its hard links or owner
                overwrite(path, source, synced=synced)


@contextmanager
def staged(path: Path, chunks: Iterable[bytes], mode: int, synced: bool = True) -> Iterator[Path]:
    """A draft beside `path`. Where the system allows it, it has no name until it is whole, so a kill leaves no half."""
    draft, nameless = path.with_name(f"{_draft_prefix(path)}-{os.urandom(4).hex()}.tmp"), None
    if sys.platform == "linux":
        with suppress(OSError):
            nameless = os.open(draft.parent, os.O_TMPFILE | os.O_WRONLY, mode)
    try:
        with open(nameless or os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.writelines(chunks)
            file.flush()
            if synced:
                os.fsync(file.fileno())
            if nameless:
                os.link(f"/proc/self/fd/{nameless}", draft, src_dir_fd=nameless)  # any dir_fd selects linkat
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def remove_drafts(paths: Collection[Path]) -> None:
    """Those that a killed process left of these files."""
    wanted = {path.parent / _draft_prefix(path) for path in paths}
    for folder in {path.parent for path in paths}:
        with suppress(OSError):
            for draft in folder.glob(".plimsoll-*.tmp"):
                if folder / draft.name.rpartition("-")[0] in wanted:
                    draft.unlink()


def _draft_prefix(path: Path) -> str:
    return f".plimsoll-{zlib.crc32(os.fsencode(path.name)):08x}"


def _copy_metadata(path: Path, status: os.stat_result, draft: Path) -> bool:
    try:
        own = draft.stat()
        if (own.st_uid, own.st_gid) != (status.st_uid, status.st_gid):
            os.chown(draft, status.st_uid, status.st_gid)
        _copy_attributes(path, draft)
        draft.chmod(stat.S_IMODE(status.st_mode))
    except OSError:
        return False
    return True


def _copy_attributes(source: Path, target: Path) -> None:
    """Extended attributes, access control lists among them."""
    if sys.platform == "darwin":
        import ctypes

        acl_and_attributes = 0b101
        system = ctypes.CDLL(None, use_errno=True)
        if system.copyfile(bytes(source), bytes(target), None, acl_and_attributes):
            raise OSError(ctypes.get_errno(), "copyfile failed")
    else:
        names: list[str] = []
        with suppress(OSError):  # the file system has none
            names = os.listxattr(source)
        for name in names:
            os.setxattr(target, name, os.getxattr(source, name))


def overwrite(path: Path | bytes, source: BinaryIO, *, synced: bool = True) -> None:
    """In place. A crash can leave a mixture, so the new bytes must be kept somewhere else until it returns."""
    with open(path, "r+b", buffering=0) as raw:
        # The part that needs new space goes first, so that a full disk leaves the old bytes whole.
        old_size = source.seek(raw.seek(0, os.SEEK_END))
        try:
            with open(raw.fileno(), "wb", closefd=False) as target:
                shutil.copyfileobj(source, target)
        except OSError:
            raw.truncate(old_size)
            raise
        source.seek(raw.seek(0))
        with open(raw.fileno(), "wb", closefd=False) as target:
            shutil.copyfileobj(source, target)
            target.truncate()
        if synced:
            os.fsync(raw.fileno())
