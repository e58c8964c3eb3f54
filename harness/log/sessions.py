"""Saved sessions: finding, copying and deleting them."""

import contextlib
import glob
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec.structs import replace

from agent.serialize import encodable
from harness.errors import UserError
from harness.log.entries import FORMAT, Charge, Header, Record
from harness.log.file import LogError, LogFile, read_log
from harness.log.records import CARRIED_DOLLARS
from harness.paths import children, data_dir, is_locked, private_dir
from harness.project import Checkout, Project

LOG = "log.jsonl"
UNDO = "undo"  # the folder of saved versions of files
OF_KEPT_JOBS = "jobs"  # in UNDO: the notes of each process that stayed behind for its jobs
KEPT = "kept"  # the folder of what a worktree held that is nowhere else


def new_folder(project: Project) -> Path:
    return project.folder / "sessions" / f"{time.strftime('%Y%m%d')}-{secrets.token_hex(4)}"


def header_for(folder: Path, root: Path, parent: str | None = None, agent: str | None = None) -> Header:
    return Header(FORMAT, folder.name, encodable(str(root)), parent, agent)


def session_folders(project: Project | None) -> list[Path]:
    """Newest first; of every project when `project` is None."""
    folders = (each for each in data_dir().glob("projects/*") if project is None or _stores(each, project))
    written = {}
    for session in (session for folder in folders for session in folder.glob("sessions/*")):
        with contextlib.suppress(OSError):  # it has no log
            written[session] = os.stat(f"{session}/{LOG}").st_mtime_ns
    return sorted(written, key=written.__getitem__, reverse=True)


def root_of(folder: Path) -> Path | None:
    """Where the session began, unless its first line is damaged."""
    with contextlib.suppress(OSError, ValueError), (folder / LOG).open("rb") as file:
        return Path(msgspec.json.decode(file.readline(), type=_Beginning).root)
    return None


class _Beginning(msgspec.Struct):
    root: str


def _stores(storage: Path, project: Project) -> bool:
    """Format 1 took each subfolder and worktree for a project, and its sessions stay where it put them."""
    if storage == project.folder:
        return True
    roots = (root_of(log.parent) for log in storage.glob(f"sessions/*/{LOG}"))
    root = next((root for root in roots if root and Project(root).folder == storage), None)
    return root is not None and Checkout.at(root).project == project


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
    copy = new_folder(checkout.project)
    if _stores(folder.parents[1], checkout.project):  # what undo needs of a format 1 session lies there
        copy = folder.with_name(copy.name)
    private_dir(copy)
    link_values(folder / "store", copy / "store")
    if (folder / UNDO).is_dir():
        shutil.copytree(
            folder / UNDO, copy / UNDO, copy_function=_share_or_copy, ignore=shutil.ignore_patterns("*-shm")
        )
    if (folder / "agents").is_dir():  # for follow-ups
        shutil.copytree(folder / "agents", copy / "agents")
    entries = [
        replace(entry, inherited=True) if isinstance(entry, Charge) else entry
        for entry in read_log(folder / LOG).entries
        if not (isinstance(entry, Record) and entry.topic == CARRIED_DOLLARS.name)
    ]
    header = replace(header_for(copy, checkout.root, parent=folder.name), id=1, at=time.time())
    with contextlib.closing(LogFile(copy / LOG)) as file:
        file.append([header, *(entry for entry in entries if not isinstance(entry, Header))])
    return copy


def link_values(store: Path, copy: Path) -> None:
    """Stored values never change, so sessions can share their bytes."""
    if store.is_dir():
        shutil.copytree(store, copy, copy_function=os.link, ignore=shutil.ignore_patterns("spool-*"))


def _share_or_copy(file: str, copy: str) -> None:
    (os.link if os.path.basename(file).startswith("shared-") else shutil.copy2)(file, copy)


@contextlib.contextmanager
def unused(folder: Path) -> Iterator[None]:
    """Raises LogError for a session that is open, or whose jobs still run. None can open it meanwhile."""
    with contextlib.closing(LogFile(folder / LOG)):
        if any(map(is_locked, children(folder / UNDO / OF_KEPT_JOBS))):
            raise LogError(f"Session {folder.name} has jobs that were left running. End them first.")
        yield


def delete_session(folder: Path) -> None:
    with unused(folder):
        if any((folder / KEPT).glob("*/*")):
            raise UserError(
                f"Not deleted: {folder / KEPT} holds files from a worktree that are nowhere else. "
                "Move or delete that folder first."
            )
        shutil.rmtree(folder)
