"""The `write` tool: a whole file, from text or from a stored value."""

from typing import Any

from msgspec import Struct

from agent.figures import show_bytes
from agent.tool import Change, Effects, Output, Pointer, Scope, Tool, ToolError
from tools.argument_aliases import PATH_ALIASES, with_aliases
from tools.encoding import Form, is_binary, line_ending
from tools.files import as_tool_errors, chunks_of, file_hash
from tools.planned_write import QUICK_BYTES, PlannedWrite, Target, write_effects
from tools.saving import save
from tools.threads import perform
from tools.workspace import Workspace, content_hash

_DIFFED_BYTES = 1_000_000  # a larger stored value is copied without being loaded


class WriteArguments(Struct):
    path: str
    content: str


class Write(Tool[WriteArguments]):
    name = "write"
    description = "Create a file and its folders, or replace one that you have read. Prefer edit for changes."
    small_description = "Create a file, or replace all of one that you have read."
    arguments = WriteArguments
    pointer_arguments = ("path", "content")  # a pointer as the path is refused, not taken for a file's name

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def mend(self, raw: dict[str, Any]) -> dict[str, Any]:
        return with_aliases(raw, path=PATH_ALIASES, content=("contents", "file_text", "text"))

    def effects(self, arguments: WriteArguments) -> Effects:
        return write_effects(self._workspace, arguments.path)

    def preview(self, arguments: WriteArguments) -> str:
        with as_tool_errors("write", arguments.path):
            target, content = Target.of(self._workspace, arguments.path), arguments.content
            before = _known_bytes(target, self._workspace.seen(target.path))
            if planned := _revised(target, before, content):
                return planned.difference.text
            return f"{target.name} becomes a copy of {content} ({show_bytes(_size(content))})\n"

    async def run(self, arguments: WriteArguments, scope: Scope) -> Output:
        with as_tool_errors("write", arguments.path):
            target, content = Target.of(self._workspace, arguments.path), arguments.content
            seen = self._workspace.seen(target.path)
            slow = max(target.size, _size(content)) > QUICK_BYTES
            return await perform(lambda: _write(target, content, seen), slow=slow)


def _write(target: Target, content: str, seen: str | None) -> Output:
    report = f"{'Replaced' if target.status else 'Created'} {target.name}."
    if planned := _revised(target, _known_bytes(target, seen), content):
        return planned.apply(report, whole=not isinstance(content, Pointer))
    assert isinstance(content, Pointer)
    change = Change(str(target.path), file_hash(content.file))
    save(target.path, chunks_of(content.file), target.status)
    return Output(head=report, changes=(change,), summary=show_bytes(_size(content)))


def _known_bytes(target: Target, seen: str | None) -> bytes:
    """What is about to be replaced, provided that the agent has seen it."""
    before = target.path.read_bytes() if target.status else b""
    if before and seen is None:
        if is_binary(before) or target.path.suffix.lower() in (".ipynb", ".pdf"):  # `read` never shows all their bytes
            raise ToolError(f"{target.name} exists and is not plain text. To replace it, remove it first.")
        raise ToolError(f"{target.name} exists and you have not read it. Read it first, or use edit.")
    if before and seen != content_hash(before):
        raise ToolError(f"{target.name} has changed since you last saw it. Read it again, or use edit.")
    return before


def _revised(target: Target, before: bytes, content: str) -> PlannedWrite | None:
    """None for a stored value that has no useful diff."""
    if isinstance(content, Pointer):
        if _size(content) > _DIFFED_BYTES or is_binary(data := content.file.read_bytes()):
            return None
        return PlannedWrite(target, before, data)
    if is_binary(before):
        return PlannedWrite(target, before, content.encode())
    form = Form.of(before, content)
    exact = form.exact(before)
    if form.mark:
        content = content.removeprefix("\ufeff")
    if "\r\n" not in content:
        content = content.replace("\n", line_ending(exact))
    return PlannedWrite(target, before, form.mark + form.encode(content, exact), form.guess)


def _size(content: str) -> int:
    return content.file.stat().st_size if isinstance(content, Pointer) else len(content)
