"""/context: the window over time, and every item in it with what it costs, to read, pin or drop."""

from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace
from textual.binding import Binding
from textual.widget import Widget

from agent.figures import counted, show_dollars, show_tokens
from agent.text import visible
from harness.errors import UserError
from harness.session.interface import SessionHandle, TimelineStep, WindowRow
from tui.dialogs.pager import Pager, file_blocks, text_blocks
from tui.dialogs.timeline import Timeline
from tui.lines import Line, fit, headline, indented, paragraphs, rule, spread
from tui.meters.charts import group_of, swatch
from tui.widgets.lists import MOVES, EntryList, Filter
from tui.widgets.page import PageScreen
from tui.widgets.surface import Surface

PREVIEW_FROM = 40  # rows
ORDERS: dict[str, Callable[[WindowRow], float | str]] = {
    "position": lambda row: 0,
    "tokens": lambda row: -row.tokens,
    "cost": lambda row: -(row.dollars or 0),
    "age": lambda row: -row.age,
    "source": lambda row: row.source,
}


class Inspector(PageScreen[TimelineStep]):
    """The result is a step to go to in the transcript."""

    DEFAULT_CSS = (
        "Inspector > EntryList { height: 1fr; scrollbar-gutter: stable; } Inspector > Filter { display: none; }"
    )
    BINDINGS = [
        *MOVES,
        Binding("ctrl+l", "close", id="context"),
        ("q", "close"),
        ("left", "step(-1)"),
        ("right", "step(1)"),
        ("slash", "filter"),
        ("enter", "filtered"),
        ("s", "sort"),
        ("o", "open"),
        ("p", "pin"),
        ("space", "mark"),
        ("d", "drop"),
    ]

    def __init__(self, session: SessionHandle, rows: list[WindowRow], steps: Sequence[TimelineStep]) -> None:
        super().__init__("Context")
        self._session, self._rows = session, rows
        self._window = session.meters().context.window
        self._order = "position"
        self._marked: set[int] = set()
        self._quote = ""
        self._largest = max(row.tokens for row in rows)
        self._choices = EntryList(rows, self._row, self._read, clicks_twice=True)
        self._choices.can_focus = True
        self._filter = Filter(self._choices, lambda row: f"{row.source} {row.title}")
        self._timeline = Timeline(steps, self._go_to) if steps else None

    def body(self) -> Iterable[Widget]:
        yield from [self._timeline] if self._timeline else []
        yield from (Surface(self._columns), self._filter, self._choices, Surface(self._beneath))

    def note(self) -> str:
        total = f"~{show_tokens(sum(row.tokens for row in self._rows))} of {show_tokens(self._window)}"
        return f"{counted(len(self._rows), 'item')} · {total} · by {self._order}"

    def keys(self) -> list[tuple[str, str]]:
        if self.focused is self._timeline:
            return [("enter", "go to this step"), ("←→", "steps"), ("↑↓", "items")]
        chosen = self._choices.chosen
        keys = [("←→", "steps"), ("enter", "read"), ("space", "mark"), *([("d", "drop")] if self._marked else [])]
        opens = [("o", f"open {chosen.pointer}")] if chosen and chosen.pointer else []
        return [*keys, ("p", "pin"), *opens, ("s", "sort"), ("/", "filter")]

    def refocus(self) -> None:
        self.set_focus(self._choices)

    def action_close(self) -> None:
        self.action_filtered() if self.focused is self._filter.field else self.finish()

    def action_move(self, rows: int) -> None:
        self.refocus() if self.focused is self._timeline else self._choices.move(rows)

    def action_step(self, steps: int) -> None:
        if self._timeline:
            self.set_focus(self._timeline)
            self._timeline.action_move(steps)

    def action_filter(self) -> None:
        self._filter.display = True
        self.set_focus(self._filter.field)

    def action_filtered(self) -> None:
        self._filter.display = bool(self._filter.field.text)
        self.refocus()

    def action_sort(self) -> None:
        names = list(ORDERS)
        self._order = names[(names.index(self._order) + 1) % len(names)]
        self._show(0)

    def action_open(self) -> None:
        if (row := self._choices.chosen) and row.pointer:
            Pager(row.pointer, file_blocks(self._session.stored_file(row.pointer))).open()

    def action_pin(self) -> None:
        row = self._changeable()
        self._session.toggle_pin(row.id)
        self._rows = [replace(each, pinned=not row.pinned) if each is row else each for each in self._rows]
        self._show(self._choices.highlighted or 0)

    def action_mark(self) -> None:
        self._marked ^= {self._changeable().id}
        self._quote = self._price() if self._marked else ""
        self._choices.redraw()
        self._choices.move(1)

    def action_drop(self) -> None:
        if not self._marked:
            return self.action_mark()
        self._session.drop(self._marked)
        return self.finish()

    def _go_to(self, step: TimelineStep) -> None:
        if not step.item:
            raise UserError("That step is not in the transcript: it was rewound, or it failed.")
        self.finish(step)

    def _read(self, row: WindowRow) -> None:
        note = f"exactly as the model gets it · ~{show_tokens(row.tokens)}"
        Pager(f"{row.source}: {row.title}", text_blocks(row.text), state=lambda: note).open()

    def _changeable(self) -> WindowRow:
        if (row := self._choices.chosen) is None or not row.id:
            raise UserError("The system text and tools are fixed for the session." if row else "No item matches.")
        return row

    def _show(self, at: int) -> None:
        self._filter.show(sorted(self._rows, key=ORDERS[self._order]), at)

    def _price(self) -> str:
        quote = self._session.drop_quote(self._marked)
        steps = quote.payback_steps
        payback = "later steps get no cheaper" if quote.dollars is not None else "prices are unknown"
        payback = payback if steps is None else f"cheaper steps repay that in {counted(max(1, round(steps)), 'step')}"
        return (
            f"Drop {len(self._marked)}: {show_tokens(quote.before)} → ~{show_tokens(quote.after)}. "
            f"Writing the cache again costs ~{show_dollars(quote.dollars)}; {payback}."
        )

    @property
    def _bar_width(self) -> int:
        return 16 if self.app.size.width >= 100 else 0

    def _columns(self, width: int) -> list[Line]:
        columns = f"{'~tokens':>8}{'age':>{self._bar_width + 5}}{'~$ so far':>11}{'per step':>10}"
        return [rule(width), spread([(f"     {'source':11}item", "muted")], [(columns, "muted")], width - 2)]

    def _row(self, row: WindowRow, width: int) -> list[Line]:
        dropping = row.id in self._marked
        state = [("drop ", "bad bold")] if dropping else [("pinned ", "accent bold")] if row.pinned else []
        left = [swatch(group_of(row.source), self.app.colours), (f" {row.source:11}", "muted"), *state]
        halves = round(2 * self._bar_width * row.tokens / self._largest)
        bar = fit([("━" * (halves // 2) + "╸" * (halves % 2), group_of(row.source))], self._bar_width)
        cost = f"{row.age:>4}{show_dollars(row.dollars):>11}{show_dollars(row.step_dollars):>10}"
        right = [(f"{show_tokens(row.tokens):>8} ", ""), *bar, (cost, "muted")]
        return [spread([*left, (headline(row.title, width), "strike" if dropping else "")], right, width)]

    def _beneath(self, width: int) -> list[Line]:
        quote = indented(paragraphs(self._quote, width - 2, "warn"), [(" ", "")]) if self._quote else []
        if (row := self._choices.chosen) is None or self.app.size.height < PREVIEW_FROM:
            return quote
        height = self.app.size.height // 8
        lines = indented(paragraphs(visible(row.text[: width * height]), width - 4, "muted"), [("   ", "")])
        return [rule(width, [("How it begins", "muted")]), *(lines + [[]] * height)[:height], *quote]


async def inspect(session: SessionHandle) -> TimelineStep | None:
    if not (rows := await session.window_rows()):
        raise UserError("The context window is empty until you send the first message.")
    return await Inspector(session, rows, await session.timeline()).show()
