"""Opens a session: new, resumed or forked, with its settings and its features."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from agent.messages import Json
from harness.context.window import working_window
from harness.errors import UserError
from harness.events import Show
from harness.log.entries import Limit
from harness.log.journal import Journal
from harness.log.sessions import LOG, find_session, fork_session, header_for, new_folder
from harness.routing.connections import Connections
from harness.routing.endpoints import resolve, tier_refs
from harness.session.assembly import assemble
from harness.session.seams import Frontend
from harness.session.session import Session
from harness.settings import trust
from harness.settings.load import load_settings, merged
from harness.settings.schema import Settings

CHOICE_FLAGS = ("model", "tier", "effort", "window")  # they describe one task, so a new one does not inherit them


@dataclass(frozen=True)
class Launch:
    root: Path
    flags: Json = field(default_factory=dict)  # settings from the command line
    resume: str | None = None  # an id, or "" for this workspace's latest session
    fork: bool = False
    clock: Callable[[], float] = time.time


async def open_session(launch: Launch, frontend: Frontend, connections: Connections | None = None) -> Session:
    """The caller closes the session, and at the very end `session.connections`, which later sessions share."""
    root = launch.root.resolve()
    warnings: list[str] = []
    trusted = await _trusted_config(root, frontend, warnings)
    settings = load_settings(root, launch.flags, trusted, warnings.append)
    folder = new_folder(root) if launch.resume is None else find_session(root, launch.resume)
    folder = fork_session(folder, root) if launch.fork and launch.resume is not None else folder
    journal = Journal(folder / LOG, header_for(folder, root), launch.clock)
    try:
        _check_pin(journal, settings, launch.flags)
    except UserError:
        journal.close()
        raise
    if lines := journal.damaged_lines:
        numbers = ", ".join(map(str, lines[:5]))
        warnings.append(
            f"{journal.path} is damaged at line {numbers}. Every good record was loaded; nothing was removed."
        )
    session = Session(journal, root, settings, frontend, connections or Connections(settings), trusted)
    session.provide(launch)
    assemble(session)
    for warning in warnings:
        session.emit(Show(warning, level="warning"))
    return session


async def open_next(session: Session, flags: Json, *, resume: str | None = None, fork: bool = False) -> Session:
    """Another session for the same interface, as for /new, /resume and /fork. Hand it to `frontend.switch`."""
    launch = session.feature(Launch)
    kept = {name: value for name, value in launch.flags.items() if name not in CHOICE_FLAGS}
    pin, chosen = session.history.pin, flags.keys() & {"model", "tier"}
    if resume is None and not chosen:
        kept = launch.flags
    if resume is None and pin:  # a new task stays at this endpoint, unless the user names another
        kept = {name: value for name, value in kept.items() if name not in ("model", "tier")}
        kept["tiers"] = tier_refs(session.settings, pin.model.ref)
        kept |= {} if chosen else {"tier": pin.tier} if pin.tier else {"model": pin.model.ref}
    launch = replace(launch, flags=merged(kept | {"mode": session.mode}, flags), resume=resume, fork=fork)
    return await open_session(launch, session.frontend, session.connections)


async def _trusted_config(root: Path, frontend: Frontend, warnings: list[str]) -> dict[str, bytes]:
    config = trust.project_config(root)
    if trust.is_trusted(root, config):
        return config
    answer = await frontend.ask(trust.trust_question(root, config)) if frontend.interactive else None
    if answer and answer.key == "yes":
        trust.trust(root, config)
        return config
    warnings.append(f"Skipped, since you have not trusted it: {', '.join(config)}. `plimsoll trust` reviews it.")
    return {}


def _check_pin(journal: Journal, settings: Settings, flags: Json) -> None:
    """A flag never changes a resumed session's model in silence."""
    pin = journal.history.pin
    if pin is None:
        return
    name = flags.get("model") or flags.get("tier")
    other_model = name and resolve(settings, name, None if "model" in flags else pin.model.ref) != pin.model.ref
    if other_model or flags.get("effort", pin.effort) != pin.effort:
        raise UserError(
            f"This session is pinned to {pin.model.ref} at {pin.effort or 'default'} effort. "
            "Resume it without that flag; /model or /effort then prices a change."
        )
    if "window" in flags and (window := working_window(pin.model, settings)) != journal.history.window:
        journal.append(Limit(window))
