"""`plimsoll snapshots`."""

import argparse
import time
from pathlib import Path

from agent.figures import show_bytes
from agent.text import one_line
from harness.changes.migrate import migrate_project
from harness.changes.space import free_session, size_of
from harness.log.file import LogError
from harness.log.sessions import UNDO, find_session, session_folders
from harness.project import Checkout
from harness.session.saved import summarise


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="plimsoll snapshots", description="Show the disk space that each session keeps for undo, or free it."
    )
    parser.add_argument("--all", action="store_true", help="of every project, not only this one")
    parser.add_argument(
        "--free",
        nargs="?",
        const="",
        metavar="ID",
        help="delete the undo data of one session, or of all that are listed",
    )
    options = parser.parse_args(arguments)
    project = Checkout.at(Path.cwd()).project
    sessions = (
        [find_session(project, options.free)] if options.free else session_folders(None if options.all else project)
    )
    for storage in {project.folder, *(session.parents[1] for session in sessions)}:
        migrate_project(storage)
    sessions = [session for session in sessions if size_of([session])]
    size = size_of(sessions)
    if options.free is None:
        for session in sessions:
            summary = summarise(session)
            when = time.strftime("%Y-%m-%d %H:%M", time.localtime(summary.updated))
            print(f"{session.name}  {when}  {show_bytes(size_of([session])):>9}  {one_line(summary.title, 200)}")
        print(f"{show_bytes(size)} in all." + (" --free [ID] frees it, and keeps the conversations." if size else ""))
        return 0
    for session in sessions:
        try:
            free_session(session)
        except LogError:
            print(f"{session.name} is open or has jobs running, so its undo data was kept.")
    print(f"Freed {show_bytes(size - size_of(sessions))}.")
    return 1 if any((session / UNDO).exists() for session in sessions) else 0
