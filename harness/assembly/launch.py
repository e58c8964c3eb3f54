"""Opens a session: new, resumed or forked, with its settings and its features."""

import contextlib
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import msgspec

from agent.messages import Json
from agent.providers.effort import moves_effort
from harness.assembly.features import Shared, assemble
from harness.assembly.place import Location, adopt_format_1, avoid_other_sessions, carried_over, find_place, prepare
from harness.changes.working_copy import abandoned_copies
from harness.changes.worktree import unfinished_discards
from harness.errors import UserError
from harness.log.entries import Limit
from harness.log.journal import Journal
from harness.log.records import CHOICES, EFFORT, EffortChange
from harness.log.sessions import LOG, fork_session, header_for, new_folder
from harness.paths import real
from harness.requests.connections import Connections
from harness.requests.endpoints import resolve, tier_refs
from harness.requests.standby import check_standbys
from harness.session.interface import Frontend, SessionHandle
from harness.session.saved import summarise
from harness.session.session import Launcher, Session
from harness.settings.choices import LASTING, chosen_in, differences, restorable
from harness.settings.configuration import Configuration
from harness.settings.load import merged, overlaid
from harness.settings.schema import Settings
from harness.window.size import working_window

TASK_FLAGS = ("model", "tier", "effort", "window")  # they describe one session, so a new one does not inherit them


@dataclass(frozen=True)
class Launch:
    root: Path
    flags: Json = field(default_factory=dict)  # settings from the command line
    resume: str | None = None  # an id, or "" for this workspace's latest session
    fork: bool = False
    clock: Callable[[], float] = time.time
    worktree: str | None = None  # a name, or "" to make one up
    beside: bool = False  # this process has other sessions, and the user has already chosen where this one works
    editor_servers: dict[str, Json] = field(default_factory=dict)  # entries of an `mcpServers` table
    connections: Connections | None = None  # those of an earlier session, or scripted ones
    on_close: Callable[[], None] = lambda: None


async def open_session(launch: Launch, frontend: Frontend) -> SessionHandle:
    """The caller closes the session, and at the very end disconnects it, since later sessions share its connections."""
    return SessionHandle(*await _open(launch, frontend))


async def open_bare_session(launch: Launch, frontend: Frontend) -> Session:
    """For checks that make their own calls, with no model."""
    return (await _open(launch, frontend))[0]


async def _open(launch: Launch, frontend: Frontend) -> tuple[Session, Launcher]:
    place, warnings = find_place(launch.root, launch.worktree, launch.resume, launch.fork), list[str]()
    adopt_format_1(place.origin)
    configuration = Configuration(place.origin)
    await _ask_trust(configuration, frontend)
    settings = configuration.settings(launch.flags)
    check_standbys(settings)
    warnings += abandoned_copies(place.origin.project) + unfinished_discards(place.origin.project)
    if launch.connections is None:  # a session that follows another has been through this
        place = await avoid_other_sessions(place, frontend, warnings, launch.beside)
    checkout, whereabouts = place.checkout, await prepare(place, settings, frontend, warnings)
    settings = carried_over(settings, launch.root, place, warnings)
    journal = _open_journal(launch, place, warnings)
    with contextlib.ExitStack() as on_failure:
        on_failure.callback(journal.close)
        _check_pin(journal, settings, launch.flags)
        settings = _with_choices(journal, settings, launch, warnings)
        connections = launch.connections or Connections(settings, str(checkout.project.folder))
        session = Session(journal, checkout, settings, frontend, connections)
        here = replace(launch, root=checkout.root, worktree=None, connections=session.connections)
        launcher = _Successors(here, session, frontend)
        session.seams.on_close.append(partial(_summarise, session))
        session.seams.after_jobs.append(partial(_closed, launch))
        assemble(Shared(session, configuration, launch.editor_servers), launcher, place.worktree)
        on_failure.pop_all()
    if whereabouts:
        session.notice(whereabouts)
    findings = configuration.findings
    for warning in filter(None, [*warnings, *findings.new_warnings(), findings.newly_left()]):
        session.events.warn(warning)
    return session, launcher


