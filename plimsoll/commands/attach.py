"""`plimsoll attach`."""

import argparse
from pathlib import Path

from harness.errors import UserError
from plimsoll.relay import follow, held_sessions
from plimsoll.screen import open_tui, require_terminal
from tui.parting import Parting, parting_in


def main(arguments: list[str]) -> int:
    description = "Bring a session to this terminal. One that is no longer running is resumed from its log."
    parser = argparse.ArgumentParser(prog="plimsoll attach", description=description)
    parser.add_argument("id", nargs="?", metavar="ID", help="or a part of it; by default, the one that is detached")
    parser.add_argument("--parting", type=parting_in, help=argparse.SUPPRESS)  # from the keeper's stand-in
    options = parser.parse_args(arguments)
    if options.parting:
        return follow(options.parting)
    name = options.id
    require_terminal()
    held = {id: at for id, at in held_sessions().items() if (name in id if name else at[1]["where"] == "detached")}
    if len(held) > 1 and name:
        raise UserError(f"{len(held)} sessions match {name!r}. `plimsoll board` lists them.")
    if len({holder for holder, _ in held.values()}) == 1:
        return follow(Parting(attach=next(iter(held))))
    return open_tui(root=_where_it_ran(name), resume=name) if name else open_tui(board=True)


def _where_it_ran(name: str) -> Path:
    from harness.log.sessions import find_session, root_of
    from harness.project import Checkout

    root = root_of(find_session(Checkout.at(Path.cwd()).project, name))
    return root if root and root.is_dir() else Path.cwd()
