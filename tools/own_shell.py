"""A command of the user's own: in their shell, with their aliases, on a terminal that a front end can take over."""

import asyncio
import os
import shlex
import shutil
import tempfile
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from agent.tool import Scope, Stage
from tools.bash import Bash
from tools.command import Channel, RunningCommand
from tools.jobs import Jobs
from tools.spool import Spool
from tools.workspace import Workspace

Attendant = Callable[[RunningCommand], Coroutine[Any, Any, None]]  # runs beside the command, and is then cancelled

# What runs ahead of the command. A start-up file may change folder, and an interactive shell ignores TERM.
_POSIX = """trap 'exit 143' TERM; trap 'pwd >"$PLIMSOLL_END"' EXIT; \\cd "$PLIMSOLL_START" || exit; """
_FISH = "function _end -e fish_exit; pwd >$PLIMSOLL_END; end; builtin cd $PLIMSOLL_START; or exit; "
_OPENINGS = {"fish": _FISH, "zsh": f"setopt nohup; {_POSIX}", **dict.fromkeys(("bash", "sh", "dash", "ksh"), _POSIX)}
# Other commands have these set so as never to wait for a person. Pagers stay off, since the transcript scrolls.
_FOR_A_PERSON = (
    *("TERM", "EDITOR", "VISUAL", "DEBIAN_FRONTEND"),
    *("GIT_EDITOR", "GIT_SEQUENCE_EDITOR", "GIT_MERGE_AUTOEDIT", "GIT_TERMINAL_PROMPT"),
)
_MARGIN = 6  # columns that the transcript takes from output


class OwnShell(Bash):
    def __init__(self, workspace: Workspace, jobs: Jobs, attendant: Attendant | None) -> None:
        """With no attendant, nobody can type, and the command finds its input empty."""
        super().__init__(workspace, jobs)
        self._attendant = attendant

    @asynccontextmanager
    async def _started(
        self, stage: Stage, stdin: Path | None, spool: Spool, scope: Scope, terminal: bool = False
    ) -> AsyncIterator[tuple[RunningCommand, Channel]]:
        with tempfile.NamedTemporaryFile(prefix="plimsoll-") as end:
            stage = stage._replace(command=self._script(stage.command, end.name))
            async with super()._started(stage, stdin, spool, scope, terminal=True) as started:
                yield started

    async def _attend(self, command: RunningCommand, timeout: float, scope: Scope) -> bool | None:
        if not self._attendant:
            return await super()._attend(command, timeout, scope)
        attending = asyncio.create_task(self._attendant(command))
        try:
            return await super()._attend(command, float("inf"), scope)  # the user is there to interrupt it
        finally:
            attending.cancel()
            await asyncio.wait([attending])

    def _script(self, command: str, end: str) -> str:
        """Opening the terminal makes it the controlling one, at which `ssh` and `sudo` ask.

        This outer shell ends last. Its end would hang up the running program alone, and the next would then start.
        """
        shell, (columns, rows) = shutil.which(os.environ.get("SHELL") or "bash") or "sh", shutil.get_terminal_size()
        names = _FOR_A_PERSON if self._attendant else ()
        words = ["env", *(word for name in names for word in ("-u", name)), f"PLIMSOLL_END={end}"]
        words += [f"{name}={os.environ[name]}" for name in names if name in os.environ]
        opening = _OPENINGS.get(os.path.basename(shell))
        words += [shell, "-i", "-c", opening + command] if opening else [shell, "-c", command]
        return (
            f'trap : HUP TERM; : <>"$(tty)"; stty opost susp undef rows {rows} cols {max(20, columns - _MARGIN)}\n'
            f"PLIMSOLL_START=$PWD {shlex.join(words)}{'' if self._attendant else ' </dev/null'}\n"
            f'code=$?; {{ IFS= read -r end <{shlex.quote(end)} && cd "$end"; }} 2>/dev/null; exit $code'
        )
