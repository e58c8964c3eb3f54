"""The choice of tier, which stands above the prompt until the first message pins it."""

from agent.model import Rates
from harness.errors import UserError
from harness.session.interface import SessionHandle, suggest_tier
from tui.keys import Keymap
from tui.lines import Line, cells, fit, hints, spread, styled
from tui.meters.charts import model_name

WIDTH = 78
NOTE_WIDTH = 14


class TierChooser:
    def __init__(self, session: SessionHandle) -> None:
        self._session = session
        self._rows: list[tuple[str, str, Rates | None]] = []  # a tier, or "" for a model outside them, and its ref
        self._at = 0

    async def refresh(self) -> None:
        try:
            offered = await self._session.offers()
        except UserError:  # the first message reports it
            return
        rows: list[tuple[str, str, Rates | None]] = [(offer.tier or "", offer.ref, offer.rates) for offer in offered]
        at = next(at for at, offer in enumerate(offered) if offer.selected)
        if len({ref for _, ref, _ in rows}) == 1:  # as on a custom server, where there is nothing to choose
            rows, at = [("", *rows[0][1:])], 0
        self._rows, self._at = rows, at

    def select_next(self) -> None:
        if len(self._rows) > 1 and not self._session.pinned:
            at = (self._at + 1) % len(self._rows)
            self._session.select_model(self._rows[at][0] or self._rows[at][1])
            self._at = at

    def draw(self, keys: Keymap, width: int, draft: str) -> list[Line]:
        if not self._rows or self._session.pinned or self._session.busy:
            return []
        is_task = draft.strip() and draft[0] not in "/!" and len(self._rows) > 1
        suggested, reason = suggest_tier(draft) if is_task else (None, "")
        table, notes = min(width, WIDTH), NOTE_WIDTH * (width >= WIDTH)
        column = max(cells(model_name(ref)) for _, ref, _ in self._rows) + 2
        heading = f"{'input':>7}{'cached':>8}{'output':>8}{'':{notes}}"
        lines = [spread([("   Dollars per million tokens", "muted")], [(heading, "muted")], table - 1)]
        for at, (tier, ref, rates) in enumerate(self._rows):
            chosen = at == self._at
            price = f"{rates.input:>7.2f}{rates.read:>8.2f}{rates.output:>8.2f}" if rates else "price unknown"
            name = (f" {'▸' if chosen else ' '} {tier or 'model':10}", "accent bold" if chosen else "")
            note = fit([("  ◂ suggested" * (tier == suggested), "good")], notes)
            figures = [(price, "" if chosen else "muted"), *note]
            line = fit(spread([name, *fit([(model_name(ref), "")], column)], figures, table - 1), table)
            lines.append(styled(line, "surface") if chosen else line)
        about = (suggested, f"is suggested: {reason}") if suggested else ("enter", "pins it for the session")
        other = (keys.label("complete"), "next tier") if len(self._rows) > 1 else ("/model", "names another")
        return [*lines, [("  ", ""), *hints(width - 2, about, other)]]
