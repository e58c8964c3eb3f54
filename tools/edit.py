"""The `edit` tool: exact replacements that leave every other byte alone."""

import bisect
import itertools
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any

from msgspec import Meta, Struct

from agent.tool import Effects, Output, Scope, Tool, ToolError
from tools import notebook_edits
from tools.argument_aliases import PATH_ALIASES, with_aliases
from tools.diffs import common_ends, show_ranges
from tools.encoding import Form, decode_text, is_binary, line_ending, view_of
from tools.files import as_tool_errors, missing
from tools.masks import MASK, MaskedText
from tools.nearest import explain_miss
from tools.planned_write import QUICK_BYTES, PlannedWrite, Target, write_effects
from tools.threads import perform, stop_if_cancelled
from tools.workspace import Mask, Workspace, content_hash

_LINES_LISTED = 10
_SPELLINGS = {
    "old": ("old_string", "oldString", "old_str", "old_text", "oldText"),
    "new": ("new_string", "newString", "new_str", "new_text", "newText"),
    "all": ("replace_all", "replaceAll"),
}


class Replacement(Struct):
    old: str
    new: str
    all: bool = False


class EditArguments(Struct):
    path: str
    edits: Annotated[list[Replacement], Meta(min_length=1)]


class Edit(Tool[EditArguments]):
    name = "edit"
    description = (
        "Replace text in a file. Each old must match exactly, whitespace included, and once unless all is true; keep "
        "it short. Edits apply in order, all or none. No need to re-read afterwards."
    )
    small_description = (
        "Replace lines in a file. old is the lines as they are now, copied exactly. new is the corrected lines."
    )
    arguments = EditArguments
    pointer_arguments = ("path",)  # so that one is refused, not taken for a file's name

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def mend(self, raw: dict[str, Any]) -> dict[str, Any]:
        mended = with_aliases(raw, path=PATH_ALIASES, **_SPELLINGS)
        edits = mended.get("edits", [])
        if isinstance(edits, str):
            with suppress(ValueError):
                edits = json.loads(edits, strict=False)
        if isinstance(edits, dict):
            edits = [edits]
        if not isinstance(edits, list):
            return mended
        edits = [_tidied(edit) if isinstance(edit, dict) else edit for edit in edits]
        loose = {name: mended.pop(name) for name in _SPELLINGS if name in mended}
        if any(loose.values()) and loose not in edits:
            edits.append(loose)
        return mended | {"edits": edits}

    def effects(self, arguments: EditArguments) -> Effects:
        return write_effects(self._workspace, arguments.path)

    def preview(self, arguments: EditArguments) -> str:
        with as_tool_errors("edit", arguments.path):
            planned, _ = _revised(Target.of(self._workspace, arguments.path), arguments.edits, self._workspace)
            return planned.difference.text

    async def run(self, arguments: EditArguments, scope: Scope) -> Output:
        with as_tool_errors("edit", arguments.path):
            target = Target.of(self._workspace, arguments.path)
            if target.status is None:
                raise await missing(self._workspace, target.path)
            workspace, slow = self._workspace, target.size > QUICK_BYTES
            seen, told = workspace.seen(target.path), workspace.told.get(target.path)
            return await perform(lambda: _edit(target, arguments, seen, told, workspace), slow=slow)


def _tidied(edit: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in with_aliases(edit, **_SPELLINGS).items() if value is not None}


def _edit(target: Target, arguments: EditArguments, seen: str | None, told: str | None, workspace: Workspace) -> Output:
    planned, count = _revised(target, arguments.edits, workspace)
    report = "Edited" if arguments.path.endswith(target.name) else f"Edited {target.name}"
    report += f" {show_ranges(planned.difference.lines)}" if planned.difference.lines else ""
    report += f" in {count} places." if count > len(arguments.edits) else "."
    before = content_hash(planned.before)
    if seen is not None and before not in (seen, told):
        report += " It had changed since you last saw it; those changes are kept."
    return planned.apply(report, known=before == seen)


