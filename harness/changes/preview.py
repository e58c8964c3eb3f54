"""Changes as a person reads them. It blocks."""

import functools
import os
import stat
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from agent.figures import counted
from agent.text import one_line
from harness.changes.blobs import BlobError, Blobs
from harness.changes.diffs import FileDiff, counts_of
from harness.changes.rebuildable import tracks_any
from harness.changes.versions import DIFFED_BYTES, NOT_COPIED, TOO_LARGE, FileChange, Version, ancestors
from harness.repo.git import git, names_in, repository_top
from tools.diffs import line_counts, unified_diff
from tools.encoding import decode_text, is_binary
from tools.threads import stop_if_cancelled

Name = Callable[[bytes], str]

NAMES_KEPT = 20  # in a sentence; and an ignored folder with more changes than this is one row
NAME_CHARACTERS = 200
DIFF_CHARACTERS = 300_000  # nobody reads more; files past this are only named


class Row(NamedTuple):
    path: bytes
    changes: list[FileChange]  # one, or all those in a folder that git ignores

    @property
    def is_folded(self) -> bool:
        return len(self.changes) > 1 or self.changes[0].path != self.path


def rows_of(changes: Sequence[FileChange], root: Path) -> list[Row]:
    """A folder that comes or goes with its files needs no row of its own, and a build's output needs only one."""
    parents = {os.path.dirname(change.path) for change in changes}
    shown = [change for change in changes if change.path not in parents or (change.before and change.after)]
    folded = _folded(shown, root) if len(shown) > NAMES_KEPT else {}
    rows: dict[bytes, Row] = {}
    for change in shown:
        path = folded.get(os.path.dirname(change.path), change.path)
        rows.setdefault(path, Row(path, [])).changes.append(change)
    return sorted(rows.values(), key=lambda row: row.path)


def name_of(row: Row, name: Name) -> str:
    sides = [side for side in (row.changes[0].before, row.changes[0].after) if side]
    return name(row.path) + ("/" if row.is_folded or all(side.is_folder for side in sides) else "")


def diff_of(row: Row, name: Name, load: Callable[[Version], bytes]) -> FileDiff:
    """`load` may stop after DIFFED_BYTES."""
    stop_if_cancelled()
    path, file, change = name_of(row, name), Path(os.fsdecode(row.path)), row.changes[0]
    if row.is_folded:
        return FileDiff(path, "", "", f"{len(row.changes):,} files that git ignores", file=file)
    try:
        note, old, new = _texts(change.before, change.after, load)
    except BlobError as error:
        note, old, new = str(error), "", ""
    added, removed = line_counts(old, new)
    return FileDiff(
        path, old if change.before else None, new if change.after else None, note, added, removed, file=file
    )


def with_generated_marked(diffs: Sequence[FileDiff], root: Path, edited: Collection[str] = ()) -> list[FileDiff]:
    """Those go last. What the agent `edited` itself is its work, ignored or not."""
    by_repository, top_of = defaultdict(list), functools.cache(repository_top)
    for diff in diffs:
        if str(diff.file) not in edited and (top := top_of(diff.file.parent)):
            by_repository[top].append(os.fsencode(diff.file) + b"/" * diff.path.endswith("/"))
    ignored = set[Path]()
    for top, paths in by_repository.items():
        given = b"\0".join([*paths, *[os.fsencode(root)] * (top in root.parents)])
        found = set(map(Path, names_in(git(top, "check-ignore", "-z", "--stdin", given=given, fine=(0, 1, 128)))))
        ignored |= set() if root in found else found  # a repository that ignores the workspace says nothing of it
    return sorted((replace(diff, generated=diff.file in ignored) for diff in diffs), key=lambda diff: diff.generated)


def loader(blobs: Blobs) -> Callable[[Version], bytes]:
    return lambda version: blobs.load(version.blob, DIFFED_BYTES)


def unified(diffs: Iterable[FileDiff], most_characters: int = DIFF_CHARACTERS) -> str:
    """A file that does not fit keeps its heading. It stops at the first whose heading does not."""
    parts, room = [], most_characters
    for diff in diffs:
        old, new = (
            f"{side}/{diff.path}" if text is not None else "/dev/null"
            for side, text in (("a", diff.old), ("b", diff.new))
        )
        heading = f"--- {old}\n+++ {new}\n"
        hunks = unified_diff("", diff.old or "", diff.new or "")[0].split("\n", 2)[-1]
        if not hunks or len(heading + hunks) > room:
            hunks = (
                f"\\ {diff.note or ('empty' if not hunks else f'{show_line_counts([diff])}, too long to show here')}\n"
            )
        if (room := room - len(heading + hunks)) < 0:
            break
        parts.append(heading + hunks)
    return "".join(parts)


def show_line_counts(diffs: Sequence[FileDiff]) -> str:
    return f"+{sum(diff.added for diff in diffs):,} −{sum(diff.removed for diff in diffs):,}"


def show_size(diffs: Sequence[FileDiff]) -> str:
    files, added, removed = counts_of(diffs)
    return f"{counted(files, 'file')} +{added:,} −{removed:,}" if files else "only ignored files"


def listed(names: Sequence[str], most: int = NAMES_KEPT) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(one_line(name, NAME_CHARACTERS) for name in names[:most]) + more


def explained(label: str, reasons: Mapping[bytes, str], name: Name) -> str:
    return f"{label}: {listed([f'{name(path)} ({why})' for path, why in reasons.items()])}." if reasons else ""


def _folded(changes: Sequence[FileChange], root: Path) -> dict[bytes, bytes]:
    """For each folder with changes, the outermost ignored folder that it is in, if that has many."""
    direct, counts = Counter(os.path.dirname(change.path) for change in changes), Counter[bytes]()
    for folder, count in direct.items():
        counts.update(dict.fromkeys((folder, *ancestors(folder)), count))
    top, inside = repository_top(root), os.fsencode(root) + b"/"
    crowded = [folder for folder, count in counts.items() if count > NAMES_KEPT and folder.startswith(inside)]
    given = b"".join(folder + b"/\0" for folder in crowded)
    found = git(top, "check-ignore", "-z", "--stdin", given=given, fine=(0, 1, 128)) if top and given else b""
    ignored = {folder for folder in found.split(b"/\0")[:-1] if not tracks_any(folder)}  # or else each file has its row
    return {folder: outer for folder in direct for outer in (folder, *ancestors(folder)) if outer in ignored}


def _texts(before: Version | None, after: Version | None, load: Callable[[Version], bytes]) -> tuple[str, str, str]:
    """Why there is no text to show, or else the old and the new."""
    sides = [side for side in (before, after) if side]
    if why := next((side.unsaved for side in sides if side.unsaved), ""):
        return "its text is not shown" if why == NOT_COPIED else why, "", ""
    modes = " to ".join(dict.fromkeys(stat.filemode(side.mode) for side in sides))
    if all(side.is_folder for side in sides):
        return modes if before and after else "a folder", "", ""
    old, new = (load(side) if side and side.blob else b"" for side in (before, after))
    if stat.S_ISLNK(sides[-1].mode):
        return f"a link to {(new or old).decode(errors='replace')}", "", ""
    if max(len(old), len(new)) > DIFFED_BYTES:
        return TOO_LARGE, "", ""
    if is_binary(old) or is_binary(new):
        return "binary", "", ""
    texts = decode_text(old), decode_text(new)
    if before and after and texts[0] == texts[1]:
        return modes if old == new else "only its line ends or encoding differ", "", ""
    return "", *texts
