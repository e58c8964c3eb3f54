"""Finds rule files: AGENTS.md, CLAUDE.md, `.claude/rules/`, and what they import."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from agent.tool import ToolError
from harness.paths import real, within
from harness.project import Checkout
from harness.secrets.names import SECRET_NAME
from harness.settings.claude import CLAUDE_FOLDER
from harness.settings.definitions import boundary_of, markdown_files, split_front_matter, user_folders
from harness.settings.findings import Findings
from tools.encoding import decode_text, is_binary
from tools.globs import compile_glob

NAMES = ("agents.md", "claude.md", "claude.local.md")
OTHER_AGENTS = (
    *("AGENTS.override.md", "GEMINI.md", ".cursorrules", ".cursor/rules", ".windsurfrules", ".clinerules"),
    *(".github/copilot-instructions.md", ".claude/output-styles", ".claude/mcp.json", ".codex/config.toml"),
)
LARGEST_BYTES = 1_000_000
DEEPEST_IMPORT = 5  # as in Claude Code
CODE = re.compile(r"^[ \t]*(`{3,}|~{3,})[^`\n]*$.*?(?:^[ \t]*\1|\Z)|(`+)[^`\n]+\2", re.DOTALL | re.MULTILINE)
IMPORT = re.compile(r"(?<![\w/@.\\-])@((?:\\ |[^\s`\"'<>()\[\],;|*#\0])+)")
NAMES_A_FILE = re.compile(r"^[~.]+/|\.md$", re.IGNORECASE)  # unlike @types/node or @alice


class RuleFile(NamedTuple):
    path: Path
    text: str
    scope: tuple[str, ...] = ()  # globs. With any, it holds only for the files that match
    base: Path = Path("/")  # where they start

    def covers(self, path: Path) -> bool:
        if not path.is_relative_to(self.base):
            return False
        name = path.relative_to(self.base).as_posix()
        names = [name, *map(str, Path(name).parents[:-1])]  # a folder covers what is in it
        for glob in self.scope:
            pattern = compile_glob(glob.lstrip("/"))
            anchored = "/" in glob.rstrip("/") and not glob.startswith("**")
            if any(map(pattern.match if anchored else pattern.search, names)):
                return True
        return False


class Instructions:
    def __init__(self, checkout: Checkout, findings: Findings, denied: Callable[[Path], bool]) -> None:
        self._checkout, self._findings, self._denied = checkout, findings, denied

    def at_start(self) -> list[RuleFile]:
        """The user's, and those from the top down to the workspace. Of two with one text, the first is kept."""
        checkout, found = self._checkout, []
        for folder in user_folders():
            found += self._files([*_named(folder), *markdown_files(folder / "rules", (), self._findings)], (), None)
        for folder in checkout.folders:
            found += self.in_folder(folder)
            for path in filter(os.path.exists, (folder / name for name in OTHER_AGENTS)):
                if not any(within(real(file.path), real(path)) for file in found):
                    self._findings.leave(path, "all of it")
        unique: dict[tuple[str, tuple[str, ...]], RuleFile] = {}
        for file in found:
            unique.setdefault((file.text, file.scope), file)
        return list(unique.values())

    def in_folder(self, folder: Path) -> list[RuleFile]:
        checkout, boundary = self._checkout, boundary_of(self._checkout)
        paths: list[Path] = []
        for place in (folder, folder / CLAUDE_FOLDER):
            paths += {path.name: path for each in checkout.versions(place)[::-1] for path in _named(each)}.values()
        paths += markdown_files(checkout.locate(folder / CLAUDE_FOLDER / "rules"), boundary, self._findings)
        return self._files(paths, boundary, folder)

    def _files(self, paths: list[Path], boundary: tuple[Path, ...], base: Path | None) -> list[RuleFile]:
        found, seen = list[RuleFile](), dict[tuple[str, ...], set[Path]]()
        for path in paths:
            try:
                text, scope = self._scoped(path, self._read(path, boundary))
            except (OSError, ValueError, ToolError) as error:
                self._findings.warn(path, f"skipped, since {_reason(error)}")
                continue
            self._findings.take(path, f"rules for {', '.join(scope)}" if scope else "rules")
            file = RuleFile(path, text, scope, base or self._checkout.top)
            found += self._with_imports(file, boundary, seen.setdefault(scope, set()), 0)
        return found

    def _scoped(self, path: Path, text: str) -> tuple[str, tuple[str, ...]]:
        if path.name.lower() in NAMES:
            return text, ()
        fields, spellings, body = split_front_matter(text)
        given = fields.pop("paths", None) or fields.pop("globs", None) or []
        for key in fields.keys() - {"globs"}:
            self._findings.leave(path, spellings[key])
        parts = given if isinstance(given, list) else re.split(r",(?![^{]*\})|(?:^|\s)-\s", str(given).strip("[]"))
        scope = tuple(filter(None, (str(part).strip(" \"'") for part in parts)))
        for glob in scope:
            compile_glob(glob)
        return body, () if {"**", "**/*"} & {*scope} else scope

    def _with_imports(
        self, file: RuleFile, boundary: tuple[Path, ...], seen: set[Path], depth: int
    ) -> Iterator[RuleFile]:
        """What a file imports comes before it, and a line that was only an import is dropped."""
        if real(file.path) in seen:
            return
        seen.add(real(file.path))
        text = file.text
        for written in dict.fromkeys(IMPORT.findall(CODE.sub("", text) if "@" in text else "")):
            name = written.rstrip(".:!?_").replace("\\ ", " ")
            path = self._imported(file.path, name)
            if not (os.path.isfile(path) or NAMES_A_FILE.search(name)) or os.path.isdir(path):
                continue
            try:
                if depth >= DEEPEST_IMPORT:
                    raise ValueError(f"imports go only {DEEPEST_IMPORT} deep")
                imported = file._replace(path=path, text=self._read(path, boundary))
            except FileNotFoundError:
                self._findings.leave(file.path, f"@{name}, which does not exist")
                continue
            except (OSError, ValueError) as error:
                self._findings.warn(file.path, f"@{name} is not imported, since {_reason(error)}")
                continue
            self._findings.take(path, f"imported by {self._findings.name(file.path)}")
            yield from self._with_imports(imported, boundary, seen, depth + 1)
            text = re.sub(rf"(?m)^@{re.escape(written)}[ \t]*$", "", text).strip()
        if text:
            yield file._replace(text=text)

    def _imported(self, importer: Path, name: str) -> Path:
        """From the importing file. People also write them from the top, as they would in a message."""
        checkout = self._checkout
        paths = [Path(os.path.normpath(importer.parent / os.path.expanduser(name)))]
        if within(importer, checkout.top):
            paths += [Path(os.path.normpath(checkout.top / name.lstrip("/")))]
        paths = [checkout.locate(path) if within(path, checkout.top) else path for path in paths]
        return next(filter(os.path.isfile, paths), paths[0])

    def _read(self, path: Path, boundary: tuple[Path, ...]) -> str:
        """A repository's file may not be, or import, a secret or anything outside it."""
        target = real(path)
        if boundary and not within(target, *boundary):
            raise ValueError("it is outside the repository")
        if boundary and (SECRET_NAME.fullmatch(target.name) or ".git" in target.parts):
            raise ValueError("it may hold secrets")
        if boundary and self._denied(target):
            raise ValueError("a rule denies reading it")
        if target.exists() and not target.is_file():
            raise ValueError("it is not a file")
        with target.open("rb") as file:
            data = file.read(LARGEST_BYTES + 1)
        if is_binary(data):
            raise ValueError("it is not text")
        if len(data) > LARGEST_BYTES:
            self._findings.warn(path, f"only its first {LARGEST_BYTES:,} bytes are read")
        return decode_text(data[:LARGEST_BYTES]).strip()


def _named(folder: Path) -> list[Path]:
    try:
        return sorted((path for path in folder.iterdir() if path.name.lower() in NAMES), key=lambda p: p.name.lower())
    except OSError:
        return []


def _reason(error: Exception) -> str:
    text = getattr(error, "strerror", None) or str(error)
    return text[:1].lower() + text[1:].rstrip(".")
