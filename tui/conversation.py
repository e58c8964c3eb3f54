"""The main screen's layout: the transcript, the meters beside it, and the prompt under both."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from textual.app import ComposeResult
from textual.widget import Widget

from agent.text import one_line
from tui.lines import Line, hint, indented, rule, width_of
from tui.options import Options
from tui.prompt.box import Completion, Menu, PromptBox
from tui.transcript.viewport import Block, Viewport
from tui.welcome import welcome_lines
from tui.widgets.page import Frame, WidgetGroup
from tui.widgets.scroller import Scroller
from tui.widgets.surface import Surface

if TYPE_CHECKING:
    from harness.session.interface import SessionHandle
    from tui.meters.dashboard import Dashboard
    from tui.meters.tiers import TierChooser

PANEL_FROM = 110  # columns; below this the transcript needs them all
PANEL_WIDTH = 35
ROOMY_FROM = 30  # rows; from here one can be spared to set the prompt off from the status
TALL_FROM = 34  # rows; a shorter panel has no room for subagents and to-dos, so they stand above the prompt


class ConversationScreen(Frame):
    DEFAULT_CSS = f"""
    ConversationScreen #panel {{ width: {PANEL_WIDTH}; height: 1fr; display: none; }}
    ConversationScreen #mark {{ width: 3; }}
    ConversationScreen #under {{ dock: bottom; }}
    """

    def __init__(self, options: Options) -> None:
        super().__init__()
        self.transcript = Viewport()
        self.prompt = PromptBox(Menu(self.pick))
        self._welcome = WidgetGroup(Surface(lambda width: welcome_lines(self.app.keymap, width)))
        self._under_transcript = WidgetGroup(Surface(self._activity), id="under")
        self.session: SessionHandle | None = None  # these three come once the harness has loaded
        self.dashboard: Dashboard | None = None
        self.tiers: TierChooser | None = None
        self.early = [options.prompt] if options.prompt.strip() else []  # sent before the session was open
        self.awaited = ""  # what the opening of the session waits for
        self.wants_panel = True
        self.lend_terminal: Callable[[], None] | None = None  # while the user's own command runs
        self._resumes = options.resume is not None
        self._panel = Surface(self._meters, id="panel")

    def compose(self) -> ComposeResult:
        yield self.banner
        with WidgetGroup(classes="across fill"):
            yield WidgetGroup(self._welcome, Scroller(self.transcript), self._under_transcript, classes="fill")
            yield self._panel
        with WidgetGroup(id="foot"):
            yield self.dock
            yield Surface(self._edge)
            yield self.prompt.menu
            yield WidgetGroup(Surface(self._mark, id="mark"), self.prompt, classes="across")
            yield Surface(self._status)

    def on_mount(self) -> None:
        self.refocus()
        self.paint()

    def show(self, session: SessionHandle, dashboard: Dashboard, blocks: Sequence[Block]) -> None:
        self.session, self.dashboard, self.tiers = session, dashboard, None
        self.transcript.blocks, self.transcript.top = blocks, None
        for widget in (*self._welcome.children[1:], *self._under_transcript.children[1:]):
            widget.remove()

    def invite(self, overview: Widget, tiers: TierChooser) -> None:
        """What a session shows until its first message."""
        self.tiers = tiers
        self._welcome.mount(overview)
        self._under_transcript.mount(tiers)

    def pick(self, choice: Completion) -> None:
        self.prompt.accept(choice)

    def refocus(self) -> None:
        self.set_focus(self.prompt, scroll_visible=False)

    @property
    def unsent(self) -> str:
        return "\n\n".join(filter(None, [*self.early, self.prompt.message]))

    @property
    def panel_fits(self) -> bool:
        return self.app.size.width >= PANEL_FROM

    def paint(self) -> None:
        session = self.session
        begun = session.pinned if session else self._resumes
        self._welcome.display = not begun and all(block.tight for block in self.transcript.blocks)  # warnings at most
        self._panel.display = bool(session) and begun and self.wants_panel and self.panel_fits
        self.prompt.set_class(bool(self.dialogs), "under-a-dialog")
        self.prompt.invite("" if self.dialogs else self._invitation())
        if self.tiers:
            self.tiers.follow(hidden=bool(self.dialogs or self.prompt.menu.entries))
        super().paint()

    def _invitation(self) -> str:
        label = self.app.keymap.label
        if self.lend_terminal:
            return f"{label('send')} gives your command the terminal"
        if self.session and self.session.busy:
            return f"Type to steer: {label('send')} sends at the next step, {label('complete')} after this turn"
        if self.session and self.session.pinned:
            return f"Reply, or / for commands and {label('help')} for keys"
        return "Describe a task"

    def _activity(self, width: int) -> list[Line]:
        lines = [[(" ↳ ", "accent"), (one_line(text, width), "")] for text in self.early]
        if self.dashboard:
            folded = not (self._panel.display and self.app.size.height >= TALL_FROM)
            lines += self.dashboard.dock(self.app.keymap, width, folded=folded, asking=bool(self.dialogs))
        elif self.awaited:
            lines.append([(" ◌ ", "accent"), (f"Waiting for {one_line(self.awaited, width)}", "accent")])
        return lines

    def _meters(self, width: int) -> list[Line]:
        height, tall = self._panel.outer_size.height, self.app.size.height >= TALL_FROM
        lines = self.dashboard.panel(self.app.colours, height, tall=tall) if self.dashboard else []
        return indented((lines + [[]] * height)[:height], edge := [("│ ", "faint")], edge)

    def _edge(self, width: int) -> list[Line]:
        note = [(one_line(self.dashboard.place, max(width // 2, width - 40)), "muted")] if self.dashboard else None
        if not self.transcript.at_end:
            note = hint(self.app.keymap.label("bottom"), "goes to the end ↓")
        elif self.prompt.has_folds:
            note = hint(self.app.keymap.label("unfold"), "unfolds the paste")
        vim = self.prompt.vim
        mode = [[(vim.mode.upper(), "accent bold")]] if vim and vim.mode != "insert" else []
        if remark := self.app.remark(width) or mode:
            fits = note and width_of(remark[0] + note) + 8 < width
            return [rule(width, remark[0], note if fits else None), *indented(remark[1:], [("  ", "")])]
        if self._panel.display and not self.dialogs:
            return [[*rule(width - PANEL_WIDTH, note=note), ("┴" + "─" * (PANEL_WIDTH - 1), "faint")]]
        return [rule(width, note=note)]

    def _mark(self, width: int) -> list[Line]:
        if self.focused is not self.prompt:
            return [[(" ›", "muted")]]
        return [[(" $", "warn bold") if self.prompt.text.startswith("!") else (" ›", "accent bold")]]

    def meter_lines(self, width: int, folded: bool) -> list[Line]:
        """Every screen ends in these, so this is where the spinner and the countdown ask for their next frame."""
        if not self.dashboard:
            return [[]]
        if wait := self.dashboard.next_change():
            self.app.redraw_in(wait)
        return self.dashboard.status(self.app.colours, width, folded=folded)

    def _status(self, width: int) -> list[Line]:
        spacer = [rule(width)] if self.app.size.height >= ROOMY_FROM else []
        return [*spacer, *self.app.status(width, not self._panel.display)]
