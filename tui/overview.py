"""The start screen under the mark: this repository's latest sessions, and what was loaded for this one."""

import asyncio

from textual import getters
from textual.app import ComposeResult
from textual.containers import VerticalGroup

from agent.figures import show_tokens
from agent.text import one_line
from harness.session.interface import Loaded, SavedSession, SessionHandle
from tui.dialogs.resume import resume, session_row
from tui.lines import RUN, Line, joined, spread, styled
from tui.view import View
from tui.widgets.lists import EntryList
from tui.widgets.surface import Surface

MOST_SESSIONS = 10
OTHER_ROWS = 17  # the mark, the headings, the tiers and the prompt


class Overview(VerticalGroup):
    DEFAULT_CSS = "Overview { max-width: 120; } Overview EntryList { overflow-y: hidden; }"
    app = getters.app(View)

    def __init__(self, session: SessionHandle) -> None:
        super().__init__()
        self._session, self._parts = session, session.loaded()
        self._sessions: EntryList[SavedSession] = EntryList([], self._row, self._resume)

    def compose(self) -> ComposeResult:
        yield from (Surface(self._heading), self._sessions, Surface(self._loaded))

    def on_mount(self) -> None:
        self.app.spawn(self._list(), self)

    async def _list(self) -> None:
        saved = await self._session.saved.list(MOST_SESSIONS)
        self._sessions.show([each for each in saved if each.id != self._session.id])
        self._sessions.highlighted = None
        warm_until = max((each.warm_until or 0 for each in saved), default=0)
        while not self._session.pinned and self._session.clock() < warm_until:
            await asyncio.sleep(1)
            self._sessions.redraw()  # for the countdown

    def _heading(self, width: int) -> list[Line]:
        self._sessions.styles.max_height = max(1, self.app.size.height - OTHER_ROWS - len(self._loaded(width)))
        way_in = styled([("/resume", "accent"), (" lists them all", "muted")], f"{RUN}resume")
        return [[], spread([("   LATEST SESSIONS", "muted bold")], way_in, width - 1)] if self._sessions.entries else []

    def _loaded(self, width: int) -> list[Line]:
        """A row for each kind: its total, then as many names as fit."""
        kinds: dict[str, list[Loaded]] = {}
        for part in self._parts:
            kinds.setdefault(part.kind, []).append(part)
        lines: list[Line] = [[], [("   LOADED", "muted bold")]] if kinds else []
        for kind, parts in kinds.items():
            total = f"~{show_tokens(sum(part.tokens for part in parts))} tokens"
            names = [
                [(one_line(part.name, 40), ""), (f" ~{show_tokens(part.tokens)}" if len(parts) > 1 else "", "muted")]
                for part in parts
            ]
            lines.append(
                spread([(f"   {len(parts):>2} {kind:8}", "muted"), *joined(names)], [(total, "muted")], width - 1)
            )
        return lines

    def _row(self, saved: SavedSession, width: int) -> list[Line]:
        return [session_row(saved, self._session, width)]

    def _resume(self, saved: SavedSession) -> None:
        self.app.spawn(resume(self._session, saved.id))
