"""/resume: saved sessions, with what each cost and whether its cache is still warm."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from agent.figures import show_dollars, show_tokens
from agent.text import one_line
from harness.errors import UserError
from harness.session.interface import SavedSession, SessionHandle
from tui.dialog import ChoiceList, ListScreen, dismisses
from tui.dialogs.field import Field
from tui.keys import Press
from tui.lines import Line, counted, hints, indented, paragraphs, rule, spread, styled
from tui.meters.charts import countdown, model_name
from tui.transcript.markdown import markdown_lines

if TYPE_CHECKING:
    from tui.view import View

PREVIEW_ROWS = 8


class ResumePicker(ListScreen[tuple[str, bool], SavedSession]):
    """The result is a session's id, and whether to go on in a copy."""

    def __init__(self, view: View, session: SessionHandle, summaries: Sequence[SavedSession]) -> None:
        super().__init__(ChoiceList(summaries, _searched, "type to search"))
        self._view, self._session = view, session
        self._doomed: SavedSession | None = None

    def draw(self, width: int, height: int) -> list[Line]:
        if self._doomed:
            keys = [(" Delete this session and its stored outputs for good? ", "bad bold"), ("y", "accent")]
            keys += [(" deletes, any other key keeps it", "muted")]
        else:
            actions = (("ctrl+f", "fork"), ("ctrl+r", "rename"), ("ctrl+d", "delete"))
            keys = hints(width, ("enter", "resume"), *actions, ("esc", "close"))
        head = [rule(width, [("Resume", "accent bold")], style="accent"), self._choices.filter_line(width)]
        preview = min(PREVIEW_ROWS, height // 3)
        room = height - len(head) - preview - 1
        rows = self._choices.draw(width, room, self._row) + [[]] * room
        return [*head, *rows[:room], *(self._preview(width) + [[]] * preview)[:preview], keys]

    def _row(self, summary: SavedSession, width: int) -> Line:
        now = self._session.clock()
        left = (summary.warm_until or 0) - now
        cache = (f"warm {countdown(left)}", "good") if left > 0 else ("cold" if summary.warm_until else "", "muted")
        figures = f"{_ago(now - summary.updated):>8}{show_tokens(summary.tokens):>7}{show_dollars(summary.dollars):>9}"
        title = [(one_line(summary.title, width), ""), ("  open now" * (summary.id == self._session.id), "accent")]
        return spread(title, [(figures, "muted"), (f"  {cache[0]:10}", cache[1])], width)

    def _preview(self, width: int) -> list[Line]:
        if (summary := self._choices.chosen) is None:
            return []
        facts = f"{summary.id} · {model_name(summary.model)} · {counted(summary.messages, 'message')}"
        said = paragraphs(one_line(summary.first_message, 400), width - 4)[:2]
        answer = [styled(line, "muted") for line in markdown_lines(summary.last_answer, width - 4) if line]
        return [rule(width, [(facts, "muted")]), *indented(said, [(" › ", "accent")]), *indented(answer, [("   ", "")])]

    def key(self, press: Press) -> None:
        summary, doomed, self._doomed = self._choices.chosen, self._doomed, None
        if doomed:
            if press.text.lower() == "y":
                self._session.saved.delete(doomed.id)
                self._choices.replace([each for each in self._choices.entries if each is not doomed])
        elif dismisses(press):
            self.finish()
        elif summary and press.key in ("enter", "ctrl+f"):
            self.finish((summary.id, press.key == "ctrl+f"))
        elif summary and press.key == "ctrl+r":
            self._view.spawn(self._rename(summary))
        elif press.key == "ctrl+d":
            self._doomed = summary
        else:
            self._choices.key(press)

    async def _rename(self, summary: SavedSession) -> None:
        if title := await self._view.show(Field("Rename", text=one_line(summary.title))):
            self._session.saved.rename(summary.id, title)
            self._choices.replace(await self._session.saved.list())


async def resume(view: View, session: SessionHandle, name: str = "") -> None:
    if name:
        picked: tuple[str, bool] | None = (session.saved.find(name), False)
    elif summaries := await session.saved.list():
        picked = await view.show(ResumePicker(view, session, summaries))
    else:
        raise UserError(f"There is no saved session for {session.checkout.root}.")
    if picked and picked != (session.id, False):
        await session.resume(picked[0], fork=picked[1])


def _searched(summary: SavedSession) -> str:
    return f"{summary.title} {summary.id} {summary.model} {summary.first_message} {summary.last_answer}"


def _ago(seconds: float) -> str:
    for size, unit in ((86_400, "d"), (3_600, "h"), (60, "m")):
        if seconds >= size:
            return f"{int(seconds // size)}{unit} ago"
    return "now"
