"""`plimsoll report`."""

import argparse
import asyncio
import sys
from collections.abc import Iterator
from pathlib import Path

from agent.figures import counted
from agent.text import plain
from harness.cost.report import as_json, make_report
from harness.cost.report_text import as_text
from harness.log.entries import Entry
from harness.log.file import LogError, read_log
from harness.log.sessions import LOG, find_session, session_folders
from harness.project import Checkout
from harness.session.tasks import tried_in


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="plimsoll report", description="Show what sessions cost, and why.")
    which = parser.add_mutually_exclusive_group()
    which.add_argument("id", nargs="?", metavar="ID", help="a session; by default, the latest one here")
    which.add_argument("--workspace", action="store_true", help="totals of every session of this workspace")
    which.add_argument("--all", action="store_true", help="totals of every session of every workspace")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true")
    form.add_argument(
        "--html", action="store_true", help="one session as a page to share; redirect it to choose the file"
    )
    options = parser.parse_args(arguments)
    project, many = Checkout.at(Path.cwd()).project, options.all or options.workspace
    if options.html:
        if many:
            parser.error("--html shows one session")
        return _write_page(find_session(project, options.id))
    if many:
        report = make_report(_readable(session_folders(None if options.all else project)), tried_in)
    else:
        folder = find_session(project, options.id)
        report = make_report([(folder, entries_of(folder))], tried_in)
    print(as_json(report) if options.json else as_text(report, 0 if many else None))
    return 0


def _write_page(folder: Path) -> int:
    """To standard output or, where that is a terminal, to a file here."""
    from harness.settings.configuration import Configuration
    from plimsoll.report_page.page import report_page

    budgets = Configuration(Checkout.at(Path.cwd())).settings({}).budgets
    page = asyncio.run(report_page(folder, entries_of(folder), budgets)).encode()
    if sys.stdout.isatty():
        file = Path(f"plimsoll-{folder.name}.html")
        file.write_bytes(page)
        print(f"Wrote {file}.")
    else:
        sys.stdout.buffer.write(page)
    return 0


def _readable(folders: list[Path]) -> Iterator[tuple[Path, list[Entry]]]:
    for folder in folders:
        try:
            yield folder, entries_of(folder)
        except LogError as error:
            _warn(f"Left out: {error}")


def entries_of(folder: Path) -> list[Entry]:
    entries, damaged = read_log(folder / LOG)
    if damaged:
        _warn(f"{folder.name} has {counted(len(damaged), 'damaged line')} in its log, so costs may be missing.")
    return entries


def _warn(text: str) -> None:
    print(f"plimsoll: {plain(text)}", file=sys.stderr)
