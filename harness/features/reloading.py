"""Notices when rule files, skills and commands change, and has each of them loaded again."""

import asyncio
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from harness.repo.watch import POLL_S, Watch
from harness.session.session import Session
from harness.settings.definitions import DEEPEST, PROJECT_FOLDERS, user_folders
from harness.settings.findings import Findings

KINDS = ("rules", "skills", "commands")


async def _follow(session: Session, findings: Findings, reloads: Sequence[Callable[[], None]]) -> None:
    await asyncio.sleep(POLL_S)  # the first screen comes first
    while True:
        files = list(findings.files)
        watch = await asyncio.to_thread(Watch, _folders(session, files))
        for reload in reloads:  # only now, so that no change falls between the two
            reload()
        while len(findings.files) == len(files) and not any(_matters(path, watch) for path in await watch.poll()):
            pass


def _folders(session: Session, files: list[Path]) -> Iterator[Path]:
    checkout = session.checkout
    homes = [*user_folders(), *(checkout.locate(base / name) for base in checkout.folders for name in PROJECT_FOLDERS)]
    yield from (*checkout.folders, *homes, *(each.parent for file in files for each in (file, file.resolve())))
    for top in (home / kind for home in homes for kind in KINDS):
        for folder, inner, _ in os.walk(top):
            yield Path(folder)
            if len(Path(folder).relative_to(top).parts) >= DEEPEST:
                inner.clear()


def _matters(path: str, watch: Watch) -> bool:
    return path.lower().endswith((".md", ".mdc")) or os.path.isdir(path) or os.fsencode(path) in watch.folders


def install(session: Session, findings: Findings, *reloads: Callable[[], None]) -> None:
    following = False

    async def begin() -> None:
        nonlocal following
        if session.events.interactive and not following:
            following = True
            session.spawn(_follow(session, findings, reloads))

    session.spawn(begin())
    session.seams.before_turn.append(begin)  # an editor is not interactive until its session is open
