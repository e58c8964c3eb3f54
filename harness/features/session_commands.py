"""Commands about the session as a whole: its name, its copy, its export, its settings."""

import os
from pathlib import Path

import msgspec

from agent.figures import show_tokens
from harness.errors import UserError
from harness.events import Show
from harness.log.export import export_markdown
from harness.log.records import TITLE
from harness.session.commands import Command
from harness.session.meters import read_meters
from harness.session.saved import set_title
from harness.session.session import Launcher, Session
from harness.settings.findings import Findings
from harness.settings.load import user_settings_path, workspace_settings_path
from harness.settings.trust import PROJECT_SETTINGS


class SessionCommands:
    def __init__(self, session: Session, launcher: Launcher, findings: Findings) -> None:
        self._session, self._launcher, self._findings = session, launcher, findings

    async def rename(self, title: str) -> None:
        if not title:
            raise UserError("Give the new name: /rename NAME")
        set_title(self._session.journal, title)
        self._session.emit(Show(f"Renamed to {self._session.history.latest(TITLE)}."))

    async def fork(self, argument: str) -> None:
        session = self._session
        if not session.journal.saved:
            raise UserError("There is nothing to fork yet.")
        copy = await self._launcher.open({}, resume=session.id, fork=True)
        self._launcher.switch(copy)
        copy.notice(f"Forked from {session.id}. Both sessions use the same cache and the same files.")

    async def export(self, name: str) -> None:
        session = self._session
        path = session.root / os.path.expanduser(name or f"plimsoll-{session.id}.md")
        text = _atif(session) if path.suffix.lower() == ".json" else export_markdown(session.history)
        try:
            with open(path, "x", encoding="utf-8") as file:
                file.write(text)
        except OSError as error:
            raise UserError(f"Cannot export to {path}: {error.strerror}.") from error
        session.emit(Show(f"Exported to {session.workspace.name(Path(path))}."))

    async def status(self, argument: str) -> None:
        session, meters = self._session, read_meters(self._session)
        context = meters.context
        rows = {
            "Session": session.id,
            "Model": f"{meters.model}, pinned, {meters.effort or 'default'} effort"
            if meters.model
            else "not pinned yet",
            "Window": f"{show_tokens(context.tokens)} of {show_tokens(context.window)}, "
            f"checkpoint at {show_tokens(context.line)}"
            if meters.model
            else "empty",
            "Cost": meters.cost.label,
            "Mode": meters.mode,
            "Workspace": session.root,
            "Log": session.journal.path,
        }
        session.emit(Show("\n".join(f"{name:10} {value}" for name, value in rows.items()), "Status"))

    async def settings(self, argument: str) -> None:
        checkout = self._session.checkout
        files = (user_settings_path(), checkout.top / PROJECT_SETTINGS, workspace_settings_path(checkout.project))
        lines = [f"# {path}{'' if path.exists() else ' (none)'}" for path in files]
        lines += [] if argument else [*self._findings.report(), ""]
        lines += (line for line in _flattened(msgspec.to_builtins(self._session.settings)) if argument in line)
        self._session.emit(Show("\n".join(lines), "Settings"))


def _atif(session: Session) -> str:
    from importlib.metadata import version

    from harness.log.atif import export_atif

    return export_atif(session.folder, session.history.entries, version("plimsoll-agent"))


def _flattened(table: dict[str, object], prefix: str = "") -> list[str]:
    lines = []
    for name, value in table.items():
        if isinstance(value, dict) and value:
            lines += _flattened(value, f"{prefix}{name}.")
        else:
            lines.append(f"{prefix}{name} = {msgspec.json.encode(value).decode()}")
    return lines


def install(session: Session, launcher: Launcher, findings: Findings) -> None:
    manage = SessionCommands(session, launcher, findings)
    for command in (
        Command("rename", "Name this session", manage.rename, usage="NAME"),
        Command("fork", "Go on in a copy of this session", manage.fork, exclusive=True),
        Command("export", "Save the conversation as Markdown, or as ATIF to FILE.json", manage.export, usage="[FILE]"),
        Command("status", "Show the model, window, cost and log", manage.status),
        Command(
            "config", "Show the settings in force, and what each file gave", manage.settings, ("settings",), "[WORD]"
        ),
    ):
        session.commands.add(command)
