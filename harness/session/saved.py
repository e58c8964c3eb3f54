"""Saved sessions as a picker lists them."""

import contextlib
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from agent.figures import show_cost, show_dollars
from agent.text import one_line
from harness.cost.cache import Cached, expires_at, next_dollars
from harness.cost.prices import total
from harness.cost.track_record import TrackRecord, Tried, by_tier
from harness.log.entries import Header
from harness.log.file import LogError, read_log
from harness.log.history import History
from harness.log.journal import Journal
from harness.log.records import BRANCH, TITLE
from harness.log.sessions import LOG, delete_session, find_session, header_for, session_folders
from harness.paths import private_opener
from harness.project import Project
from harness.repo.presence import State, open_sessions
from harness.session.tasks import tried_in
from harness.settings.schema import CacheSettings
from tools.stamps import stamp_at
from tools.threads import perform, stop_if_cancelled

SUMMARY_VERSION = 3  # raise it when a summary must be made again from an unchanged log
INDEX = "summary.json"
LOGS_A_PROCESS = 50  # fewer are read sooner than a pool starts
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
    project: str = ""  # the name of its folder
    tier: str = ""
    window: int = 0
    cold_dollars: float | None = None  # for the next request's prompt, once the cache has lapsed

    @property
    def bill(self) -> str:
        """A priced model is not free just because its first reply has not come."""
        return show_dollars(self.dollars) if self.cold_dollars else show_cost(self.dollars)


_decode = msgspec.json.Decoder(SavedSession).decode


def list_sessions(project: Project | None, most: int | None = None) -> list[SavedSession]:
    return _summaries(session_folders(project)[:most])


def open_and_latest(project: Project, most: int) -> list[SavedSession]:
    """All that are open on this machine, this project's latest, and as many of the others' latest."""
    folders, opened = session_folders(None), {each.id for each in open_sessions()}
    own = [folder for folder in folders if folder.parts[-3] == project.folder.name]
    others = [folder for folder in folders if folder.parts[-3] != project.folder.name]
    return _summaries({*own[:most], *others[:most], *(folder for folder in folders if folder.name in opened)})


def _summaries(folders: Iterable[Path]) -> list[SavedSession]:
    states, summaries = {each.id: each.state for each in open_sessions()}, []
    for folder in folders:
        stop_if_cancelled()
        summaries.append(replace(summarise(folder), state=states.get(folder.name, "finished")))
    return summaries


def build_indexes(project: Project | None) -> None:
    """On all cores, for a command that has started no thread. After an upgrade every log may have to be read."""
    if len(stale := [folder for folder in session_folders(project) if not _indexed(folder)[0]]) > LOGS_A_PROCESS:
        import multiprocessing

        with multiprocessing.get_context("fork").Pool() as pool:
            pool.map(_summaries, [stale[at : at + LOGS_A_PROCESS] for at in range(0, len(stale), LOGS_A_PROCESS)])


def _indexed(folder: Path) -> tuple[SavedSession | None, str]:
    """The summary, if it is current, and the stamp that it should have."""
    stamp = f"{SUMMARY_VERSION}:{stamp_at(f'{folder}/{LOG}').hex()}"
    with contextlib.suppress(OSError, ValueError), open(f"{folder}/{INDEX}", "rb", buffering=0) as file:
        if (summary := _decode(file.readall())).stamp == stamp:
            return summary, stamp
    return None, stamp


def summarise(folder: Path, history: History | None = None) -> SavedSession:
    summary, stamp = _indexed(folder)
    if summary:
        return summary
    try:
        history = history or History(read_log(folder / LOG).entries)
    except LogError as error:
        return SavedSession(folder.name, stamp, str(error))
    summary = replace(describe(folder, history), stamp=stamp, tried=tried_in(history.entries))
    with contextlib.suppress(OSError), open(folder / INDEX, "wb", opener=private_opener) as file:
        file.write(msgspec.json.encode(summary))  # half of one does not decode, and is made again
    return summary


def describe(folder: Path, history: History) -> SavedSession:
    first, pin = next((prompt.text for prompt in history.prompts.values()), ""), history.pin
    answers = (item.message.text for item in reversed(history.branch.items) if item.source == "reply")
    return SavedSession(
        id=folder.name,
        stamp="",
        title=title_of(history),
        root=next((entry.root for entry in history.entries[:1] if isinstance(entry, Header)), ""),
        model=pin.model.ref if pin else "",
        updated=history.entries[-1].at if history.entries else 0.0,
        messages=len(history.branch.said),
        tokens=(tokens := history.tokens()),
        dollars=total(charge.dollars for charge in history.charges if not charge.inherited),
        warm_until=expires_at(history),
        branch=history.latest(BRANCH) or "",
        first_message=first[:PREVIEW_CHARACTERS],
        last_answer=next(filter(None, answers), "")[:PREVIEW_CHARACTERS],
        project=folder.parts[-3],
        tier=(pin.tier or "") if pin else "",
        window=history.window,
        cold_dollars=next_dollars(history, pin.model, CacheSettings(), Cached(), 0, tokens) if pin else None,
    )


def title_of(history: History) -> str:
    first = next((prompt.text for prompt in history.prompts.values()), "")
    return history.latest(TITLE) or one_line(first, TITLE_CHARACTERS)


class SavedSessions:
    """A project's, as seen from the one that is open."""

    def __init__(self, project: Project, open_journal: Journal) -> None:
        self._project, self._open = project, open_journal

    async def list(self, most: int | None = None) -> Sequence[SavedSession]:
        return await perform(partial(list_sessions, self._project, most))

    async def track_records(self) -> dict[str, TrackRecord]:
        return by_tier([tried for summary in await self.list() for tried in summary.tried])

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
