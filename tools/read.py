"""The `read` tool: it works out what a path holds, and gives one page of it."""

import json
import mimetypes
import os
import stat
import tempfile
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct

from agent.figures import show_bytes
from agent.tool import Effects, Output, Page, Scope, Tool, ToolError
from tools import web
from tools.argument_aliases import PATH_ALIASES, with_aliases, without_blanks
from tools.documents import PDF_SIGNATURE, NotANotebook, open_document
from tools.encoding import SAMPLE_BYTES, is_binary
from tools.files import as_tool_errors, missing, name_of, status_of
from tools.images import is_image, load_image
from tools.outline import definitions_on_disk, named, outline
from tools.paging import WHOLE_FILE_BYTES, text_page
from tools.threads import perform, stop_if_cancelled
from tools.workspace import Workspace

_IMAGE_BYTES = 100_000_000  # an image is loaded whole
_FOLDER_ENTRIES = 500  # more is a job for a search
_MOST_SYMBOLS = 20  # each takes a header, even when the budget leaves no room for its lines
_JOINED_GAP = 2  # lines between two definitions, which cost less than a second header


class ReadArguments(Struct):
    path: str
    offset: Annotated[int, Meta(ge=0, description="First line, from 1")] = 1
    limit: Annotated[int, Meta(ge=1)] | None = None
    column: Annotated[int, Meta(ge=1, description="Go on inside a long line")] | None = None
    symbol: Annotated[str, Meta(description="Only these definitions, e.g. A.run,main")] | None = None


