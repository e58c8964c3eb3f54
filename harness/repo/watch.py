"""Hears from watchfiles of changes in some folders. It says where to look, and never what is there."""

import asyncio
import contextlib
import os
import sys
import time
from collections.abc import Iterable
from pathlib import Path

from harness.paths import within

MOST_FOLDERS = 20_000  # editors and dev servers draw on the same allowance of watches
PATIENCE_S = 1.0  # for a marker's event. Past it the caller looks at everything, which is only slower
POLL_S = 0.2  # how soon a screen or a list of commands follows a change
EVENT_BYTES = 16  # the least that one takes in Linux's queue


class Watch:
    """Of the entries of each folder, and not of those further down."""

    def __init__(self, folders: Iterable[Path | bytes], markers: Path | None = None) -> None:
        """`markers` is an empty folder of our own, for `catch_up`."""
        from watchfiles._rust_notify import RustNotify  # `watchfiles.watch` does not say when it has begun

        names = [name for name in dict.fromkeys(map(os.fsdecode, folders)) if name.isprintable()][:MOST_FOLDERS]
        names = list(filter(os.path.isdir, names))
        self.folders, self._markers, self._read = set(map(os.fsencode, names)), markers, 0
        if trees := sys.platform == "darwin":  # where a whole tree costs no more than one folder
            names = [name for name in names if os.fsencode(os.path.dirname(name)) not in self.folders]
        self._notify, earlier = None, _threads()
        with contextlib.suppress(OSError, RuntimeError):  # no watch is left, or a folder has just gone
            self._notify = RustNotify([*names, *([str(markers)] if markers else [])], False, False, 0, trees, False)
        self._threads = _threads() - earlier

    @property
    def works(self) -> bool:
        return self._notify is not None

    def catch_up(self) -> set[bytes] | None:
        """Every path that changed before this call and is not yet told of, or None if some may be missed. It blocks."""
        assert self._markers
        marker, found = self._markers / os.urandom(8).hex(), set[str]()
        deadline = time.monotonic() + PATIENCE_S
        try:
            marker.touch()
            while str(marker) not in found and self.works and time.monotonic() < deadline:
                found |= self._take()
            marker.unlink()
            if self._may_have_overflowed() or str(marker) not in found:
                return None
        except OSError:
            return None
        return {os.fsencode(path) for path in found if not within(path, self._markers)}

    async def poll(self) -> set[str]:
        """What has changed, after a short wait. Call it in a loop."""
        await asyncio.sleep(POLL_S)
        return await asyncio.to_thread(self._take)

    def _take(self) -> set[str]:
        try:
            found = self._notify.watch(1, 1, 1, None) if self._notify else ""
        except RuntimeError:  # as for a name that is not UTF-8. It reports nothing after that
            self._notify, found = None, ""
        return set() if isinstance(found, str) else {path for _, path in found}

    def _may_have_overflowed(self) -> bool:
        """Linux drops events when its queue is full, and watchfiles does not say. Its thread then reads a queueful."""
        if sys.platform != "linux":
            return False
        self._threads &= _threads()
        counts = (Path(f"/proc/self/task/{thread}/io").read_text().split()[1] for thread in self._threads)
        before, self._read = self._read, sum(map(int, counts))
        return (
            not 0 < self._read - before < EVENT_BYTES * int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
        )


def _threads() -> set[str]:
    return set(os.listdir("/proc/self/task")) if sys.platform == "linux" else set()
