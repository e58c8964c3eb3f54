"""`plimsoll import`."""

import argparse
import asyncio
import shlex
import sys
import time
from pathlib import Path

from agent.text import one_line, plain
from harness.importing.finding import foreign_sessions
from harness.importing.importer import importing
from harness.project import Checkout
from harness.requests.connections import Connections
from harness.settings.configuration import Configuration


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="plimsoll import",
        description="Carry on from a session of Claude Code, Codex or pi. Its file is only read, and nothing is sent.",
    )
    parser.add_argument("file", nargs="?", metavar="FILE", help="its log; without one, list this repository's")
    file, checkout = parser.parse_args(arguments).file, Checkout.at(Path.cwd())
    if file is None:
        _list(checkout)
    else:
        asyncio.run(_import(Path(file).expanduser(), checkout))
    return 0


def _list(checkout: Checkout) -> None:
    sessions = foreign_sessions(checkout)
    for session in sessions:
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(session.updated))
        print(f"{when}  {session.agent:11}  {one_line(session.title, 48)}")
        print(f"  plimsoll import {plain(_for_shell(session.path))}")
    if not sessions:
        print("No session of Claude Code, Codex or pi was found for this repository. `plimsoll import FILE` takes any.")


def _for_shell(path: Path) -> str:
    home = Path.home()
    return f"~/{shlex.quote(str(path.relative_to(home)))}" if path.is_relative_to(home) else shlex.quote(str(path))


async def _import(path: Path, checkout: Checkout) -> None:
    settings = Configuration(checkout).settings({})
    async with importing(path, checkout, settings, Connections(settings)) as made:
        made.keep()
    for warning in made.warnings:
        print(f"plimsoll: {plain(warning)}", file=sys.stderr)
    print(f"{made.title}\n\n{made.account}\n\nImported as {made.id}. `plimsoll --continue` goes on with it.")
