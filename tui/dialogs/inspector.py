"""/context: every item in the window, with what it has cost, to read, pin or drop."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from agent.figures import show_dollars, show_tokens
from agent.text import visible
from harness.errors import UserError
from harness.session.interface import SessionHandle, WindowRow
from tui.dialog import ChoiceList, ListScreen, dismisses
from tui.dialogs.pager import Pager, file_blocks, text_blocks
from tui.keys import Press
from tui.lines import Line, counted, fit, headline, hints, indented, paragraphs, rule, spread
from tui.meters.charts import group_of, swatch

if TYPE_CHECKING:
    from tui.view import View

PREVIEW_FROM = 30  # rows
ORDERS: dict[str, Callable[[WindowRow], float | str]] = {
    "position": lambda row: 0,
    "tokens": lambda row: -row.tokens,
    "cost": lambda row: -(row.dollars or 0),
    "age": lambda row: -row.age,
    "source": lambda row: row.source,
}


class Inspector(ListScreen[None, WindowRow]):
    def __init__(self, view: View, session: SessionHandle, rows: list[WindowRow]) -> None:
        super().__init__(ChoiceList(rows, lambda row: f"{row.source} {row.title}"))
        self._view, self._session, self._rows = view, session, rows
        self._size = session.meters().context.window
        self._order = "position"
        self._filtering = False
        self._marked: set[int] = set()
        self._quote = ""
        self._largest = max(row.tokens for row in rows)

    def draw(self, width: int, height: int) -> list[Line]:
        total = f"~{show_tokens(sum(row.tokens for row in self._rows))} of {show_tokens(self._size)}"
        note = f"{counted(len(self._rows), 'item')} · {total} · by {self._order}"
        head = [rule(width, [("Context", "accent bold")], [(note, "muted")], "accent")]
        head += [self._choices.filter_line(width)] if self._filtering or self._choices.filter.text else []
        columns = f"{'~tokens':>8}{'steps old':>{self._bar_width(width - 4) + 6}}{'~$ so far':>11}"
        head.append(spread([(f"     {'source':11}item", "muted")], [(columns, "muted")], width - 1))
        foot = indented(paragraphs(self._quote, width - 2, "warn"), [(" ", "")]) if self._quote else []
        keys = [("enter", "read"), ("space", "mark"), *([("d", "drop")] if self._marked else []), ("p", "pin")]
        chosen = self._choices.chosen
        keys += [("o", f"open {chosen.pointer}")] if chosen and chosen.pointer else []
        foot.append(hints(width, *keys, ("s", "sort"), ("/", "filter"), ("esc", "close")))
        foot = self._preview(chosen, width, height // 3) + foot if chosen and height >= PREVIEW_FROM else foot
        room = height - len(head) - len(foot)
        return [*head, *(self._choices.draw(width, room, self._row) + [[]] * room)[:room], *foot]

    def _preview(self, row: WindowRow, width: int, height: int) -> list[Line]:
        lines = indented(paragraphs(visible(row.text[: width * height]), width - 4, "muted"), [("   ", "")])
        return [rule(width, [("How it begins", "muted")]), *(lines + [[]] * height)[:height]]

    def _bar_width(self, width: int) -> int:
        return 16 if width >= 100 else 6

    def _row(self, row: WindowRow, width: int) -> Line:
        dropping = row.id in self._marked
        state = [("drop ", "bad bold")] if dropping else [("pinned ", "accent bold")] if row.pinned else []
        left = [swatch(group_of(row.source), self._view.theme), (f" {row.source:11}", "muted"), *state]
        size = self._bar_width(width)
        halves = round(2 * size * row.tokens / self._largest)
        bar = fit([("━" * (halves // 2) + "╸" * (halves % 2), group_of(row.source))], size)
        past = f"{row.age:>5}{show_dollars(row.dollars):>11}"
        right = [(f"{show_tokens(row.tokens):>8} ", ""), *bar, (past, "muted")]
        return spread([*left, (headline(row.title, width), "strike" if dropping else "")], right, width)

    def key(self, press: Press) -> None:
        row = self._choices.chosen
        if self._filtering:
            self._filtering = not (dismisses(press) or press.key == "enter")
            self._choices.key(press)
        elif dismisses(press) or press.text == "q" or press.action == "context":
            self.finish()
        elif press.text == "/":
            self._filtering = True
        elif press.text == "s":
            names = list(ORDERS)
            self._order, self._choices.at = names[(names.index(self._order) + 1) % len(names)], 0
            self._sort()
        elif press.text == "d" and self._marked:
            self._session.drop(self._marked)
            self.finish()
        elif row and not self._choices.navigate(press):
            self._act_on(row, press)

    def _act_on(self, row: WindowRow, press: Press) -> None:
        view = self._view
        if press.key == "enter":
            note = f"exactly as the model gets it · ~{show_tokens(row.tokens)}"
            view.open(Pager(view, f"{row.source}: {row.title}", text_blocks(row.text), note=note))
        elif press.text == "o" and row.pointer:
            view.open(Pager(view, row.pointer, file_blocks(self._session.stored_file(row.pointer))))
        elif press.text in ("p", " ", "d") and not row.id:
            raise UserError("The system text and tools are fixed for the session.")
        elif press.text == "p":
            self._session.toggle_pin(row.id)
            self._rows = [replace(each, pinned=not row.pinned) if each is row else each for each in self._rows]
            self._sort()
        elif press.text in (" ", "d"):
            self._marked ^= {row.id}
            self._quote = self._price() if self._marked else ""
            self._choices.move(1)

    def _sort(self) -> None:
        self._choices.replace(sorted(self._rows, key=ORDERS[self._order]))

    def _price(self) -> str:
        quote = self._session.drop_quote(self._marked)
        steps = quote.payback_steps
        payback = "it does not pay back" if quote.dollars is not None else "prices are unknown"
        payback = payback if steps is None else f"it pays back in {counted(max(1, round(steps)), 'step')}"
        return (
            f"Drop {len(self._marked)}: {show_tokens(quote.before)} → ~{show_tokens(quote.after)}. "
            f"The rewrite costs ~{show_dollars(quote.dollars)}; {payback}."
        )


async def inspect(view: View, session: SessionHandle) -> None:
    if not (rows := await session.window_rows()):
        raise UserError("The window is empty until the first message.")
    await view.show(Inspector(view, session, rows))
