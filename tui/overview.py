"""The start screen under the mark: this repository's latest sessions, and what was loaded for this one."""

from textual import getters
from textual.app import ComposeResult
from textual.containers import VerticalGroup

from harness.session.interface import SavedSession, SessionHandle
from tui.dialogs.resume import session_row
from tui.lines import RUN, Line, spread, styled
from tui.view import View
from tui.widgets.lists import EntryList
from tui.widgets.surface import Surface

MOST_SESSIONS = 10
OTHER_ROWS = 21  # the mark, what was loaded, the tiers and the prompt


class Overview(VerticalGroup):
    DEFAULT_CSS = "Overview { max-width: 120; } Overview EntryList { overflow-y: hidden; }"
    app = getters.app(View)

    def __init__(self, session: SessionHandle) -> None:
        super().__init__()
        self._session = session
        self._sessions: EntryList[SavedSession] = EntryList([], self._row, self._resume)

    def compose(self) -> ComposeResult:
        yield from (Surface(self._heading), self._sessions)

    def on_mount(self) -> None:
        self.app.spawn(self._list())

    async def _list(self) -> None:
        saved = (await self._session.saved.list())[:MOST_SESSIONS]
        self._sessions.show([each for each in saved if each.id != self._session.id])
        self._sessions.highlighted = None

    def _heading(self, width: int) -> list[Line]:
        self._sessions.styles.max_height = max(1, self.app.size.height - OTHER_ROWS)
        way_in = styled([("/resume", "accent"), (" lists them all", "muted")], f"{RUN}resume")
        return [[], spread([("   LATEST SESSIONS", "muted bold")], way_in, width - 1)] if self._sessions.entries else []

    def _row(self, saved: SavedSession, width: int) -> list[Line]:
        return [session_row(saved, self._session, width)]

    def _resume(self, saved: SavedSession) -> None:
        self.app.spawn(self._session.resume(saved.id))
