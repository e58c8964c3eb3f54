"""The choice of a ladder: the tiers that take a task in turn, and the check that decides."""

from collections.abc import Callable, Sequence

from textual.app import ComposeResult
from textual.binding import Binding

from harness.errors import UserError
from harness.session.interface import Offer
from tui.lines import Line, indented, paragraphs
from tui.widgets.dialog import Dialog, key_row, title_row
from tui.widgets.editor import LineEditor
from tui.widgets.lists import EntryList, Marked
from tui.widgets.surface import Surface

ABOUT = "The first ticked tier tries the task. If the check still fails, the next one starts again from clean files."
ABOUT_ONE = "The model works until the check passes. If it keeps failing, it starts again from clean files."


class LadderDialog(Dialog[str]):
    """Its result is the command that sets the ladder."""

    BINDINGS = [
        ("enter", "accept"),
        Binding("tab", "tick", priority=True),
        Binding("up", "move(-1)", priority=True),
        Binding("down", "move(1)", priority=True),
    ]

    def __init__(
        self,
        offers: Sequence[Offer],
        ticked: Sequence[str],
        check: str,
        heading: Callable[[int], list[Line]],
        row: Callable[[Offer, int, Line], list[Line]],
    ) -> None:
        """With no offers it only asks for the check."""
        super().__init__()
        self._ticked, self._heading, self._draw = set(ticked), heading, row
        self._offers: EntryList[Offer] = EntryList(offers, self._row, self._tick)
        self.first = self._check = LineEditor(check, "the check, such as pytest -q")

    def compose(self) -> ComposeResult:
        about = ABOUT if self._offers.entries else ABOUT_ONE
        yield title_row("Ladder")
        yield Surface(lambda width: indented(paragraphs(about, width - 2, "muted"), [(" ", "")]))
        if self._offers.entries:
            yield from (Surface(self._heading), self._offers)
        yield Marked("$", self._check)
        choosing = [("↑↓", "tier"), ("tab", "tick")] if self._offers.entries else []
        yield key_row(("enter", "accept"), *choosing, ("esc", "back"))

    def action_move(self, rows: int) -> None:
        self._offers.move(rows)

    def action_tick(self) -> None:
        self._offers.action_select()

    def action_accept(self) -> None:
        tiers = ",".join(offer.tier for offer in self._offers.entries if offer.tier and offer.tier in self._ticked)
        if self._offers.entries and not tiers:
            raise UserError("Tick at least one tier.")
        if not (check := self._check.text.strip()):
            raise UserError("Type the check: a command that passes once the task is done.")
        self.finish(" ".join(filter(None, ("/until", tiers, check))))

    def _tick(self, offer: Offer) -> None:
        self._ticked ^= {offer.tier or ""}
        self._offers.redraw()

    def _row(self, offer: Offer, width: int) -> list[Line]:
        return self._draw(offer, width, [("[x] ", "accent") if offer.tier in self._ticked else ("[ ] ", "muted")])
