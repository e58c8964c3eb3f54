"""The choice of tier, which stands above the prompt until the first message pins it."""

from textual import getters
from textual.app import ComposeResult
from textual.containers import VerticalGroup

from harness.errors import UserError
from harness.session.interface import Offer, SessionHandle, suggest_tier
from tui.lines import Line, fit, hints, spread
from tui.meters.charts import model_name
from tui.view import View
from tui.widgets.lists import EntryList
from tui.widgets.surface import Surface

WIDTH = 78
NOTE_WIDTH = 14


class TierChooser(VerticalGroup):
    DEFAULT_CSS = f"TierChooser {{ max-width: {WIDTH}; display: none; }}"
    app = getters.app(View)

    def __init__(self, session: SessionHandle) -> None:
        super().__init__()
        self._session = session
        self._offers: EntryList[Offer] = EntryList([], self._row, self._select)
        self._suggested: tuple[str | None, str] = (None, "")  # a tier, and why

    def compose(self) -> ComposeResult:
        yield from (Surface(self._heading), self._offers, Surface(self._hints))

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

    def follow(self, draft: str, *, hidden: bool) -> None:
        self.display = bool(self._offers.entries) and not (hidden or self._session.pinned or self._session.busy)
        is_task = self.display and self._has_a_choice and draft.strip() and draft[0] not in "/!"
        if (suggested := suggest_tier(draft) if is_task else (None, "")) != self._suggested:
            self._suggested = suggested
            self._offers.redraw()

    @property
    def _has_a_choice(self) -> bool:
        return len(self._offers.entries) > 1

    def _select(self, offer: Offer) -> None:
        if self._has_a_choice:
            self._session.select_model(offer.tier or offer.ref)

    @property
    def _note_width(self) -> int:
        return NOTE_WIDTH * (self.app.size.width >= WIDTH)

    def _heading(self, width: int) -> list[Line]:
        columns = f"{'input':>7}{'cached':>8}{'output':>8}{'':{self._note_width}}"
        return [[], spread([("   Dollars per million tokens", "muted")], [(columns, "muted")], width - 1)]

    def _row(self, offer: Offer, width: int) -> list[Line]:
        tier, rates = (offer.tier if self._has_a_choice else None), offer.rates
        price = f"{rates.input:>7.2f}{rates.read:>8.2f}{rates.output:>8.2f}" if rates else "price unknown"
        note = fit([("  ◂ suggested" if tier and tier == self._suggested[0] else "", "good")], self._note_width)
        name = [(f"{tier or 'model':10}", "bold"), (model_name(offer.ref), "")]
        return [spread(name, [(price, "muted"), *note], width)]

    def _hints(self, width: int) -> list[Line]:
        tier, reason = self._suggested
        about = ("", f"{tier} is suggested: {reason}") if tier else ("enter", "pins it for the session")
        other = (self.app.keymap.label("complete"), "next tier") if self._has_a_choice else ("", "/model names another")
        return [[("  ", ""), *hints(width - 2, about, other)]]
