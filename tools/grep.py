"""The `grep` tool: file contents and file names, in path order and bounded."""

import asyncio
import os
import stat
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct

from agent.figures import counted
from agent.tool import Effects, Output, Pointer, Scope, Tool, ToolError
from tools import matches, ripgrep
from tools.argument_aliases import PATH_ALIASES, with_aliases
from tools.encoding import Form, decode_chunks, is_binary
from tools.files import as_tool_errors, chunks_of, missing, name_of, status_of
from tools.globs import compile_glob, narrowing_options
from tools.spelling import readable
from tools.threads import perform
from tools.workspace import Workspace

MATCHES_SHOWN = 200  # about what fits in one result
FILES_SHOWN = 300
_ONE_PASS_BYTES = 300_000  # past this, counting first and then fetching only what is shown is quicker
_OUTPUT_BYTES = 200_000_000  # the names of some two million files
_QUICK_ITEMS = 300
_NOT_UTF_8 = ("--files-with-matches", "--invert-match", "--regexp=^.*$")  # a dot matches no stray byte
_EVERY_FILE = ("--hidden", "--no-ignore", "./")


class GrepArguments(Struct):
    pattern: str = ""
    path: Annotated[str, Meta(description="Folder, file or pointer")] = "."
    glob: Annotated[str, Meta(description="e.g. *.{ts,tsx} or !*.md")] = ""
    context: Annotated[int, Meta(ge=0, le=100, description="Lines round each match")] = 0
    files_only: bool = False


class Grep(Tool[GrepArguments]):
    name = "grep"
    description = (
        "Search file contents with a ripgrep regex; (?i) ignores case. With no pattern, list file names. "
        "Skips ignored files."
    )
    arguments = GrepArguments
    pointer_arguments = ("path",)

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def mend(self, raw: dict[str, Any]) -> dict[str, Any]:
        mended = with_aliases(raw, path=PATH_ALIASES, pattern=("query", "regex"), glob=("include",), context=("-C",))
        mended = with_aliases(mended, ignore_case=("-i", "ignoreCase"))
        if mended.get("-n") is True:  # lines always have their numbers
            del mended["-n"]
        if mended.get("output_mode") in ("content", "files_with_matches"):
            mended = {"files_only": mended.pop("output_mode") != "content"} | mended
        if mended.pop("ignore_case", False) and mended.get("pattern"):
            mended["pattern"] = f"(?i){mended['pattern']}"
        return mended

    def effects(self, arguments: GrepArguments) -> Effects:
        name = name_of(self._workspace, arguments.path)
        title = " ".join(filter(None, [arguments.pattern, arguments.glob, "" if name == "." else f"in {name}"]))
        return Effects(title or "all files", reads=self._workspace.paths(arguments.path))

    async def run(self, arguments: GrepArguments, scope: Scope) -> Output:
        workspace = self._workspace
        path, name = workspace.resolve(arguments.path), name_of(workspace, arguments.path)
        if "\0" in arguments.pattern + arguments.glob:
            raise ToolError(r"A pattern cannot hold a NUL character. Write it as \x00.")
        stored = isinstance(arguments.path, Pointer)
        if not stored and _is_private(workspace, path):
            raise ToolError("Stored output is searched only by its pointer.")
        with as_tool_errors("search", name):
            status = status_of(path, name)
            if status is None:
                raise await missing(workspace, path)
            is_folder = stat.S_ISDIR(status.st_mode)
            if not is_folder and not stored and scope.hidden(path):
                raise ToolError(f"{name} is secret or denied, and is kept out of searches.")
            if not is_folder and arguments.glob and not _glob_admits(arguments.glob, name):
                raise ToolError(f"glob picks files in a folder, and leaves out {name}. Give one or the other.")
            search = _Search(workspace, arguments, scope, path, name, is_folder)
            try:
                async with asyncio.timeout(workspace.limits.command_s):
                    return await search.run()
            except TimeoutError:
                raise ToolError("The search took too long. Narrow the path or glob.") from None


