"""The attached documents that are too large for the window: which there are, and which are open."""

from msgspec.structs import replace

from harness.log.entries import Item
from harness.log.records import DOCUMENTS, AttachedDocument
from harness.session.session import Session
from harness.window.markers import not_shown
from harness.window.shrink import revised

# From each size of window up: the characters shown of one document, and how many documents stay open.
VIEWS = {200_000: (40_000, 15), 128_000: (25_000, 10), 32_000: (15_000, 5), 0: (5_000, 3)}


class Library:
    def __init__(self, session: Session) -> None:
        self._session = session

    @property
    def documents(self) -> list[AttachedDocument]:
        """Least recently used first."""
        return self._session.history.branch.latest(DOCUMENTS) or []

    @property
    def limits(self) -> tuple[int, int]:
        """The characters in one view, and the number of documents open at once."""
        return next(limits for window, limits in VIEWS.items() if window <= self._session.window.size)

    def add(self, *added: AttachedDocument) -> None:
        before = self.documents
        documents = [each for each in before if each.path not in {new.path for new in added}] + list(added)
        closing = [each for each in documents if each.open][: -self.limits[1]]
        documents = [replace(each, open=False) if each in closing else each for each in documents]
        if documents != before:
            self._session.record(DOCUMENTS, documents)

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
        pinned = self._session.history.branch.pinned

        def revision(item: Item) -> Item:
            document = closed.get(item.view.name) if item.view and item.source == "attachment" else None
            if document is None or item.id in pinned:
                return item
            return revised(item, not_shown(f"the attached {document.name}. Use search, or read {document.handle}"))

        return list(map(revision, items)) if closed else items
