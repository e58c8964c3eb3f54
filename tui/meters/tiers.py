"""The choice of tier, which stands above the prompt until the first message pins it."""

from collections.abc import Sequence

from textual import getters
from textual.app import ComposeResult
from textual.containers import VerticalGroup

from harness.errors import UserError
from harness.session.interface import TRACK_COLUMNS, Offer, SessionHandle, TrackRecord
from tui.lines import Line, fit, hints, width_of
from tui.meters.charts import model_name
from tui.meters.ladder import LadderDialog
from tui.view import View
from tui.widgets.lists import MARK_WIDTH, EntryList
from tui.widgets.surface import Surface

PRICES = ("input", "cached", "output")
WIDTHS = dict(zip((*PRICES, *TRACK_COLUMNS), (6, 7, 7, 7, 9, 5, 7, 7, 8), strict=True))
FIRST_TO_GO = ("cached", "retried", "undone", "time", "cost", "passed", "tasks")  # where the screen is narrow
TIER_WIDTH = 9
NAME_WIDTHS = (9, 28)  # the least that tells models apart, and room for most in full


class TierChooser(VerticalGroup):
    DEFAULT_CSS = "TierChooser { max-width: 104; display: none; }"
    app = getters.app(View)

    def __init__(self, session: SessionHandle) -> None:
        super().__init__()
        self._session = session
        self._offers: EntryList[Offer] = EntryList([], self._row, self._select)
        self._records: dict[str, TrackRecord] = {}

    def compose(self) -> ComposeResult:
        yield from (Surface(self._heading), self._offers, Surface(self._hints))

    def on_mount(self) -> None:
        self._reading = self.app.spawn(self._read_records(), self)

    async def _read_records(self) -> None:
        self._records = await self._session.saved.track_records()
        self._offers.redraw()
        self.app.redraw_in(0)

    async def reload(self) -> None:
        try:
            offered = await self._session.offers()
        except UserError:  # the first message reports it
            return
        if len({offer.ref for offer in offered}) == 1:  # as on a custom server, where there is nothing to choose
            offered = [offer for offer in offered if offer.selected]
        self._offers.show(offered, next(at for at, offer in enumerate(offered) if offer.selected))

    def select_next(self) -> None:
        if self._has_a_choice and not self._session.pinned:
            self._offers.highlighted = ((self._offers.highlighted or 0) + 1) % len(self._offers.entries)
            self._offers.action_select()

    async def choose_ladder(self) -> None:
        """At first it has the cheapest tier and the selected one, or the next."""
        settings, tiers = self._session.settings, [offer for offer in self._offers.entries if offer.tier]
        tiers = tiers if self._has_a_choice else []
        top = min(max(1, self._offers.highlighted or 0), len(tiers) - 1)
        ticked = settings.ladder or [offer.tier or "" for at, offer in enumerate(tiers) if at in (0, top)]
        dialog = LadderDialog(tiers, ticked, settings.until or "", lambda width: self._heading(width, 4), self._row)
        if command := await dialog.show():
            self.app.run_command(command)

    def follow(self, *, hidden: bool) -> None:
        self.display = bool(self._offers.entries) and not (hidden or self._session.pinned or self._session.busy)
        if self._session.pinned and self.is_mounted:
            self._reading.cancel()

    @property
    def _has_a_choice(self) -> bool:
        return len(self._offers.entries) > 1

    def _select(self, offer: Offer) -> None:
        if self._has_a_choice:
            self._session.select_model(offer.tier or offer.ref)
            if self._session.settings.ladder and (check := self._session.settings.until):
                self.app.run_command(f"/until {check}")  # or the ladder would overrule this choice

    def _record_of(self, offer: Offer) -> TrackRecord | None:
        return self._records.get(offer.tier or "") or self._records.get(offer.ref)

    def _layout(self, width: int) -> tuple[int, list[str]]:
        """The width of a row's tier and model, and the columns that fit beside them."""
        columns = [*PRICES, *(TRACK_COLUMNS if any(map(self._record_of, self._offers.entries)) else ())]
        for column in FIRST_TO_GO:
            if column in columns and width - _width(columns) < TIER_WIDTH + NAME_WIDTHS[0]:
                columns.remove(column)
        return min(width - _width(columns), TIER_WIDTH + NAME_WIDTHS[1]), columns

    def _heading(self, width: int, indent: int = 0) -> list[Line]:
        names, columns = self._layout(width - MARK_WIDTH - 1 - indent)
        left = MARK_WIDTH + indent + names
        prices = left + _width([column for column in columns if column in PRICES])
        here = "  In this project (medians)" if "tasks" in columns else ""
        titles = "Dollars per million tokens".rjust(prices) + here
        return [[(titles, "muted")], [(" " * left + _cells(columns, {column: column for column in columns}), "muted")]]

    def _row(self, offer: Offer, width: int, box: Line | None = None) -> list[Line]:
        box, rates, record = box or [], offer.rates, self._record_of(offer)
        names, columns = self._layout(width - width_of(box))
        prices = (rates.input, rates.read, rates.output) if rates else ()
        shown = [f"{price:.2f}" if any(prices) else "free" for price in prices] or ["?"] * len(PRICES)
        cells = dict(zip((*PRICES, *TRACK_COLUMNS), (*shown, *(record.cells if record else "0")), strict=False))
        tier = offer.tier if self._has_a_choice else None
        name = fit([(f"{tier or 'model':{TIER_WIDTH}}", "bold"), (model_name(offer.ref), "")], names)
        figures = _cells([column for column in columns if column in TRACK_COLUMNS], cells)
        return [
            [*box, *name, (_cells([column for column in columns if column in PRICES], cells), "muted"), (figures, "")]
        ]

    def _hints(self, width: int) -> list[Line]:
        label = self.app.keymap.label
        other = (label("complete"), "next tier") if self._has_a_choice else ("", "/model names another")
        ladder = (label("context"), "ladder: try cheap first" if self._has_a_choice else "set a check")
        if rungs := self._session.settings.ladder:
            ladder, other = (ladder[0], f"ladder: {' → '.join(rungs)}"), (other[0], "one tier")
        return [[("  ", ""), *hints(width - 2, ("enter", "pins the model"), ladder, other)]]


def _width(columns: Sequence[str]) -> int:
    return sum(WIDTHS[column] for column in columns)


def _cells(columns: Sequence[str], cells: dict[str, str]) -> str:
    return "".join(f" {cells.get(column, ''):>{WIDTHS[column] - 1}}" for column in columns)