class Read(Tool[ReadArguments]):
    name = "read"
    description = (
        "Read a file, folder, image, PDF, notebook, URL or pointer. Text is verbatim, without line numbers. offset "
        "and limit count lines, PDF pages or cells."
    )
    small_description = "Read a file, folder or pointer."
    small_arguments = ("offset", "limit")
    arguments = ReadArguments
    pointer_arguments = ("path",)

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def mend(self, raw: dict[str, Any]) -> dict[str, Any]:
        mended = with_aliases(raw, path=(*PATH_ALIASES, "url"), symbol=("symbols",))
        if isinstance(names := mended.get("symbol"), list) and all(isinstance(name, str) for name in names):
            mended["symbol"] = ",".join(names)
        return without_blanks(mended, ReadArguments)

    def effects(self, arguments: ReadArguments) -> Effects:
        if web.is_url(arguments.path):
            host, port = web.address_of(arguments.path)
            return Effects(arguments.path, host=host, port=port)
        name = name_of(self._workspace, arguments.path)
        title = f"{name} {arguments.symbol}" if arguments.symbol else name
        return Effects(title, reads=self._workspace.paths(arguments.path))

    async def run(self, arguments: ReadArguments, scope: Scope) -> Output | Page:
        if web.is_url(arguments.path):
            _refuse_text_arguments(arguments, "a URL")
            download = await web.fetch(arguments.path)
            return await perform(lambda: self._download(download, arguments))
        path, name = self._workspace.resolve(arguments.path), name_of(self._workspace, arguments.path)
        with as_tool_errors("read", name):
            status = status_of(path, name)
            if status is None:
                raise await missing(self._workspace, path)
            if stat.S_ISDIR(status.st_mode):
                _refuse_text_arguments(arguments, "a folder")
                return await perform(lambda: _folder(path, name, arguments))
            with path.open("rb") as file:
                start = file.read(SAMPLE_BYTES)
            if is_image(start):
                _refuse_text_arguments(arguments, "an image")
                return await perform(lambda: _image(path, name, status.st_size))
            if start.startswith(PDF_SIGNATURE) or path.suffix.lower() == ".ipynb":
                _refuse_text_arguments(arguments, "a PDF or notebook")
                return await perform(lambda: self._document(path, name, arguments))
            if is_binary(start):
                return _binary(name, status.st_size, start)
            slow = status.st_size > WHOLE_FILE_BYTES or arguments.symbol is not None
            page = await perform(lambda: self._text(path, name, arguments), slow=slow)
            if isinstance(page, Page) and page.more and (outline_from := page.outline):  # parse now, off the loop
                await perform(lambda: outline_from(page.first))
            return page

    def _text(self, path: Path, name: str, arguments: ReadArguments) -> Output | Page:
        offset, limit = arguments.offset or 1, arguments.limit
        if arguments.symbol:
            if offset > 1:
                raise ToolError("Give symbol or offset, not both.")
            found, problems = _ranges_of(path, name, arguments.symbol)
            spans = [(lines.start, len(lines[:limit])) for lines in found]
            if len(spans) > 1 or problems:
                if (arguments.column or 1) > 1:
                    raise ToolError("column is for one line. Give its offset, and no symbol.")
                return Output(foot=problems, pages=tuple(_page(self._workspace, path, name, *span) for span in spans))
            offset, limit = spans[0]
        column = arguments.column
        if column in (None, 1):  # column 1 of an ordinary line asks for nothing special
            page = _page(self._workspace, path, name, offset, limit)
            if column is None or offset not in page.clipped:
                return page
        return text_page(path, name, self._workspace.limits, offset, limit, column, self._workspace.mask)

    def _document(self, path: Path, name: str, arguments: ReadArguments) -> Output | Page:
        first, room, parts = arguments.offset or 1, self._workspace.limits.read_bytes, list[str]()
        try:
            with open_document(path) as document:
                unit, count = document.unit, document.count
                if first > max(count, 1):
                    raise ToolError(f"{name} ends at {unit} {count}, before offset {first}.")
                wanted_last = min(count, first + (arguments.limit or count) - 1)
                for number in range(first, wanted_last + 1):
                    stop_if_cancelled()
                    text = document.text(number)
                    if not text and document.picture and first == wanted_last:
                        head = f"{name}: page {number} of {count} has no text, so here is its picture"
                        return Output(head=head, images=(document.picture(number),), source="file")
                    if not text and document.picture:
                        text = "[no text; read this page alone to see it]"
                    part = f"--- {unit} {number} ---\n{text}"
                    room -= len(part.encode())
                    if room < 0 and parts:
                        break
                    parts.append(part)
        except NotANotebook:  # whoever mends it needs to see it
            return self._text(path, name, arguments)
        return _portion(name, f"{unit}s", parts, first, wanted_last, count)

    def _download(self, download: web.Download, arguments: ReadArguments) -> Output | Page:
        url, data = download.url, download.data
        if is_image(data):
            return _picture(url, data)
        if data.startswith(PDF_SIGNATURE):
            with tempfile.NamedTemporaryFile() as file:
                file.write(data)
                file.flush()
                return self._document(Path(file.name), url, arguments)
        if is_binary(data):
            return Output(data, head=url)
        text, failed = web.as_text(download), download.status >= 400
        lines = text.split("\n")[(arguments.offset or 1) - 1 :][: arguments.limit]
        head = f"{url} answered {download.status}" if failed else url
        if not text.strip():
            head = f"{url} answered {download.status} with no text" + (web.SCRIPTED if b"<script" in data else "")
        return Output("\n".join(lines), head=head, is_error=failed, source="output" if failed else "file")


def read_page(workspace: Workspace, path: Path, offset: int = 1, limit: int | None = None) -> Page:
    """A page of a text file. Anything else is a ToolError."""
    name = workspace.name(path)
    with as_tool_errors("read", name):
        if status_of(path, name) is None:
            raise ToolError(f"{name} does not exist.")
        with path.open("rb") as file:
            start = file.read(SAMPLE_BYTES)
        if is_binary(start) or is_image(start) or start.startswith(PDF_SIGNATURE):
            raise ToolError(f"{name} is not a text file.")
        return _page(workspace, path, name, offset, limit)


def _page(workspace: Workspace, path: Path, name: str, offset: int, limit: int | None) -> Page:
    """A long line is masked before it is cut, since the gate would not know half of a secret."""
    page = text_page(path, name, workspace.limits, offset, limit, None)
    return text_page(path, name, workspace.limits, offset, limit, None, workspace.mask) if page.clipped else page


