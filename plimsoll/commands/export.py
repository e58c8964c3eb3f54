"""`plimsoll export`."""

import argparse
from pathlib import Path

from harness.log.atif import export_atif
from harness.log.export import export_markdown
from harness.log.history import History
from harness.log.sessions import find_session
from harness.project import Checkout
from plimsoll import __version__
from plimsoll.commands.report import entries_of


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="plimsoll export", description="Print a session's conversation.")
    parser.add_argument("id", nargs="?", metavar="ID", help="a session; by default, the latest one here")
    parser.add_argument("--format", type=str.lower, choices=("markdown", "atif"), help="ATIF is Harbor's JSON")
    options = parser.parse_args(arguments)
    folder = find_session(Checkout.at(Path.cwd()).project, options.id)
    entries = entries_of(folder)
    text = export_atif(folder, entries, __version__) if options.format == "atif" else export_markdown(History(entries))
    print(text, end="")
    return 0
