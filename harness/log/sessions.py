"""Saved sessions: finding, listing, copying and deleting them."""

import contextlib
import glob
import os
import secrets
import shutil
import time
from pathlib import Path

import msgspec
from msgspec.structs import replace

from agent.text import one_line
from harness.cost.cache import expires_at
from harness.cost.prices import total
from harness.errors import UserError
from harness.log.entries import FORMAT, Charge, Header
from harness.log.file import LogError, LogFile, read_log
from harness.log.history import History
from harness.paths import data_dir, private_dir, project_dir, write_private

LOG = "log.jsonl"
TITLE_CHARACTERS = 80
PREVIEW_CHARACTERS = 400


class Summary(msgspec.Struct, frozen=True):
    """What a picker shows. Kept beside the log as an index, and made again whenever the log has changed."""

    id: str
    stamp: str  # the size and time of the log that it was made from
    title: str
    root: str = ""
    model: str = ""
    updated: float = 0.0
    messages: int = 0
    tokens: int = 0
    dollars: float | None = None
    warm_until: float | None = None
    first_message: str = ""
    last_answer: str = ""


def new_folder(root: Path) -> Path:
    return project_dir(root) / "sessions" / f"{time.strftime('%Y%m%d')}-{secrets.token_hex(4)}"


def header_for(folder: Path, root: Path, parent: str | None = None, agent: str | None = None) -> Header:
    return Header(FORMAT, folder.name, os.fsencode(root).decode(errors="replace"), parent, agent)


def session_folders(root: Path | None) -> list[Path]:
    """Newest first; of every workspace when `root` is None."""
    logs = project_dir(root).glob(f"sessions/*/{LOG}") if root else data_dir().glob(f"projects/*/sessions/*/{LOG}")
    return [log.parent for log in sorted(logs, key=lambda log: log.stat().st_mtime_ns, reverse=True)]


def find_session(root: Path, name: str | None) -> Path:
    """The session whose id holds `name`, in any workspace; or this workspace's latest."""
    if not name:
        if folders := session_folders(root):
            return folders[0]
        raise UserError(f"There is no saved session for {root}.")
    found = [log.parent for log in data_dir().glob(f"projects/*/sessions/*{glob.escape(name)}*/{LOG}")]
    if len(found) == 1:
        return found[0]
    problem = f"{len(found)} sessions match" if found else "No session matches"
    raise UserError(f"{problem} {name!r}. `plimsoll sessions` lists them.")


def list_sessions(root: Path | None) -> list[Summary]:
    return [summarise(folder) for folder in session_folders(root)]


def summarise(folder: Path, history: History | None = None) -> Summary:
    index, status = folder / "summary.json", (folder / LOG).stat()
    stamp = f"{status.st_size}-{status.st_mtime_ns}"
    with contextlib.suppress(OSError, ValueError):
        summary = msgspec.json.decode(index.read_bytes(), type=Summary)
        if summary.stamp == stamp:
            return summary
    try:
        summary = _summary(folder.name, stamp, history or History(read_log(folder / LOG).entries))
    except LogError as error:
        return Summary(folder.name, stamp, str(error))
    with contextlib.suppress(OSError):
        write_private(index, msgspec.json.encode(summary).decode())
    return summary


def _summary(name: str, stamp: str, history: History) -> Summary:
    first = next((prompt.text for prompt in history.prompts.values()), "")
    answers = (item.message.text for item in reversed(history.branch.items) if item.source == "reply")
    step = history.branch.last_step
    return Summary(
        id=name,
        stamp=stamp,
        title=history.latest("title", str) or one_line(first, TITLE_CHARACTERS),
        root=next((entry.root for entry in history.entries[:1] if isinstance(entry, Header)), ""),
        model=history.pin.model.ref if history.pin else "",
        updated=history.entries[-1].at if history.entries else 0.0,
        messages=len(history.branch.said),
        tokens=step.usage.prompt + step.usage.output if step else history.prefix + history.branch.tokens,
        dollars=total(charge.dollars for charge in history.charges if not charge.inherited),
        warm_until=expires_at(history),
        first_message=first[:PREVIEW_CHARACTERS],
        last_answer=next(filter(None, answers), "")[:PREVIEW_CHARACTERS],
    )


def fork_session(folder: Path, root: Path) -> Path:
    """A copy with the same history, stored values and subagents. The bill so far stays with the original."""
    copy = private_dir(new_folder(root))
    link_values(folder / "store", copy / "store")
    if (folder / "agents").is_dir():  # for follow-ups
        shutil.copytree(folder / "agents", copy / "agents")
    entries = [
        replace(entry, inherited=True) if isinstance(entry, Charge) else entry
        for entry in read_log(folder / LOG).entries
    ]
    header = replace(header_for(copy, root, parent=folder.name), id=1, at=time.time())
    with contextlib.closing(LogFile(copy / LOG)) as file:
        file.append([header, *(entry for entry in entries if not isinstance(entry, Header))])
    return copy


def link_values(store: Path, copy: Path) -> None:
    """Stored values never change, so sessions can share their bytes."""
    if store.is_dir():
        shutil.copytree(store, copy, copy_function=os.link, ignore=shutil.ignore_patterns("spool-*"))


def delete_session(folder: Path) -> None:
    with contextlib.closing(LogFile(folder / LOG)):  # refuses a session that is open
        shutil.rmtree(folder)
