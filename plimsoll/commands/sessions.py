"""`plimsoll sessions`."""

import argparse
import time
from pathlib import Path

import msgspec

from agent.figures import show_tokens
from agent.text import one_line
from harness.changes.migrate import migrate_project
from harness.log.sessions import delete_session, find_session
from harness.project import Checkout
from harness.session.saved import build_indexes, list_sessions

BRANCH_WIDTH = 30


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="plimsoll sessions", description="List saved sessions, newest first.")
    parser.add_argument("--all", action="store_true", help="of every repository, not only this one")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--delete", metavar="ID", help="delete a session, with its stored outputs and snapshots")
    options = parser.parse_args(arguments)
    project = Checkout.at(Path.cwd()).project
    if options.delete:
        folder = find_session(project, options.delete)
        migrate_project(folder.parents[1])  # or its saved versions would stay behind
        delete_session(folder)
        print(f"Deleted {folder.name}.")
        return 0
    build_indexes(None if options.all else project)
    summaries = list_sessions(None if options.all else project)
    if options.json:
        print(msgspec.json.encode(summaries).decode())
        return 0
    width = max((len(one_line(summary.branch, BRANCH_WIDTH)) for summary in summaries), default=0)
    for summary in summaries:
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(summary.updated))
        cache = "warm" if (summary.warm_until or 0) > time.time() else ""
        size, cost = show_tokens(summary.tokens), summary.bill
        where = f"{summary.state:8}  {one_line(summary.branch, BRANCH_WIDTH):{width}}"
        print(f"{summary.id}  {when}  {where} {size:>6} {cost:>8}  {cache:4}  {one_line(summary.title, 200)}")
    if not summaries:
        print("There is no saved session here.")
    return 0
