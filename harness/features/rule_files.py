"""AGENTS.md and CLAUDE.md: the user's and the root's go in the system text, nested ones arrive when first needed."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from agent.serialize import encodable
from agent.tool import Output, Page
from harness.log.entries import Item
from harness.log.tokens import text_tokens
from harness.paths import config_dir
from harness.secrets.names import SECRET_NAME
from harness.session.seams import Invocation
from harness.session.session import Session
from tools.encoding import decode_text

NAMES = ("agents.md", "claude.md", "claude.local.md")
IMPORT = re.compile(r"(?m)^@(\S+\.md)[ \t]*$")
LARGEST_BYTES = 1_000_000
SMALLEST_TOKENS = 60  # with the budget spent, a file is still named


def rule_files(folder: Path, boundary: Path | None) -> Iterator[tuple[Path, str]]:
    """A repository's file may not be, or import, a link to a secret or to outside `boundary`."""
    try:
        paths = sorted((path for path in folder.iterdir() if path.name.lower() in NAMES), key=lambda p: p.name.lower())
    except OSError:
        return
    for path in paths:
        text = _read(path, boundary)
        for name in IMPORT.findall(text):
            if imported := _read(folder / os.path.expanduser(name), boundary):
                yield folder / name, imported
                text = text.replace(f"@{name}", "").strip()
        if text:
            yield path, text


def _read(path: Path, boundary: Path | None) -> str:
    real = Path(os.path.realpath(path))
    if not os.path.isfile(real) or not os.access(real, os.R_OK):
        return ""
    if boundary and (not real.is_relative_to(boundary) or SECRET_NAME.fullmatch(real.name)):
        return ""
    with real.open("rb") as file:
        return decode_text(file.read(LARGEST_BYTES)).strip()


class RuleFiles:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._touched: dict[Path, None] = {}

    async def section(self, window: int) -> str:
        root, budgets = self._session.root, self._session.settings.budgets
        top = self._session.checkout.top
        found = [file for folder in (config_dir(), Path.home() / ".claude") for file in rule_files(folder, None)]
        for folder in [*reversed(root.parents), root]:
            found += rule_files(folder, top) if folder.is_relative_to(top) else ()
        unique = {text: path for path, text in reversed(found)}
        tokens, characters, shown = budgets.rules.of(window), budgets.rules_characters, {}
        for done, text in enumerate(sorted(unique, key=len)):  # short files first, so that long ones get what is left
            left = len(unique) - done
            name, most = (
                self._session.workspace.name(unique[text]),
                min(characters // left, budgets.rule_file_characters or characters),
            )
            body = await self._session.gate.fit(text, name, tokens // left, max(1, most), source="rules")
            shown[text] = f"{_heading(name)}\n{body.text}"
            tokens, characters = tokens - text_tokens(shown[text]), characters - len(shown[text])
        return "\n\n".join(shown[text] for text in reversed(unique))

    async def notice_folders(self, invocation: Invocation, result: Output | Page) -> Output | Page:
        root = self._session.root
        for path in (*invocation.effects.reads, *invocation.effects.writes, self._session.workspace.cwd):
            folders = [*reversed(path.parents), path]
            self._touched |= dict.fromkeys(
                folder for folder in folders if folder != root and folder.is_relative_to(root)
            )
        return result

    async def add_nested(self) -> None:
        session = self._session
        touched, self._touched = self._touched, {}
        for path, text in (file for folder in touched for file in rule_files(folder, session.root)):
            known = [item for item in session.history.branch.items if item.source == "rules"]
            name = encodable(session.workspace.name(path))
            beside = [item for item in known if os.path.dirname(item.rule_file) == os.path.dirname(name)]
            if not any(item.rule_file == name or text in item.message.text for item in beside):
                session.append(await self._nested(name, text, known))

    async def _nested(self, name: str, text: str, known: list[Item]) -> Item:
        session, budgets = self._session, self._session.settings.budgets
        used = "".join([*session.window.pin.system[1:], *(item.message.text for item in known)])
        tokens = budgets.rules.of(session.window.size) - text_tokens(used)
        tokens = min(tokens, (budgets.rules_characters - len(used)) * text_tokens(text) // len(text))
        item = await session.gate.output("rules", Output(text, _heading(name)), name, max(SMALLEST_TOKENS, tokens))
        return replace(item, title=name, rule_file=name)


def _heading(name: str) -> str:
    return f"# Rules from {name}"


def install(session: Session) -> None:
    rules = RuleFiles(session)
    session.seams.system.append(rules.section)
    session.seams.after_call.append(rules.notice_folders)
    session.seams.before_request.append(rules.add_nested)