def _refuse_text_arguments(arguments: ReadArguments, kind: str) -> None:
    if arguments.symbol or (arguments.column or 1) > 1:
        raise ToolError(f"symbol and column are for text files, and this is {kind}. Call it without them.")


def _ranges_of(path: Path, name: str, symbols: str) -> tuple[list[range], str]:
    """The lines of each definition, in the file's order and each line once; and what is wrong with any other name."""
    found, wanted = definitions_on_disk(path), dict.fromkeys(filter(None, map(str.strip, symbols.split(","))))
    if not found:
        raise ToolError(f"No definitions are known in {name}. Search for {symbols}, or read by lines.")
    if len(wanted) > _MOST_SYMBOLS:
        raise ToolError(f"Give at most {_MOST_SYMBOLS} names in one call.")
    matches = {symbol: named(found, symbol) for symbol in wanted or [symbols]}
    # Overloads have one full name, and are shown together. Methods of different classes do not.
    unclear = {symbol: each for symbol, each in matches.items() if len({one.name for one in each}) > 1}
    problems = [
        f"{name} defines {symbol} {len(each)} times. Read one by its lines:\n{outline(each)}"
        for symbol, each in unclear.items()
    ]
    if unknown := [symbol for symbol, each in matches.items() if not each]:
        problems.append(f"{name} does not define {' or '.join(unknown)}. It has:\n{outline(found)}")
    ranges: list[range] = []
    for first, last in sorted((one.first, one.last) for each in matches.keys() - unclear for one in matches[each]):
        if ranges and first <= ranges[-1].stop + _JOINED_GAP:
            ranges[-1] = range(ranges[-1].start, max(ranges[-1].stop, last + 1))
        else:
            ranges.append(range(first, last + 1))
    if not ranges:
        raise ToolError("\n".join(problems))
    return ranges, "\n".join(problems)


def _folder(path: Path, name: str, arguments: ReadArguments) -> Output:
    with os.scandir(path) as entries:
        names = sorted(entry.name + ("@" if entry.is_symlink() else "/" if entry.is_dir() else "") for entry in entries)
    first = arguments.offset or 1
    if first > max(len(names), 1):
        raise ToolError(f"{name} ends at entry {len(names)}, before offset {first}.")
    wanted = names[first - 1 :][: arguments.limit]
    return _portion(name, "entries", wanted[:_FOLDER_ENTRIES], first, first + len(wanted) - 1, len(names))


def _portion(name: str, units: str, parts: list[str], first: int, wanted_last: int, count: int) -> Output:
    last = first + len(parts) - 1
    span = f"{units} {first}-{last} of {count}" if parts else f"no {units}"
    call = f"read(path={json.dumps(name, ensure_ascii=False)}, offset={last + 1}, limit={wanted_last - last})"
    foot = f"Continue with {call}" if last < wanted_last else ""
    return Output("\n".join(parts), head=f"{name}: {span}", foot=foot, source="file", summary=span)


def _image(path: Path, name: str, size: int) -> Output:
    if size > _IMAGE_BYTES:
        raise ToolError(f"{name} is an image of {show_bytes(size)}, over the limit of {show_bytes(_IMAGE_BYTES)}.")
    return _picture(name, path.read_bytes())


def _picture(name: str, data: bytes) -> Output:
    image = load_image(data)
    size = f"{image.width}x{image.height}"
    return Output(head=f"{name}: image, shown at {size}", images=(image,), source="file", summary=size)


def _binary(name: str, size: int, start: bytes) -> Output:
    kind = mimetypes.guess_type(name)[0] or "unknown type"
    fewer, more = sorted((start[::2].count(0), start[1::2].count(0)))
    if not fewer and more > len(start) / 4:
        kind = "perhaps UTF-16 with no byte order mark; iconv can convert it"
    return Output(head=f"{name}: binary, {show_bytes(size)}, {kind}, starts {start[:8].hex(' ')}", summary="binary")
