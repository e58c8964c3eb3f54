"""Saved sessions: finding, copying and deleting them."""

import contextlib
import glob
import os
import secrets
import shutil
import time
from pathlib import Path

from msgspec.structs import replace

from agent.serialize import encodable
from harness.errors import UserError
from harness.log.entries import FORMAT, Charge, Header
from harness.log.file import LogFile, read_log
from harness.paths import data_dir, private_dir
from harness.project import Checkout, Project

LOG = "log.jsonl"


def new_folder(project: Project) -> Path:
    return project.folder / "sessions" / f"{time.strftime('%Y%m%d')}-{secrets.token_hex(4)}"


def storage_of(folder: Path) -> Path:
    """The project's folder that holds this session, and so its snapshots. Format 1 had one for each subfolder."""
    return folder.parents[1]


def header_for(folder: Path, root: Path, parent: str | None = None, agent: str | None = None) -> Header:
    return Header(FORMAT, folder.name, encodable(str(root)), parent, agent)


def session_folders(project: Project | None) -> list[Path]:
    """Newest first; of every project when `project` is None."""
    logs = project.folder.glob(f"sessions/*/{LOG}") if project else data_dir().glob(f"projects/*/sessions/*/{LOG}")
    return [log.parent for log in sorted(logs, key=lambda log: log.stat().st_mtime_ns, reverse=True)]


def find_session(project: Project, name: str | None) -> Path:
    """The session whose id holds `name`, in any project; or this project's latest."""
    if not name:
        if folders := session_folders(project):
            return folders[0]
        raise UserError(f"There is no saved session for {project.root}.")
    found = [log.parent for log in data_dir().glob(f"projects/*/sessions/*{glob.escape(name)}*/{LOG}")]
    if len(found) == 1:
        return found[0]
    problem = f"{len(found)} sessions match" if found else "No session matches"
    raise UserError(f"{problem} {name!r}. `plimsoll sessions` lists them.")


def fork_session(folder: Path, checkout: Checkout) -> Path:
    """A copy with the same history, stored values and subagents. The bill so far stays with the original."""
    copy = private_dir(new_folder(checkout.project))
    link_values(folder / "store", copy / "store")
    if (folder / "agents").is_dir():  # for follow-ups
        shutil.copytree(folder / "agents", copy / "agents")
    entries = [
        replace(entry, inherited=True) if isinstance(entry, Charge) else entry
        for entry in read_log(folder / LOG).entries
    ]
    header = replace(header_for(copy, checkout.root, parent=folder.name), id=1, at=time.time())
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