class _Search:
    """One call. Files go by their names within `folder`, where ripgrep runs."""

    def __init__(
        self, workspace: Workspace, arguments: GrepArguments, scope: Scope, path: Path, name: str, is_folder: bool
    ) -> None:
        self._arguments, self._scope, self._name, self._is_folder = arguments, scope, name, is_folder
        self._folder = path if is_folder else path.parent
        self._prefix = "" if name == "." else name.rstrip("/") + "/"
        self._glob = None
        self._copied: set[str] = set()  # the files that have a copy in UTF-8
        self._matching = ["--crlf", "--engine=auto", f"--regexp={arguments.pattern}"]
        if not is_folder:
            self._where = ["--text", "--", f"./{path.name}"]
            return
        self._where = ripgrep.walk_options(path, workspace.private)
        if arguments.glob.startswith("!"):
            self._where.append(f"--glob={arguments.glob}")
        elif arguments.glob:
            self._glob = compile_glob(arguments.glob)
            self._where += narrowing_options(arguments.glob)
        self._where.append("./")

    async def run(self) -> Output:
        """Ripgrep guesses no encoding, so a pattern that is not ASCII needs a UTF-8 copy of a Latin-1 or GBK file."""
        if self._arguments.pattern.isascii():
            return await self._search()
        output = await ripgrep.run([*_NOT_UTF_8, *self._where], self._folder, _OUTPUT_BYTES)
        files = await self._allowed(_names_in(output))
        with tempfile.TemporaryDirectory(prefix="plimsoll-") as scratch:
            self._scratch = Path(scratch)
            self._copied = await perform(lambda: {file for file in files if self._copy_as_utf_8(file)})
            return await self._search()

    def _copy_as_utf_8(self, file: str) -> bool:
        """False for UTF-8 with a few stray bytes, such as a log, which ripgrep can search as it is."""
        source, copy = self._folder / file, self._scratch / file
        sample = next((chunk for chunk in chunks_of(source) if not chunk.isascii()), b"")
        if is_binary(sample) or not Form.of(sample).guess:
            return False
        copy.parent.mkdir(parents=True, exist_ok=True)
        with copy.open("w", encoding="utf-8") as written:
            written.writelines(decode_chunks(chunks_of(source)))
        return True

    async def _ripgrep(self, options: list[str], where: list[str], most_bytes: int = _OUTPUT_BYTES) -> list[bytes]:
        """Its output for the files, and then for any copies."""
        outputs = [await ripgrep.run(options + where, self._folder, most_bytes)]
        if self._copied:
            outputs.append(await ripgrep.run([*options, *_EVERY_FILE], self._scratch, most_bytes))
        return outputs

    async def _search(self) -> Output:
        if not self._arguments.pattern:
            return await self._names(["--files"])
        if self._arguments.files_only:
            return await self._names([*self._matching, "--files-with-matches"])
        options = [*self._matching, *matches.OPTIONS, f"--context={self._arguments.context}"]
        try:
            found = matches.by_file(await self._ripgrep(options, self._where, _ONE_PASS_BYTES))
            counts = {file: sum(bool(line.column) for line in found[file]) for file in await self._allowed(found)}
        except ripgrep.TooMuchOutput:
            counts = await self._counts()
            first, total = [], 0
            for file, count in counts.items():
                if total >= MATCHES_SHOWN:
                    break
                first.append(f"./{file}")
                total += count
            options += [f"--max-count={MATCHES_SHOWN}", "--text"]
            found = matches.by_file(await self._ripgrep(options, ["--", *first])) if first else {}
        far = any(line.column > matches.LINE_BYTES for lines in found.values() for line in lines)
        return await perform(lambda: self._report(found, counts), slow=far)

    async def _counts(self) -> dict[str, int]:
        options = [*self._matching, "--count", "--with-filename"]
        output = os.fsdecode(b"".join(await self._ripgrep(options, self._where)))
        rows = await perform(lambda: [row.partition("\0") for row in f"\n{output}".split("\n./")[1:]])
        counts = {file: count for file, _, count in rows if count}
        return {file: int(counts[file]) for file in await self._allowed(counts)}

    async def _names(self, options: list[str]) -> Output:
        output = b"".join(await self._ripgrep(options, self._where))
        files = await perform(lambda: sorted(self._wanted(_names_in(output))), slow=output.count(0) > _QUICK_ITEMS)
        if self._arguments.pattern:
            files = await self._allowed(files)
        first = files[:FILES_SHOWN]
        listed = [self._label(file) for file in first if not self._is_hidden(file)]
        notes = [] if files else [_nothing("files")]
        if len(listed) < len(first):
            notes.append(f"{counted(len(first) - len(listed), 'secret or denied file')} left out.")
        if len(first) < len(files):
            notes.append(f"The first {len(first)} of {len(files):,} files. Narrow the path or glob.")
        return Output("\n".join(listed), foot="\n".join(notes), summary=counted(len(files), "file"))

    def _wanted(self, files: Iterable[str]) -> list[str]:
        return [file for file in files if self._glob is None or self._glob.search(self._prefix + file)]

    async def _allowed(self, files: Iterable[str]) -> list[str]:
        """Hidden files go without a word: to say that one matched would give away its text, guess by guess."""
        wanted = self._wanted(files)
        return await perform(
            lambda: sorted(file for file in wanted if not self._is_hidden(file)), slow=len(wanted) > _QUICK_ITEMS
        )

    def _is_hidden(self, file: str) -> bool:
        return self._is_folder and self._scope.hidden(self._folder / file)

    def _label(self, file: str) -> str:
        return self._prefix + readable(file) if self._is_folder else self._name

    def _report(self, found: dict[str, list[matches.Line]], counts: dict[str, int]) -> Output:
        rows, shown, total = [], 0, sum(counts.values())
        for file in counts:
            if shown == MATCHES_SHOWN:
                break
            rows.append(self._label(file))
            path = (self._scratch if file in self._copied else self._folder) / file
            for line in found.get(file, ()):
                if line.column and shown == MATCHES_SHOWN:
                    break
                shown += bool(line.column)
                rows.append(matches.render(line, path))
        summary = f"{counted(total, 'matching line')} in {counted(len(counts), 'file')}"
        foot = f"The first {shown} of {summary}. Narrow the search, or use files_only." if shown < total else ""
        if not total:
            return Output(foot=_nothing("matches") if self._is_folder else "No matches.", summary="no matches")
        return Output("\n".join(rows), foot=foot, summary=summary)


def _names_in(output: bytes) -> Iterable[str]:
    return dict.fromkeys(name.removeprefix("./") for name in os.fsdecode(output).split("\0")[:-1])


def _glob_admits(glob: str, name: str) -> bool:
    return bool(compile_glob(glob.removeprefix("!")).search(name)) != glob.startswith("!")


def _is_private(workspace: Workspace, path: Path) -> bool:
    # A scratch project may itself lie in a private folder.
    own = path.is_relative_to(workspace.root)
    folders = map(os.path.realpath, workspace.private)
    return any(path.is_relative_to(each) and not (own and workspace.root.is_relative_to(each)) for each in folders)


def _nothing(what: str) -> str:
    return f"No {what}. Ignored and secret files are left out."
