"""The calls' side of masking: it finds more secret files for the masker, and keeps masks from being passed on."""

import asyncio
import functools
import glob
import mmap
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from agent.tool import Effects, Pointer, ToolError
from harness.repo.git import repository_top
from harness.secrets.history import in_history, in_versions
from harness.secrets.names import SECRET_NAME
from harness.session.seams import Invocation
from harness.session.session import Session
from tools.masks import MASK, MASK_STARTS

_WORD = re.compile(r"""[^\s"'=:;|&<>()]+""")
# Searching the history takes a moment, so the usual commands that print no old file do not wait for it.
_MAY_SHOW_HISTORY = re.compile(r"\bgit\b(?! (?:status|add|commit|branch|switch|ls-files|rev-parse|remote|push)\b)")
_VERSION = re.compile(r"""(?<![^\s"'])([^\s"':]*:([^\s"':;|&<>()]+))""")  # as in `git show v1:.env`


def install(session: Session, in_workspace: Callable[[], Sequence[Path]]) -> None:
    known = session.store.masker.known

    async def search() -> None:
        """In a thread, so that the screen need not wait with the first text to be masked."""
        known.search_first(in_workspace)
        await asyncio.to_thread(known.current)

    @functools.cache
    def search_history(top: Path) -> asyncio.Task[None]:
        return session.spawn(asyncio.to_thread(lambda: known.add(in_history(top))))

    async def before_call(invocation: Invocation) -> None:
        effects = invocation.effects
        if effects.writes or effects.external or (effects.command and not session.seams.is_read_only(effects.command)):
            _refuse_masks(invocation)
        known.watch(_named(effects))
        command, cwd = effects.command or "", effects.cwd
        if cwd and _MAY_SHOW_HISTORY.search(command) and (top := repository_top(cwd)):
            await asyncio.wait([search_history(top)])
            known.add(await asyncio.to_thread(in_versions, cwd, _VERSION.findall(command)))

    known.search_first(in_workspace)
    session.seams.before_turn.append(search)
    session.seams.before_call.append(before_call)


def _refuse_masks(invocation: Invocation) -> None:
    """A mask in the text of a write is refused with the other markers. These are the other ways into a file."""
    if found := MASK.search(invocation.effects.command or ""):
        raise ToolError(
            f"Not run: the command holds {found[0]}, which stands for a secret and is not its value. "
            "Have the command take it from its file or variable, or ask the user."
        )
    for pointer in _pointers([getattr(invocation.arguments, name) for name in invocation.tool.pointer_arguments]):
        if _holds_mask(pointer.file):
            raise ToolError(
                f"Not run: a secret is masked in {pointer}, so it is not the real text. "
                "Have the command that printed it write to a file or a pipe instead."
            )


def _pointers(value: object) -> Iterator[Pointer]:
    if isinstance(value, Pointer):
        yield value
    elif isinstance(value, list | dict):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _pointers(inner)


def _holds_mask(file: Path) -> bool:
    if not file.stat().st_size:
        return False
    with file.open("rb") as opened, mmap.mmap(opened.fileno(), 0, prot=mmap.PROT_READ) as data:
        return any(data.find(start.encode()) >= 0 for start in MASK_STARTS)


def _named(effects: Effects) -> Iterator[Path]:
    yield from (path for path in (*effects.reads, *effects.writes) if SECRET_NAME.fullmatch(path.name))
    for word in _WORD.findall(effects.command or ""):
        if effects.cwd and SECRET_NAME.fullmatch(os.path.basename(word)):
            pattern = os.path.expanduser(os.path.expandvars(word))
            yield from (effects.cwd / name for name in glob.iglob(pattern, root_dir=effects.cwd))
