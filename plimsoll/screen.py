"""Starts the TUI for a command."""

import sys
from pathlib import Path
from typing import Any

from harness.errors import UserError
from plimsoll.collector import session_closed
from plimsoll.keeper import fork_keeper
from tui.options import Options
from tui.start import run_tui


def open_tui(worktree: str | None = None, **wishes: Any) -> int:
    """`wishes` are fields of `Options`. Returns the exit code, or WANTS_DEMO."""
    if not wishes.get("detach"):
        require_terminal()
    line, launch = fork_keeper(has_terminal=True), {"on_close": session_closed, "worktree": worktree}
    return run_tui(Options("", {}, Path.cwd().resolve(), launch=launch, line=line)._replace(**wishes))


def require_terminal() -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UserError("This needs a terminal. Over ssh, add -t.")
