"""Tells the model how files in view have changed without it: by a formatter, a checkout or the user's own hand."""

import contextlib
import os
from pathlib import Path
from typing import NamedTuple

from agent.tool import Output, Page
from harness.session.seams import Invocation
from harness.session.session import Session
from tools.diffs import Difference, show_ranges, unified_diff
from tools.encoding import decode_text
from tools.workspace import content_hash

DIFF_CHARACTERS = 3_000  # for all files together; past it, line ranges cost less and say where to look
FILES_LISTED = 10


class LastLook(NamedTuple):
    stamp: tuple[int, ...]  # while the file has this one, it is not read again
    text: str | None  # what the model knows it to hold; None if that is not known here
    seen: str | None  # the hash that the log had for it then


class OutsideChanges:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._looks: dict[str, LastLook] = {}

    async def note_own_changes(self, invocation: Invocation, result: Output | Page) -> Output | Page:
        """At once, since a formatter may be next in the same reply."""
        for change in result.changes if isinstance(result, Output) else ():
            stamp, data = _stamp(change.path), self._read(change.path)
            if change.known and data is not None and content_hash(data) == change.hash:
                self._looks[change.path] = LastLook(stamp, decode_text(data), change.hash)
        return result

    async def tell(self) -> None:
        session, branch = self._session, self._session.history.branch
        in_view = {item.view.path for item in branch.items if item.view} & branch.seen.keys()
        self._looks = {path: look for path, look in self._looks.items() if path in in_view}
        changes = [change for path in sorted(in_view) if (change := self._look(path, branch.seen[path]))]
        lines, room = [], DIFF_CHARACTERS
        for name, diff in changes[:FILES_LISTED]:
            if diff is None:
                lines.append(name)
            elif len(hunks := diff.text.split("\n", 2)[-1].rstrip("\n")) <= room:
                lines.append(f"{name}\n{hunks}")
                room -= len(hunks)
            else:
                lines.append(f"{name}, in {show_ranges(diff.lines)}")
        if more := len(changes[FILES_LISTED:]):
            lines.append(f"and {more} more")
        if lines:
            session.note("Changed on disk since you last saw it: " + "\n".join(lines), title="changed on disk")

    def _look(self, path: str, seen: str) -> tuple[str, Difference | None] | None:
        """The name of a file that has changed since the last look, and how, if its earlier text is known."""
        last, stamp = self._looks.get(path), _stamp(path)
        if last and (last.stamp, last.seen) == (stamp, seen):
            return None
        data, name = self._read(path), self._session.workspace.name(Path(path))
        text = None if data is None else decode_text(data)
        known = last.text if last and last.seen == seen else None
        if data is not None and content_hash(data) == seen and known is None:
            known = text
        self._looks[path] = LastLook(stamp, None if known is None else text, seen)
        if not stamp:
            return f"{name} is gone", None
        if text is None or known is None:
            return (name, None) if text is not None or (last and last.seen == seen) else None
        diff = unified_diff(name, known, text)
        return (name, diff) if diff.lines else None

    def _read(self, path: str) -> bytes | None:
        """None for a file that is too big to read between steps, or is now a link to where no read was allowed."""
        with contextlib.suppress(OSError):
            small = os.path.getsize(path) <= self._session.settings.budgets.whole_file_bytes
            if small and os.path.isfile(path) and os.path.realpath(path) == path:
                return Path(path).read_bytes()
        return None


def _stamp(path: str) -> tuple[int, ...]:
    try:
        status = os.stat(path)
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def install(session: Session) -> None:
    changes = OutsideChanges(session)
    session.seams.after_call.append(changes.note_own_changes)
    session.seams.before_request.append(changes.tell)
