"""Rule files: those that always hold go in the system text. Nested and scoped ones arrive when first needed."""

import os
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from agent.serialize import encodable
from agent.tool import Output, Page
from harness.log.entries import Item
from harness.log.tokens import text_tokens
from harness.session.seams import Invocation, Loaded
from harness.session.session import Session
from harness.settings.findings import Findings
from harness.settings.instructions import Instructions, RuleFile

CHANGED = " (it has changed, and this replaces its earlier text)"
GONE = "The file is gone."
SMALLEST_TOKENS = 60  # with the budget spent, a file is still named


class RuleFiles:
    def __init__(self, session: Session, findings: Findings, denied: Callable[[Path], bool]) -> None:
        self._session, self._findings = session, findings
        self._instructions = Instructions(session.checkout, findings, denied)
        self._at_start = self._instructions.at_start()
        self._touched: dict[Path, None] = {}
        self._nested: dict[Path, RuleFile] = {}  # and scoped: those that have been sent
        self._changed: dict[Path, tuple[RuleFile, int]] = {}  # since they were sent, with the item that says so

    def reload(self) -> None:
        """The system text stays as it is. The new text is appended before the next request."""
        earlier = {file.path: file for file in self._unscoped} | self._nested
        self._at_start = self._instructions.at_start()
        nested = [
            file
            for base in {each.base for each in self._nested.values()}
            for file in self._instructions.in_folder(base)
        ]
        now = {file.path: file for file in (*self._at_start, *nested) if file.path in earlier or file in self._unscoped}
        self._nested = {path: now[path] for path in self._nested if path in now}
        for path in now | earlier if self._session.history.pin else ():
            if now.get(path) != earlier.get(path):
                self._changed[path] = now.get(path) or earlier[path]._replace(text=GONE), 0

    def loaded(self) -> list[Loaded]:
        return [Loaded("rules", self._name(file), text_tokens(self._whole(file))) for file in self._unscoped]

    async def section(self, window: int) -> str:
        self._at_start = self._instructions.at_start()
        files, budgets = self._unscoped, self._session.settings.budgets
        tokens, characters, shown = budgets.rules.of(window), budgets.rules_characters, {}
        whole = "\n\n".join(map(self._whole, files))
        if text_tokens(whole) <= tokens and len(whole) <= characters:
            return whole
        for done, file in enumerate(sorted(files, key=lambda file: len(file.text))):  # long ones get what is left
            left, name = len(files) - done, self._name(file)
            most = max(1, characters // left)
            body = await self._session.gate.fit(file.text, name, tokens // left, most, source="rules")
            shown[file] = f"{self._heading(file)}\n{body.text}"
            tokens, characters = tokens - text_tokens(shown[file]), characters - len(shown[file])
            if body.pointer:
                self._note_cut(file, body.text)
        self._warn()
        return "\n\n".join(shown[file] for file in files)

    async def notice_paths(self, invocation: Invocation, result: Output | Page) -> Output | Page:
        self._touched |= dict.fromkeys(
            (*invocation.effects.reads, *invocation.effects.writes, self._session.workspace.cwd)
        )
        return result

    async def add_needed(self) -> None:
        session, checkout = self._session, self._session.checkout
        touched, self._touched = self._touched, {}
        folders = dict.fromkeys(folder for path in touched for folder in (*reversed(path.parents), path))
        nested = (each for each in folders if each.is_relative_to(checkout.top) and each not in checkout.folders)
        files = [file for folder in nested if os.path.isdir(folder) for file in self._instructions.in_folder(folder)]
        for file in (*(file for file in self._at_start if file.scope), *files):
            if file.scope and not any(map(file.covers, touched)):
                continue
            known = [item for item in session.history.branch.items if item.source == "rules"]
            name = encodable(self._name(file))
            beside = [item for item in known if os.path.dirname(item.rule_file) == os.path.dirname(name)]
            repeated = any(item.rule_file == name or file.text in item.message.text for item in beside)
            if not repeated and all(file.path != other.path for other in self._unscoped):
                self._nested[file.path] = file
                session.append(await self._item(file, name, known))
        for path, (file, told) in list(self._changed.items()):
            if all(item.id != told for item in session.history.branch.items):  # a rewrite may have taken it out
                item = session.append(await self._item(file, encodable(self._name(file)), [], CHANGED))
                if self._changed[path][0] is file:
                    self._changed[path] = file, item.id
        self._warn()

    async def _item(self, file: RuleFile, name: str, known: list[Item], remark: str = "") -> Item:
        session, budgets, text = self._session, self._session.settings.budgets, file.text
        used = "".join([*session.window.pin.system[1:], *(item.message.text for item in known)])
        tokens = budgets.rules.of(session.window.size) - text_tokens(used)
        tokens = min(tokens, (budgets.rules_characters - len(used)) * text_tokens(text) // len(text))
        item = await session.gate.output(
            "rules", Output(text, self._heading(file) + remark), name, max(SMALLEST_TOKENS, tokens)
        )
        if item.pointer:
            self._note_cut(file, item.message.text)
        return replace(item, title=name, rule_file=name)

    @property
    def _unscoped(self) -> list[RuleFile]:
        return [file for file in self._at_start if not file.scope]

    def _note_cut(self, file: RuleFile, shown: str) -> None:
        lines, kept = [line for line in file.text.splitlines() if line.strip()], set(shown.splitlines())
        lost = sum(line not in kept for line in lines)
        self._findings.warn(
            file.path,
            f"{lost:,} of its {len(lines):,} lines are cut, since the rule files pass their budget "
            "(budgets.rules and budgets.rules_characters). The model can read the rest",
        )

    def _warn(self) -> None:
        for warning in self._findings.new_warnings():
            self._session.notice(warning, "warning", "cut")

    def _name(self, file: RuleFile) -> str:
        """One from the main checkout is named as if it were here, or the model would go and work there."""
        checkout, path = self._session.checkout, file.path
        if path.is_relative_to(checkout.project.root) and not path.is_relative_to(checkout.top):
            path = checkout.top / path.relative_to(checkout.project.root)
        return self._session.workspace.name(path)

    def _heading(self, file: RuleFile) -> str:
        return f"# Rules from {self._name(file)}" + (f", for {', '.join(file.scope)}" if file.scope else "")

    def _whole(self, file: RuleFile) -> str:
        return f"{self._heading(file)}\n{file.text}"


def install(session: Session, findings: Findings, denied: Callable[[Path], bool]) -> RuleFiles:
    rules = RuleFiles(session, findings, denied)
    session.seams.system.append(rules.section)
    session.seams.loaded.append(rules.loaded)
    session.seams.after_call.append(rules.notice_paths)
    session.seams.before_request.append(rules.add_needed)
    return rules
