"""Tells the model how files in view have changed without it: by a formatter, a checkout or the user's own hand.

Files are looked at before and after each call, so that what the call did is kept apart from all that it did not.
"""

import contextlib
import os
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from agent.tool import Change, Output, Page
from harness.log.history import Branch
from harness.session.seams import Invocation
from harness.session.session import Session
from tools.diffs import show_ranges, unified_diff
from tools.encoding import decode_text
from tools.spelt_out import spells_out
from tools.stamps import stamp_of
from tools.syntax import PARSED_BYTES
from tools.workspace import content_hash

DIFF_CHARACTERS = 3_000  # for all files together; past it, line ranges cost less and say where to look
FILES_LISTED = 10
UNKNOWN_STAMP = b"?"  # no file has it


class Version(NamedTuple):
    stamp: bytes  # while the file has this one, it is not read again. Empty when the file is gone
    hash: str | None
    text: str | None  # None if it is not known here


class Untold(NamedTuple):
    path: str
    before: Version
    after: Version


class OutsideChanges:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._versions: dict[str, Version] = {}  # each file in view, as it was at the last look
        self._seen: dict[str, str] = {}  # the log's `seen`, as it will be once the results so far are logged
        self._untold: list[Untold] = []

    async def before_call(self, invocation: Invocation) -> None:
        effects = invocation.effects
        named = {str(path) for path in (*effects.reads, *effects.writes)}
        for path in [path for path in self._versions if effects.command or path in named]:
            self._catch_up(path)

    async def after_call(self, invocation: Invocation, result: Output | Page) -> Output | Page:
        """At once, since a formatter may be next in the same reply."""
        if isinstance(result, Page):
            self._note_read(result)
            return result
        for change in result.changes:
            self._note_edit(change, result.diff)
        if command := invocation.effects.command:
            own = filter(None, [self._catch_up(path, command) for path in self._versions])
            result = replace(result, changes=(*result.changes, *own))
        passage = result.printed.passage if result.printed else None
        for page in filter(None, (*result.pages, passage)):
            self._note_read(page)
        return result

    async def tell(self) -> None:
        self._follow_log()
        for path in self._versions:
            self._catch_up(path)
        untold, self._untold = [each for each in self._untold if each.path in self._versions], []
        lines, room = list[str](), DIFF_CHARACTERS
        for path, before, after in sorted(untold, key=lambda each: each.path):
            name = self._session.workspace.name(Path(path))
            if before.text is None or after.text is None or not self._session.workspace.is_open(Path(path)):
                lines.append(name if after.stamp else f"{name} is gone")
            elif (diff := unified_diff(name, before.text, after.text)).lines:
                hunks = diff.text.split("\n", 2)[-1].rstrip("\n")
                lines.append(f"{name}\n{hunks}" if len(hunks) <= room else f"{name}, in {show_ranges(diff.lines)}")
                room -= len(hunks) if len(hunks) <= room else 0
        if more := len(lines[FILES_LISTED:]):
            lines[FILES_LISTED:] = [f"and {more} more"]
        if lines:
            self._session.note("Changed on disk since you last saw it: " + "\n".join(lines), title="changed on disk")

    def _follow_log(self) -> None:
        """A resume, a rewind or a rewrite changes what is in view with no call. The log says what the model saw."""
        branch = self._session.history.branch
        in_view = {item.view.path for item in branch.items if item.view} & branch.seen.keys()
        self._versions = {path: version for path, version in self._versions.items() if path in in_view}
        for path in in_view:
            if path not in self._versions or self._seen.get(path) != branch.seen[path]:
                now, digest = _look(path), _last_hash(branch, path)
                same = now.stamp and now.hash in (digest, None)
                self._keep(path, now if same else Version(UNKNOWN_STAMP, digest, None))
                self._seen[path] = branch.seen[path]

    def _note_read(self, page: Page) -> None:
        last = self._versions.get(page.path)
        now = last if last and last.hash == page.hash else _look(page.path)
        if page.hash and now.hash in (page.hash, None):
            self._keep(page.path, now)
            self._seen[page.path] = page.hash
            if len(page.lines) == page.total:
                self._untold = [each for each in self._untold if each.path != page.path]

    def _note_edit(self, change: Change, diff: str) -> None:
        last, now = self._versions.get(change.path), _look(change.path)
        if now.hash not in (change.hash, None):  # it has changed again already
            return
        if change.known:
            self._seen[change.path] = change.hash
        elif last and last.text is not None and now.text is not None:
            name = self._session.workspace.name(Path(change.path))
            if unified_diff(name, last.text, now.text).text != diff:  # it changed while the edit waited for approval
                return
        self._keep(change.path, now)

    def _catch_up(self, path: str, command: str = "") -> Change | None:
        """Notes how the file has changed since the last look. What `command` spells out is the model's own change."""
        last = self._versions[path]
        if _stamp(path) == last.stamp:
            return None
        self._keep(path, now := _look(path))
        if (now.hash and now.hash == last.hash) or (not now.stamp and os.path.basename(path) in command):
            return None
        before, after = last.text if last.stamp else "", now.text
        if command and now.hash and before is not None and after is not None and spells_out(command, before, after):
            if known := last.hash == self._seen.get(path) or not last.stamp:
                self._seen[path] = now.hash
            return Change(path, now.hash, known=known, lines=unified_diff(path, before, after).lines)
        if earlier := next((each for each in self._untold if each.path == path and each.after == last), None):
            self._untold.remove(earlier)
        self._untold.append(Untold(path, earlier.before if earlier else last, now))
        return None

    def _keep(self, path: str, version: Version) -> None:
        self._versions[path] = version
        if version.hash:
            self._session.workspace.told[Path(path)] = version.hash


def _last_hash(branch: Branch, path: str) -> str:
    """Of the file as the model last read or changed it, even if it had not seen all that it changed it from."""
    parts = (part for item in reversed(branch.all_items) for part in (item.view, *item.changes))
    return next(part.hash for part in parts if part and part.path == path and part.hash)


def _look(path: str) -> Version:
    """It has no hash or text if it is too big to read between steps, or is now a link to where no read was allowed."""
    stamp = _stamp(path)
    with contextlib.suppress(OSError):
        if os.path.getsize(path) <= PARSED_BYTES and os.path.isfile(path) and os.path.realpath(path) == path:
            data = Path(path).read_bytes()
            return Version(stamp, content_hash(data), decode_text(data))
    return Version(stamp, None, None)


def _stamp(path: str) -> bytes:
    try:
        return stamp_of(os.stat(path))
    except OSError:
        return b""


def install(session: Session) -> None:
    changes = OutsideChanges(session)
    session.seams.before_call.append(changes.before_call)
    session.seams.after_call.append(changes.after_call)
    session.seams.before_request.append(changes.tell)
