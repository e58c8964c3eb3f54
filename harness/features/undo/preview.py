"""Edits as a person reads them."""

import stat
from collections.abc import Callable, Mapping, Sequence

from harness.features.undo.restore import Load
from harness.features.undo.shadow import Shadow
from harness.features.undo.tracker import listed
from harness.features.undo.versions import FileChange, Version
from tools.diffs import unified_diff
from tools.encoding import decode_text, is_binary

Name = Callable[[bytes], str]

DIFF_CHARACTERS = 300_000  # nobody reads more; files past this are only named
DIFFED_BYTES = 2_000_000


def diff_of(edits: Sequence[FileChange], shadow: Shadow, name: Name) -> str:
    """It blocks."""
    parts, size = [], 0
    shown = without_parents(edits)
    with shadow.reading() as load:
        for at, edit in enumerate(shown):
            if size > DIFF_CHARACTERS:
                parts.append(f"Also changed: {listed([name(rest.path) for rest in shown[at:]])}\n")
                break
            parts.append(_one(edit, load, name(edit.path)))
            size += len(parts[-1])
    return "".join(parts)


def without_parents(edits: Sequence[FileChange]) -> list[FileChange]:
    """A folder that comes or goes with its files needs no line of its own."""
    parents = {edit.path.rpartition(b"/")[0] for edit in edits}
    return [edit for edit in edits if edit.path not in parents or (edit.before and edit.after)]


def explained(label: str, reasons: Mapping[bytes, str], name: Name) -> str:
    return f"{label}: {listed([f'{name(path)} ({why})' for path, why in reasons.items()])}." if reasons else ""


def _one(edit: FileChange, load: Load, name: str) -> str:
    before, after = edit.before, edit.after
    facts = ["created" if before is None else "deleted" if after is None else "changed"]
    if before and after and before.mode != after.mode:
        facts.append(f"{stat.filemode(before.mode)} to {stat.filemode(after.mode)}")
    sides = [side for side in (before, after) if side]
    if why := next((side.unsaved for side in sides if side.unsaved), ""):
        return f"{name}: {', '.join(facts)} ({why})\n"
    if all(side.is_folder for side in sides):
        return f"{name}/: {', '.join(facts)}\n"
    old, new = (_text(side, load) for side in (before, after))
    if old is None or new is None:
        return f"{name}: {', '.join(facts)} (binary or large)\n"
    diff = unified_diff(name, old, new)[0]
    return diff if diff and facts == ["changed"] else f"{name}: {', '.join(facts)}\n{diff}"


def _text(version: Version | None, load: Load) -> str | None:
    data = load(version.blob) if version and version.blob else b""
    return None if len(data) > DIFFED_BYTES or is_binary(data) else decode_text(data)
