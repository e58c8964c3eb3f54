"""Which agent wrote a file, and which of their sessions belong to a repository."""

import contextlib
import itertools
from pathlib import Path
from typing import NamedTuple

from agent.providers.decoding import MALFORMED
from agent.text import one_line, plain
from harness.errors import UserError
from harness.importing.claude_code import ClaudeCodeLog
from harness.importing.codex import CodexLog
from harness.importing.foreign import ForeignLog, records
from harness.importing.pi import PiLog
from harness.paths import real, within
from harness.project import Checkout

READERS: tuple[type[ForeignLog], ...] = (ClaudeCodeLog, CodexLog, PiLog)
OPENING_LINES = 200  # settings and bookkeeping come before the first message, and take a few dozen


class ForeignSession(NamedTuple):
    agent: str
    path: Path
    title: str  # its first message
    updated: float


def open_log(path: Path) -> ForeignLog:
    if not path.is_file():
        raise UserError(f"{path} is not a file. `plimsoll import` lists the sessions that it can find.")
    for _, record in records(path, set(), only=range(OPENING_LINES)):
        for reader in READERS:
            if reader.recognises(record):
                return reader(path)
    form = "one JSON object a line, in UTF-8, with LF or CRLF line ends"
    raise UserError(f"{path} is not a session log of Claude Code, Codex or pi. Those have {form}.")


def foreign_sessions(checkout: Checkout) -> list[ForeignSession]:
    """Newest first. Only the start of each file is read."""
    folders = checkout.project.root, checkout.top
    found = []
    for reader in READERS:
        for path in {path for folder in folders for path in reader.files(folder)}:
            with contextlib.suppress(OSError, UserError):
                if path.is_file() and (title := _first_message(reader(path), folders)):
                    found.append(ForeignSession(reader.agent, path, one_line(title), path.stat().st_mtime))
    return sorted(found, key=lambda session: session.updated, reverse=True)


def ran_in(log: ForeignLog, *folders: Path) -> bool:
    return bool(log.folder) and within(real(plain(log.folder)), *folders)


def _first_message(log: ForeignLog, folders: tuple[Path, ...]) -> str | None:
    """None for a session of another repository, a subagent's, or one in which nothing was said."""
    for number, record in itertools.islice(records(log.path, set()), OPENING_LINES):
        with contextlib.suppress(*MALFORMED):
            log.survey(number, record)
            if log.folder and not ran_in(log, *folders):
                break
            for item in log.translate(record):
                if item.source == "user":
                    return item.message.text if log.folder else None
    return None
