"""/resume: saved sessions, with what each cost and whether its cache is still warm."""

from collections.abc import Iterable, Sequence

from textual.binding import Binding
from textual.widget import Widget

from agent.figures import counted, show_tokens
from agent.text import one_line
from harness.errors import UserError
from harness.session.interface import ForeignSession, SavedSession, SessionHandle, open_sessions
from tui.dialogs.field import Field
from tui.dialogs.question import confirm
from tui.lines import Line, indented, paragraphs, rule, spread, styled
from tui.meters.charts import countdown, model_name
from tui.transcript.markdown import markdown_lines
from tui.widgets.lists import MOVES, EntryList, Filter
from tui.widgets.page import PageScreen
from tui.widgets.surface import Surface

PREVIEW_ROWS = 8
FIRST_SHOWN = 50  # at once; the rest follow, since a log that is not indexed yet has to be read
STATES = {"running": "good", "waiting": "warn bold", "open": "accent"}  # a finished session has no mark
Resumable = SavedSession | ForeignSession


class ResumePicker(PageScreen[tuple[Resumable, bool]]):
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
        self._foreign: Sequence[ForeignSession] = ()
        self._choices: EntryList[Resumable] = EntryList(
            saved, self._row, lambda each: self.finish((each, False)), clicks_twice=True
        )
        self._filter = Filter(self._choices, _searched, "type to search")

    def body(self) -> Iterable[Widget]:
        return self._filter, self._choices, Surface(self._preview)

    def keys(self) -> list[tuple[str, str]]:
        return [("enter", "resume"), ("ctrl+f", "fork"), ("ctrl+r", "rename"), ("ctrl+d", "delete")]

    def on_mount(self) -> None:
        async def look_further() -> None:
            if len(self._filter.entries) == FIRST_SHOWN:
                await self._reload()
            self._foreign = await self._session.foreign_sessions()
            self._show([*self._filter.entries, *self._foreign])

        self.app.spawn(look_further(), self)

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

        self.app.spawn(rename(self._ours()))

    def action_delete(self) -> None:
        async def delete(saved: SavedSession) -> None:
            if await confirm("Delete this session and its stored outputs for good?", "Delete it", saved.title):
                self._session.saved.delete(saved.id)
                await self._reload()

        self.app.spawn(delete(self._ours()))

    async def _reload(self) -> None:
        self._show([*await self._session.saved.list(), *self._foreign])

    def _show(self, sessions: list[Resumable]) -> None:
        """Other agents' come last, so that nothing moves under the cursor when they are found."""
        if self.is_attached:
            self._filter.show(sessions, self._choices.highlighted or 0)

    def _ours(self) -> SavedSession:
        if not isinstance(saved := self._choices.chosen, SavedSession):
            raise UserError("You cannot change another agent's session." if saved else "No session matches.")
        return saved

    def _row(self, each: Resumable, width: int) -> list[Line]:
        if isinstance(each, SavedSession):
            return [session_row(each, self._session, width)]
        age = f"{ago(self._session.clock() - each.updated):>8}"
        return [
            spread([(one_line(each.title, width), "")], [(age, "muted"), (f"  from {each.agent:21}", "agents")], width)
        ]

    def _preview(self, width: int) -> list[Line]:
        height = min(PREVIEW_ROWS, self.app.size.height // 4)
        if (saved := self._choices.chosen) is None or self.dialogs:
            return []
        if isinstance(saved, ForeignSession):
            about = paragraphs(f"{saved.path}\nEnter shows what it cost, before anything is sent.", width - 4, "muted")
            return ([rule(width), *indented(about, [("   ", "")])] + [[]] * height)[:height]
        facts = f"{saved.id} · {model_name(saved.model)} · {counted(saved.messages, 'message')}"
        said = paragraphs(one_line(saved.first_message, 400), width - 4)[:2]
        prose = saved.last_answer.partition("```")[0]
        answer = [styled(line, "muted") for line in markdown_lines(prose, width - 4) if line]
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
    figures = f"{ago(now - saved.updated):>8}{show_tokens(saved.tokens):>7}{saved.bill:>9}"
    state = ("open now", "accent") if saved.id == session.id else (saved.state, STATES.get(saved.state, ""))
    marks = [state if state[1] else ("", ""), (f" {one_line(saved.branch, max(8, width // 6))}", "files")]
    return spread(
        [(one_line(saved.title, width), "")], [*marks, (figures, "muted"), (f"  {cache[0]:10}", cache[1])], width
    )


async def resume(session: SessionHandle, name: str = "") -> None:
    if name:
        id, fork = session.saved.find(name), False
    elif not (saved := await session.saved.list(FIRST_SHOWN)) and not await session.foreign_sessions():
        raise UserError(f"There is no saved session for {session.checkout.root}.")
    elif not (picked := await ResumePicker(session, saved).show()):
        return
    elif isinstance(picked[0], ForeignSession):
        await session.take_over(picked[0].path)
        return
    else:
        id, fork = picked[0].id, picked[1]
    if not fork and id != session.id and any(each.id == id for each in open_sessions()):
        session.submit(f"/sessions {id}")
    elif fork or id != session.id:
        await session.resume(id, fork=fork)


def _searched(each: Resumable) -> str:
    if isinstance(each, ForeignSession):
        return f"{each.title} {each.agent}"
    return f"{each.title} {each.id} {each.branch} {each.model} {each.first_message} {each.last_answer}"


def ago(seconds: float) -> str:
    for size, unit in ((86_400, "d"), (3_600, "h"), (60, "m")):
        if seconds >= size:
            return f"{int(seconds // size)}{unit} ago"
    return "now"
