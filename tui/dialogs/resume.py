"""/resume: saved sessions, with what each cost and whether its cache is still warm."""

from collections.abc import Iterable, Sequence

from textual.binding import Binding
from textual.widget import Widget

from agent.figures import show_dollars, show_tokens
from agent.text import one_line
from harness.errors import UserError
from harness.session.interface import SavedSession, SessionHandle
from tui.dialogs.field import Field
from tui.dialogs.question import confirm
from tui.lines import Line, counted, indented, paragraphs, rule, spread, styled
from tui.meters.charts import countdown, model_name
from tui.transcript.markdown import markdown_lines
from tui.widgets.lists import MOVES, EntryList, Filter
from tui.widgets.page import PageScreen
from tui.widgets.surface import Surface

PREVIEW_ROWS = 8


class ResumePicker(PageScreen[tuple[SavedSession, bool]]):
    """The result is a session, and whether to go on in a copy."""

    DEFAULT_CSS = "ResumePicker > EntryList { height: 1fr; }"
    BINDINGS = [
        *MOVES,
        ("pageup", "move(-10)"),
        ("pagedown", "move(10)"),
        ("enter", "choose(False)"),
        Binding("ctrl+f", "choose(True)", priority=True),
        ("ctrl+r", "rename"),
        Binding("ctrl+d", "delete", priority=True),
    ]

    def __init__(self, session: SessionHandle, saved: Sequence[SavedSession]) -> None:
        super().__init__("Resume")
        self._session = session
        self._choices = EntryList(saved, self._row, lambda each: self.finish((each, False)), clicks_twice=True)
        self._filter = Filter(self._choices, _searched, "type to search")

    def body(self) -> Iterable[Widget]:
        return self._filter, self._choices, Surface(self._preview)

    def keys(self) -> list[tuple[str, str]]:
        return [("enter", "resume"), ("ctrl+f", "fork"), ("ctrl+r", "rename"), ("ctrl+d", "delete")]

    def refocus(self) -> None:
        self.set_focus(self._filter.field)

    def action_move(self, rows: int) -> None:
        self._choices.move(rows)

    def action_choose(self, fork: bool) -> None:
        if saved := self._choices.chosen:
            self.finish((saved, fork))

    def action_rename(self) -> None:
        async def rename(saved: SavedSession) -> None:
            if title := await Field("Rename", text=one_line(saved.title)).show():
                self._session.saved.rename(saved.id, title)
                await self._reload()

        if saved := self._choices.chosen:
            self.app.spawn(rename(saved))

    def action_delete(self) -> None:
        async def delete(saved: SavedSession) -> None:
            if await confirm("Delete this session and its stored outputs for good?", "Delete it", saved.title):
                self._session.saved.delete(saved.id)
                await self._reload()

        if saved := self._choices.chosen:
            self.app.spawn(delete(saved))

    async def _reload(self) -> None:
        self._filter.show(await self._session.saved.list(), self._choices.highlighted or 0)

    def _row(self, saved: SavedSession, width: int) -> list[Line]:
        return [session_row(saved, self._session, width)]

    def _preview(self, width: int) -> list[Line]:
        height = min(PREVIEW_ROWS, self.app.size.height // 4)
        if (saved := self._choices.chosen) is None or self.dialogs:
            return []
        facts = f"{saved.id} · {model_name(saved.model)} · {counted(saved.messages, 'message')}"
        said = paragraphs(one_line(saved.first_message, 400), width - 4)[:2]
        answer = [styled(line, "muted") for line in markdown_lines(saved.last_answer, width - 4) if line]
        lines = [
            rule(width, [(facts, "muted")]),
            *indented(said, [(" › ", "accent")]),
            *indented(answer, [("   ", "")]),
        ]
        return (lines + [[]] * height)[:height]


def session_row(saved: SavedSession, session: SessionHandle, width: int) -> Line:
    now = session.clock()
    left = (saved.warm_until or 0) - now
    cache = (f"warm {countdown(left)}", "good") if left > 0 else ("cold" if saved.warm_until else "", "muted")
    figures = f"{_ago(now - saved.updated):>8}{show_tokens(saved.tokens):>7}{show_dollars(saved.dollars):>9}"
    title = [(one_line(saved.title, width), ""), ("  open now" * (saved.id == session.id), "accent")]
    return spread(title, [(figures, "muted"), (f"  {cache[0]:10}", cache[1])], width)


async def resume(session: SessionHandle, name: str = "") -> None:
    if name:
        id, fork = session.saved.find(name), False
    elif not (saved := await session.saved.list()):
        raise UserError(f"There is no saved session for {session.checkout.root}.")
    elif picked := await ResumePicker(session, saved).show():
        id, fork = picked[0].id, picked[1]
    else:
        return
    if fork or id != session.id:
        await session.resume(id, fork=fork)


def _searched(saved: SavedSession) -> str:
    return f"{saved.title} {saved.id} {saved.model} {saved.first_message} {saved.last_answer}"


def _ago(seconds: float) -> str:
    for size, unit in ((86_400, "d"), (3_600, "h"), (60, "m")):
        if seconds >= size:
            return f"{int(seconds // size)}{unit} ago"
    return "now"
