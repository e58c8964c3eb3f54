"""Saved sessions as a picker lists them."""

import asyncio
import contextlib
from collections.abc import Sequence
from pathlib import Path

import msgspec

from agent.text import one_line
from harness.cost.cache import expires_at
from harness.cost.prices import total
from harness.cost.track_record import TrackRecord, Tried, by_tier
from harness.log.entries import Header
from harness.log.file import LogError, read_log
from harness.log.history import History
from harness.log.journal import Journal
from harness.log.records import BRANCH, TITLE
from harness.log.sessions import LOG, delete_session, find_session, header_for, session_folders
from harness.paths import write_private
from harness.project import Project
from harness.repo.presence import State, open_sessions
from harness.session.tasks import tried_in
from tools.stamps import stamp_of

SUMMARY_VERSION = 2  # raise it when a summary must be made again from an unchanged log
TITLE_CHARACTERS = 80
PREVIEW_CHARACTERS = 400


class SavedSession(msgspec.Struct, frozen=True):
    """What a picker shows. Kept beside the log as an index, and made again whenever the log has changed."""

    id: str
    stamp: str  # of the log that it was made from
    title: str
    root: str = ""
    model: str = ""
    updated: float = 0.0
    messages: int = 0
    tokens: int = 0
    dollars: float | None = None
    warm_until: float | None = None
    first_message: str = ""
    last_answer: str = ""
    branch: str = ""
    state: State = "finished"
    tried: list[Tried] = []


def list_sessions(project: Project | None, most: int | None = None) -> list[SavedSession]:
    states = {each.id: each.state for each in open_sessions()}
    summaries = map(summarise, session_folders(project)[:most])
    return [msgspec.structs.replace(summary, state=states.get(summary.id, "finished")) for summary in summaries]


def summarise(folder: Path, history: History | None = None) -> SavedSession:
    index, stamp = folder / "summary.json", f"{SUMMARY_VERSION}:{stamp_of((folder / LOG).stat()).hex()}"
    with contextlib.suppress(OSError, ValueError):
        summary = msgspec.json.decode(index.read_bytes(), type=SavedSession)
        if summary.stamp == stamp:
            return summary
    try:
        summary = _summary(folder.name, stamp, history or History(read_log(folder / LOG).entries))
    except LogError as error:
        return SavedSession(folder.name, stamp, str(error))
    with contextlib.suppress(OSError):
        write_private(index, msgspec.json.encode(summary).decode())
    return summary


def _summary(name: str, stamp: str, history: History) -> SavedSession:
    first = next((prompt.text for prompt in history.prompts.values()), "")
    answers = (item.message.text for item in reversed(history.branch.items) if item.source == "reply")
    return SavedSession(
        id=name,
        stamp=stamp,
        title=history.latest(TITLE) or one_line(first, TITLE_CHARACTERS),
        root=next((entry.root for entry in history.entries[:1] if isinstance(entry, Header)), ""),
        model=history.pin.model.ref if history.pin else "",
        updated=history.entries[-1].at if history.entries else 0.0,
        messages=len(history.branch.said),
        tokens=history.tokens(),
        dollars=total(charge.dollars for charge in history.charges if not charge.inherited),
        warm_until=expires_at(history),
        branch=history.latest(BRANCH) or "",
        first_message=first[:PREVIEW_CHARACTERS],
        last_answer=next(filter(None, answers), "")[:PREVIEW_CHARACTERS],
        tried=tried_in(history.entries),
    )


class SavedSessions:
    """A project's, as seen from the one that is open."""

    def __init__(self, project: Project, open_journal: Journal) -> None:
        self._project, self._open = project, open_journal

    async def list(self, most: int | None = None) -> Sequence[SavedSession]:
        return await asyncio.to_thread(list_sessions, self._project, most)

    async def track_records(self) -> dict[str, TrackRecord]:
        """A log at a time, so that a caller who no longer cares is not kept waiting for the rest."""
        tried = []
        for folder in await asyncio.to_thread(session_folders, self._project):
            with contextlib.suppress(OSError):  # it has just been deleted
                tried += (await asyncio.to_thread(summarise, folder)).tried
        return by_tier(tried)

    def find(self, part_of_id: str) -> str:
        return find_session(self._project, part_of_id).name

    def delete(self, id: str) -> None:
        delete_session(find_session(self._project, id))

    def rename(self, id: str, title: str) -> None:
        folder = find_session(self._project, id)
        if folder == self._open.path.parent:
            return set_title(self._open, title)
        with contextlib.closing(Journal(folder / LOG, header_for(folder, self._project.root))) as journal:
            return set_title(journal, title)


def set_title(journal: Journal, title: str) -> None:
    journal.record(TITLE, one_line(title, TITLE_CHARACTERS))
