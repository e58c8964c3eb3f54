"""What code, and not the summariser, carries across a checkpoint."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from agent.tool import ToolError
from harness.context.gate import make_item
from harness.context.shrink import shrunk
from harness.context.store import label
from harness.context.transcript import item_text, transcript
from harness.log.entries import Item
from harness.log.history import size_of
from tools.read import read_page

if TYPE_CHECKING:
    from harness.session.session import Session

HUGE_SHARE = 4  # a message over a quarter of the budget is a paste, and goes by pointer before any other does
POINTERS_LISTED = 8
FILES_LISTED = 60
SMALLEST_FILE = 300  # tokens; a shorter page would only be read again
FILE_SHARE = 3  # no file takes over a third of the room


def pinned_ids(session: Session) -> list[int]:
    return session.history.branch.latest("pins", list[int]) or []


def pinned_items(session: Session) -> list[Item]:
    originals = session.history.originals
    return [originals[id] for id in pinned_ids(session) if id in originals]


def lasting_ids(session: Session) -> set[int]:
    """What is never cut: pinned items and the first message, which a /pin may have come before."""
    first = next((item.id for item in session.history.branch.said if item.prompt), None)
    return {*pinned_ids(session), *([first] if first else [])}


async def user_messages(session: Session, kept: set[int]) -> list[Item]:
    """Word for word. Past the budget, pastes and then the oldest go by pointer; the first and pinned ones never do."""
    said = session.history.branch.said
    budget = session.window.allowance(session.settings.budgets.kept_messages)
    safe = lasting_ids(session)
    messages = [item for item in said if item.id not in kept]
    for index, item in enumerate(messages):
        if item.id not in safe and size_of(messages) > budget and item.tokens > budget // HUGE_SHARE:
            messages[index] = await shrunk(session, item, budget // HUGE_SHARE)
    excess, gone = size_of(messages) - budget, set()
    for item in messages:
        if excess > 0 and item.id not in safe and item.id != said[-1].id:
            gone.add(item.id)
            excess -= item.tokens
    if not gone:
        return messages
    stored = session.store.put(transcript(item for item in said if item.id in gone), "earlier messages of the user's")
    note = make_item("checkpoint", f"[Plimsoll] {len(gone)} more of the user's messages are in {stored.pointer}.")
    messages = [item for item in messages if item.id not in gone]
    return [*messages[:1], note, *messages[1:]]


def rules_and_pins(session: Session, kept: set[int]) -> list[Item]:
    """Nested rule files, and other items that the user pinned. Root rules are in the system text."""
    history = session.history
    rules, room = [], session.settings.budgets.rules.of(session.window.size)
    for item in {item.title: item for item in history.branch.all_items if item.source == "rules"}.values():
        # Past the budget a file was little more than named, and it comes again when its folder is next touched.
        if room > 0 or item.id in pinned_ids(session):
            rules.append(item)
            room -= item.tokens
    copies = [
        replace(make_item("checkpoint", f"[Plimsoll] Pinned by the user:\n{item_text(item)}"), title=item.title)
        for item in pinned_items(session)
        if item.source not in ("user", "rules") and item.id not in kept
    ]
    return [item for item in rules if item.id not in kept] + copies


def state(session: Session) -> str:
    """The to-do list, files changed, live pointers, running jobs and whatever else a feature carries."""
    names = [session.workspace.name(Path(path)) for path in session.history.branch.changed]
    more = f" and {len(names) - FILES_LISTED} more" if len(names) > FILES_LISTED else ""
    own = {item.pointer for item in session.history.originals.values()}
    values = [value for pointer, value in session.store.values.items() if pointer in own][-POINTERS_LISTED:]
    parts = [carry() for carry in session.seams.carried]
    parts.append(f"Files changed: {', '.join(names[-FILES_LISTED:])}{more}" if names else "")
    parts += [f"Stored: {label(value)} from {value.origin[:60]}" for value in values]
    return "\n".join(filter(None, parts))


async def recent_files(session: Session, in_view: list[Item], room: int) -> list[Item]:
    """The files last used, as they are now. When room runs out, the least recently used stay out."""
    branch = session.history.branch
    views = {item.view.path: item.view for item in branch.all_items if item.view}
    paths = [path for path in reversed(branch.touched) if path in branch.seen or path in branch.changed]
    largest, files = max(room // FILE_SHARE, SMALLEST_FILE), []
    for path in paths[: session.settings.budgets.kept_file_count]:
        if room < SMALLEST_FILE or os.path.realpath(path) != path:  # a new link could lead where no read was allowed
            continue
        view = views.get(path)
        lines = sum(span.count for span in view.spans) if view else 0
        with contextlib.suppress(ToolError, OSError):
            page = read_page(session.workspace, Path(path), view.first if view else 1, lines or None)
            item = await session.gate.page(replace(page, outline=None), in_view, min(room, largest))
            if item.view and any(not span.source for span in item.view.spans):
                files.append(replace(item, title=page.name, saved=0))
                room -= item.tokens
    return files[::-1]
