"""Noticing that files in view have changed on disk. It is a hint: correctness rests on content hashes."""

import asyncio
import os
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

_POLL_S = 1.0  # catches what the system does not report: a new or network folder, or exhausted watches
_SETTLE_MS = 50  # an editor's save is several events

_Stamp = tuple[int, int, int] | None


class Watcher:
    """Calls `on_change` on the event loop, for the agent's own writes too."""

    def __init__(self, on_change: Callable[[set[Path]], None]) -> None:
        self._on_change = on_change
        self._stamps: dict[Path, _Stamp] = {}
        self._folders: set[Path] = set()
        self._restart = threading.Event()
        self._closed = False
        self._thread: threading.Thread | None = None

    def watch(self, paths: Iterable[Path]) -> None:
        """Replaces the set of files. Call it from the event loop."""
        wanted = set(paths)
        if self._closed or wanted == self._stamps.keys():
            return
        self._stamps = {path: self._stamps[path] if path in self._stamps else _stamp(path) for path in wanted}
        folders = {path.parent for path in wanted}
        if folders != self._folders:
            self._folders = folders
            self._restart.set()
        if self._thread is None:
            self._thread = threading.Thread(target=self._listen, args=[asyncio.get_running_loop()], daemon=True)
            self._thread.start()

    async def close(self) -> None:
        self._closed = True
        self._restart.set()
        if self._thread is not None:
            await asyncio.to_thread(self._thread.join)

    def _listen(self, loop: asyncio.AbstractEventLoop) -> None:
        import watchfiles

        def look() -> None:
            # Events only say when to look, so none is lost while the folders are being swapped.
            moved = [path for path, stamp in self._stamps.copy().items() if _stamp(path) != stamp]
            if moved:
                with suppress(RuntimeError):  # the loop has closed
                    loop.call_soon_threadsafe(self._report, moved)

        while not loop.is_closed():
            self._restart.clear()
            if self._closed:
                return
            with suppress(OSError, RuntimeError):  # watches have run out, or a folder has just gone
                if folders := [folder for folder in self._folders if os.path.isdir(folder)]:
                    for _ in watchfiles.watch(
                        *folders,
                        watch_filter=None,
                        step=_SETTLE_MS,
                        stop_event=self._restart,
                        rust_timeout=int(_POLL_S * 1000),
                        yield_on_timeout=True,
                        force_polling=False,
                        recursive=False,
                    ):
                        if loop.is_closed():
                            return
                        look()
            look()
            while not loop.is_closed() and not self._restart.wait(_POLL_S):
                look()

    def _report(self, paths: list[Path]) -> None:
        now = {path: _stamp(path) for path in paths if path in self._stamps}
        changed = {path for path, stamp in now.items() if stamp != self._stamps[path]}
        self._stamps.update(now)
        if changed and not self._closed:
            self._on_change(changed)


def _stamp(path: Path) -> _Stamp:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
