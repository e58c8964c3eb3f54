"""The attached documents that are too large for the window: which there are, and which are open."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from harness.context.carried import pinned_ids
from harness.context.markers import not_shown
from harness.context.shrink import revised
from harness.log.entries import Item

if TYPE_CHECKING:
    from harness.session.session import Session

TOPIC = "attachments"


class Document(Struct, frozen=True, omit_defaults=True):
    name: str
    path: str
    handle: str  # what `read` takes: a text file's own name, or the pointer to the text of a PDF or notebook
    open: bool = True


class Library:
    def __init__(self, session: Session) -> None:
        self._session = session

    @property
    def documents(self) -> list[Document]:
        """Least recently used first."""
        return self._session.history.branch.latest(TOPIC, list[Document]) or []

    @property
    def limits(self) -> tuple[int, int]:
        """The characters in one view, and the number of documents open at once."""
        rows = sorted(self._session.settings.budgets.views)
        _, characters, count = max((row for row in rows if row[0] <= self._session.window.size), default=rows[0])
        return characters, count

    def add(self, *added: Document) -> None:
        before = self.documents
        documents = [each for each in before if each.path not in {new.path for new in added}] + list(added)
        closing = [each for each in documents if each.open][: -self.limits[1]]
        documents = [replace(each, open=False) if each in closing else each for each in documents]
        if documents != before:
            self._session.record(TOPIC, documents)

    def use(self, name: str) -> None:
        for document in self.documents:
            if name in (document.handle, document.path):
                self.add(replace(document, open=True))

    def carried(self) -> str:
        names = [
            each.name if each.name == each.handle else f"{each.name} (as {each.handle})"
            for each in self.documents
            if each.open
        ]
        return f"Attached documents, for search or read: {', '.join(names)}" if names else ""

    def without_closed(self, items: list[Item]) -> list[Item]:
        closed = {each.handle: each for each in self.documents if not each.open}
        pinned = pinned_ids(self._session)

        def revision(item: Item) -> Item:
            document = closed.get(item.view.name) if item.view and item.source == "attachment" else None
            if document is None or item.id in pinned:
                return item
            return revised(item, not_shown(f"the attached {document.name}. Use search, or read {document.handle}"))

        return list(map(revision, items)) if closed else items
