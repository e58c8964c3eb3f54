"""Lists every file, link and folder of the workspace. It blocks, so it runs in a thread."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence

from harness.changes.rebuildable import Rebuildable, is_by_product
from harness.changes.versions import GIT, REBUILDABLE, UNREADABLE
from tools.letter_case import Names
from tools.threads import stop_if_cancelled


def walk(
    roots: Sequence[bytes], why_closed: Callable[[bytes], str], also: Iterable[bytes] = ()
) -> Iterator[tuple[bytes, os.stat_result, str]]:
    """Each path under `roots` or from `also` down, with its status and why, if so, it is not entered."""
    names = Names()
    entries = [path for path in also if not names.is_misspelt(path)]
    entries += [entry for root in roots for entry in _listing(root) or ()]
    while entries:
        path = entries.pop()
        if b"__pycache__" in path and is_by_product(path) and not os.path.isdir(path):
            continue
        try:
            status, why = os.lstat(path), ""
        except OSError:  # it has just gone, or its name is too long to use
            continue
        if stat.S_ISDIR(status.st_mode) and not (why := why_closed(path)):
            stop_if_cancelled()
            inner = _listing(path)
            why = UNREADABLE if inner is None else ""
            entries += inner or ()
        elif not why and not stat.S_ISREG(status.st_mode) and not stat.S_ISLNK(status.st_mode):
            continue
        yield path, status, why


def walk_work(root: bytes, also: Iterable[bytes] = ()) -> Iterator[tuple[bytes, os.stat_result, str]]:
    """It enters no `.git`, and nothing that a tool makes again."""
    proves = Rebuildable([root]).proves
    return walk([root], lambda path: GIT if path.endswith(b"/.git") else REBUILDABLE if proves(path) else "", also)


def _listing(folder: bytes) -> list[bytes] | None:
    try:
        return [entry.path for entry in os.scandir(folder)] if os.access(folder, os.X_OK) else None
    except OSError:
        return None