def _revised(target: Target, edits: list[Replacement], workspace: Workspace) -> tuple[PlannedWrite, int]:
    """The change, and the number of places that it touches."""
    if target.status is None:
        raise ToolError(f"{target.name} does not exist. Use write to create it.")
    before = target.path.read_bytes()
    if is_binary(before):
        raise ToolError(f"{target.name} is binary, or UTF-16 with no byte order mark, and cannot be edited as text.")
    form = Form.of(before, "".join(edit.new for edit in edits))
    after, count = before, 0
    in_notebook = target.path.suffix.lower() == ".ipynb" and notebook_edits.is_valid(decode_text(before))
    for number, edit in enumerate(edits, 1):
        stop_if_cancelled()
        try:
            exact = form.exact(after)
            if in_notebook:
                edit = Replacement(*notebook_edits.respell(view_of(exact), edit.old, edit.new), edit.all)
            spans = _spans(exact, edit, workspace)
            after = form.spliced(after, exact, spans)
        except ToolError as error:
            which = f"edit {number} of {len(edits)}: " if len(edits) > 1 else ""
            raise ToolError(f"{target.name} is unchanged: {which}{error}") from None
        count += len(spans)
    if in_notebook and not notebook_edits.is_valid(decode_text(after)):
        raise ToolError(f"{target.name} is unchanged: the edit would break the notebook's JSON.")
    if after == before:
        raise ToolError(f"{target.name} is unchanged: old and new are the same.")
    return PlannedWrite(target, before, after, form.guess), count


def _spans(exact: str, edit: Replacement, workspace: Workspace) -> list[tuple[int, int, str]]:
    """Matches in the text as `read` shows it. Gives each place in the text as it is saved, and what goes there."""
    view = view_of(exact)
    returns: list[int] = []
    if len(view) != len(exact):
        returns = [found.start() - n for n, found in enumerate(re.finditer("\r\n", exact))]

    def saved_position(position: int) -> int:
        return position + bisect.bisect_left(returns, position)

    spans = []
    for start, old, new in _matches(view, edit, workspace):
        # The unchanged ends of the match keep their own bytes, whatever their line endings or encoding.
        head, tail = common_ends(old, new)
        middle = new[head : len(new) - tail]
        begin, end = saved_position(start + head), saved_position(start + len(old) - tail)
        spans.append((begin, end, middle.replace("\n", line_ending(exact, begin)) if "\n" in middle else middle))
    return spans


def _matches(view: str, edit: Replacement, workspace: Workspace) -> Iterator[tuple[int, str, str]]:
    """Each start, with the old and the new text there. A mask in old matches its secret, and in new it keeps it."""
    old, new = (text.replace("\r\n", "\n") for text in (edit.old, edit.new))
    masked = MaskedText(view, workspace.secrets_in(view) if MASK.search(old) else ())
    for start in _places(masked.shown, old, new, edit.all, workspace.mask):
        match = masked.real_edit(start, old, new)
        if stray := next((mask for mask in MASK.findall(match[2]) if mask not in view), None):
            raise ToolError(f"new holds {stray}, which is not the secret's value. It keeps only a secret that old has.")
        yield match


def _places(view: str, old: str, new: str, everywhere: bool, mask: Mask) -> list[int]:
    if not old:
        if view:
            raise ToolError("old is empty. To insert, give a neighbouring line as old and repeat it in new.")
        return [0]
    found = _occurrences(view, old, len(old) if everywhere else 1)
    starts = list(found if everywhere else itertools.islice(found, _LINES_LISTED + 1))
    if not starts:
        raise ToolError(f"old was not found. {explain_miss(mask(view), old, new)}")
    if len(starts) > 1 and not everywhere:
        lines = ", ".join(str(view.count("\n", 0, start) + 1) for start in starts[:_LINES_LISTED])
        more = " and more" if len(starts) > _LINES_LISTED else ""
        raise ToolError(f"old matches at lines {lines}{more}. Add a neighbouring line, or set all to change each.")
    return starts


def _occurrences(text: str, wanted: str, step: int) -> Iterator[int]:
    start = text.find(wanted)
    while start >= 0:
        yield start
        start = text.find(wanted, start + step)