class _Successors:
    def __init__(self, launch: Launch, session: Session, frontend: Frontend) -> None:
        self._launch, self._session, self._frontend = launch, session, frontend
        self._opened: dict[Session, Launcher] = {}

    async def open(self, flags: Json, *, resume: str | None = None, fork: bool = False) -> Session:
        await self._session.may_leave()
        flags = merged(self._inherited_flags(flags, resume, fork), flags)
        session, launcher = await _open(replace(self._launch, flags=flags, resume=resume, fork=fork), self._frontend)
        self._opened[session] = launcher
        return session

    def switch(self, session: Session) -> None:
        self._frontend.switch(SessionHandle(session, self._opened.pop(session)))

    def _inherited_flags(self, flags: Json, resume: str | None, fork: bool) -> Json:
        session, pin = self._session, self._session.history.pin
        names_model = flags.keys() & {"model", "tier"}
        same_task = resume is None and not names_model
        kept = {name: value for name, value in self._launch.flags.items() if same_task or name not in TASK_FLAGS}
        if resume is None and pin:  # a new session stays at this endpoint, unless the user names another
            kept = {name: value for name, value in kept.items() if name not in ("model", "tier")}
            kept |= {"tiers": tier_refs(session.settings, pin.model.ref), "service": pin.model.service}
            kept |= {} if names_model else {"tier": pin.tier} if pin.tier else {"model": pin.model.ref}
        elif resume is not None:
            kept.pop("service", None)  # that session has its own
        # Another saved session has choices of its own, and only a flag, as it now stands, wins over those.
        chosen, now = chosen_in(session.history), msgspec.to_builtins(session.settings)
        lasting = [name for name in LASTING if name in kept or (name in chosen and (resume is None or fork))]
        kept |= {name: now[name] for name in lasting}
        if names_model:  # or the ladder's first rung would take that model's place
            kept.pop("ladder", None)
        return kept


def _open_journal(launch: Launch, place: Location, warnings: list[str]) -> Journal:
    checkout = place.checkout
    folder = fork_session(place.saved, checkout) if place.saved and launch.fork else place.saved
    folder = folder or new_folder(checkout.project)
    journal = Journal(folder / LOG, header_for(folder, checkout.root), launch.clock)
    if numbers := ", ".join(map(str, journal.damaged_lines[:5])):
        warnings.append(
            f"{journal.path} is damaged at line {numbers}. Every good record was loaded; nothing was removed."
        )
    return journal


def _with_choices(journal: Journal, settings: Settings, launch: Launch, warnings: list[str]) -> Settings:
    """Bring back what the user chose earlier in this session, and log what the flags choose now."""
    restored = overlaid(settings, restorable(journal.history, launch.flags, warnings.append))
    if phrases := differences(settings, restored):
        warnings.append(f"As you left this session: {', '.join(phrases)}.")
    flags = {name: value for name, value in launch.flags.items() if name in LASTING}
    if "add_dirs" in flags:
        flags["add_dirs"] = [str(real(launch.root / os.path.expanduser(name))) for name in flags["add_dirs"]]
    if merged(chosen := chosen_in(journal.history), flags) != chosen:
        journal.record(CHOICES, flags)
    return restored


async def _summarise(session: Session) -> None:
    """It runs when the log has stopped growing."""
    if session.journal.saved:
        with contextlib.suppress(OSError):
            summarise(session.folder, session.history)


async def _closed(launch: Launch) -> None:
    launch.on_close()


async def _ask_trust(configuration: Configuration, frontend: Frontend) -> None:
    bundles = [bundle for bundle in configuration.untrusted if not bundle.declined]
    answer = await frontend.ask(configuration.question(bundles)) if bundles and frontend.interactive else None
    for bundle in bundles:
        if answer and answer.key == "yes":
            bundle.trust()
        elif answer and answer.key == "never":
            bundle.decline()


def _check_pin(journal: Journal, settings: Settings, flags: Json) -> None:
    """A flag changes a resumed session only where that keeps its cache."""
    pin = journal.history.pin
    if pin is None:
        return
    name = None if "ladder" in flags else flags.get("model") or flags.get("tier")
    other_model = name and resolve(settings, name, None if "model" in flags else pin.model.ref) != pin.model.ref
    effort = journal.history.effort
    wanted = flags.get("effort", effort)
    if other_model or (wanted != effort and not (moves_effort(pin.model) and wanted in pin.model.efforts)):
        raise UserError(
            f"This session is pinned to {pin.model.ref} at {effort or 'default'} effort. "
            "Resume it without that flag; /model or /effort then prices a change."
        )
    if flags.get("service", pin.model.service) != pin.model.service:
        raise UserError(
            f"This session is pinned to the {pin.model.service} service, and each has a cache of its own. "
            "Resume it without that flag; /service then prices a change."
        )
    if wanted and wanted != effort:
        journal.record(EFFORT, EffortChange(wanted))
    if "window" in flags and (window := working_window(pin.model, settings)) != journal.history.window:
        journal.append(Limit(window))
