"""Makes a Plimsoll session of another agent's log. It is built aside, and joins the others by one rename."""

import contextlib
import os
import shutil
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from agent.figures import first_few
from agent.model import Model
from agent.providers.catalogue import vendor_ref
from agent.text import one_line
from harness.errors import UserError
from harness.importing.account import account, kept_in_words
from harness.importing.archive import Archive
from harness.importing.condense import Condensed, condense
from harness.importing.finding import open_log, ran_in
from harness.importing.foreign import ForeignLog
from harness.log.entries import TurnEnded
from harness.log.journal import Journal
from harness.log.records import IMPORTED, TITLE
from harness.log.sessions import LOG, delete_session, header_for, new_folder
from harness.paths import private_dir
from harness.project import Checkout
from harness.repo.git import repository_top
from harness.requests.connections import Connections
from harness.requests.endpoints import resolve, starting_model, tier_refs
from harness.requests.keys import known_keys
from harness.sandbox.guarded_files import secret_files_under
from harness.secrets.known import KnownSecrets
from harness.secrets.masker import Masker
from harness.settings.schema import Settings
from harness.window.gate import make_item
from harness.window.shrink import revised
from harness.window.store import Store
from tools.threads import perform

ORIGIN = (
    "This conversation began in {agent}. Its tools and jobs are gone: use your own tools, and read a file again "
    "before you edit it. The full history is in {archive}: use search, or read it."
)
DAMAGED_LISTED = 5


class Import(NamedTuple):
    id: str
    title: str
    account: str  # the screen, as plain text
    warnings: list[str]
    draft: Path
    folder: Path

    def keep(self) -> None:
        self.draft.rename(private_dir(self.folder.parent) / self.folder.name)


@contextlib.asynccontextmanager
async def importing(
    path: Path, checkout: Checkout, settings: Settings, connections: Connections
) -> AsyncIterator[Import]:
    """Unless the caller keeps it, nothing remains. No model is asked, and no key is needed."""
    log, folder = await perform(lambda: open_log(path)), new_folder(checkout.project)
    draft = checkout.project.folder / "importing" / folder.name
    _clear_drafts(draft.parent)
    journal = Journal(draft / LOG, header_for(draft, checkout.root))
    journal.secrets = lambda: [key.encode() for key in known_keys(settings)]
    try:
        journal.save()  # its lock shows that this draft is in use
        archive, kept = await perform(lambda: _write(log, journal, settings, checkout.root))
        warnings = _warnings(log, checkout)
        for warning in warnings:
            journal.notice(warning, "warning")
        journal.notice(f"Imported from {log.agent}: {kept_in_words(archive, kept)}")
        journal.append(TurnEnded("done"))
        models = {name: await _listed(name, connections) for name in {each.model for each in log.requests.values()}}
        tiers = await _tiers(settings, connections, log)
        screen = account(log, models, archive, kept, tiers)
        yield Import(folder.name, f"{log.agent}: {one_line(log.title, 60)}", screen, warnings, draft, folder)
    finally:
        journal.close()
        shutil.rmtree(draft, ignore_errors=True)


def _clear_drafts(folder: Path) -> None:
    """Those that a killed import left."""
    for log in folder.glob(f"*/{LOG}"):
        with contextlib.suppress(UserError, OSError):
            delete_session(log.parent)


def _write(log: ForeignLog, journal: Journal, settings: Settings, root: Path) -> tuple[Archive, Condensed]:
    known = KnownSecrets(root)
    known.search_first(lambda: secret_files_under(repository_top(root) or root))
    store = Store(journal, settings.budgets, Masker(known, journal.secrets))
    archive = Archive(store, log.agent)
    for item in log.conversation():
        archive.add(item)
    if not archive.items["user"]:
        raise UserError(" ".join([f"{log.path} holds no message of yours to carry on from.", *_damage(log)]))
    archive.flush()
    for pointer in archive.pointers:
        with store.file(pointer).open("rb") as file:
            os.fsync(file.fileno())

    held = archive.held()
    kept = condense(held, settings.budgets, settings.window or settings.budgets.window, store.masker.text)
    first, last = archive.pointers[0], archive.pointers[-1]
    origin = ORIGIN.format(agent=log.agent, archive=first if first == last else f"{first} to {last}")
    journal.record(IMPORTED, origin)
    gap = " The user's earlier messages come first, without the steps that answered them." if kept.partial else ""
    journal.append(replace(make_item("note", f"[Plimsoll] {origin}{gap}"), title="imported"))
    for item in kept.items:
        masked = item.message.text if item.source in ("user", "reply") else store.masker.text(item.message.text)
        journal.append(item if masked == item.message.text else revised(item, masked))
    log.title = one_line(log.title or next(each.item.message.text for each in held if each.item.source == "user"))
    journal.record(TITLE, log.title)
    return archive, kept


def _warnings(log: ForeignLog, checkout: Checkout) -> list[str]:
    elsewhere = log.folder and not ran_in(log, checkout.project.root, checkout.top)
    moved = [f"It ran in {one_line(log.folder, 200)}, and will go on in {checkout.root}."] if elsewhere else []
    return [*_damage(log), *log.warnings, *moved]


def _damage(log: ForeignLog) -> Sequence[str]:
    if not log.damaged:
        return ()
    lines = f"line{'s' if len(log.damaged) > 1 else ''} {first_few(sorted(log.damaged), DAMAGED_LISTED)}"
    return [f"The log is damaged at {lines}. Every other line was read."]


async def _listed(name: str, connections: Connections) -> Model | None:
    return await connections.describe(ref) if (ref := vendor_ref(name)) else None


async def _tiers(settings: Settings, connections: Connections, log: ForeignLog) -> dict[str, Model | None]:
    """Where a new session would start or, with no key yet, at the vendor that this one used."""
    try:
        ref = starting_model(settings)[0]
    except UserError:
        used = (vendor_ref(request.model) for request in reversed(log.requests.values()))
        ref = next(filter(None, used), None) or resolve(settings, "anthropic")
    refs = tier_refs(settings, ref)
    return {f"{tier}: {each.partition('/')[2]}": await connections.describe(each) for tier, each in refs.items()}
