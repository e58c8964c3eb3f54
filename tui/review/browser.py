"""The review screen: a list of files beside the diff of one."""

import asyncio
from collections.abc import Iterable

from textual.containers import Container, Vertical
from textual.widget import Widget

from agent.figures import counted
from agent.text import one_line, visible
from harness.errors import UserError
from harness.session.interface import (
    AGENTS_SCOPES,
    SCOPES,
    ChangeScope,
    FileDiff,
    SessionHandle,
    counts_of,
    first_with_changes,
    scope_named,
)
from tui.dialogs.field import Field
from tui.dialogs.question import confirm
from tui.lines import PRESS, Line, spread, styled
from tui.review.comparison import CommentPlace, Comparison, DiffRow, review_message
from tui.review.file_view import FileDiffView
from tui.review.rows import file_row
from tui.transcript.code import counts
from tui.widgets.lists import EntryList
from tui.widgets.page import PageScreen
from tui.widgets.surface import Surface


class ReviewBrowser(PageScreen[bool]):
    """The result says whether to send `message`."""

    HORIZONTAL_BREAKPOINTS = [(0, "-stacked"), (110, "-beside")]
    DEFAULT_CSS = """
    ReviewBrowser #files { max-height: 15vh; }
    ReviewBrowser.-beside > Container { layout: horizontal; }
    ReviewBrowser.-beside #files {
        width: 24%; min-width: 36; max-width: 48; height: 1fr; max-height: 100%; border-right: solid $faint;
    }
    """
    BINDINGS = [
        ("q", "close"),
        ("n", "hunk(1)"),
        ("p", "hunk(-1)"),
        ("right_square_bracket,right,tab", "file(1)"),
        ("left_square_bracket,left,shift+tab", "file(-1)"),
        *((str(at + 1), f"scope({at})") for at in range(len(SCOPES) + 1)),
        ("c", "comment"),
        ("s", "send"),
        ("r", "revert(False)"),
        ("R", "revert(True)"),
        ("e", "edit"),
        ("v", "sides"),
    ]

    def __init__(self, session: SessionHandle, scope: ChangeScope, title: str, changes: list[FileDiff]) -> None:
        super().__init__(f"Review · {title}")
        self._tabs = list(dict.fromkeys([*SCOPES, scope]))
        self._session, self._scope = session, scope
        self._comments: dict[CommentPlace, str] = {}
        self._loading: asyncio.Task[None] | None = None
        self._diff = FileDiffView(self._comments, lambda row: self.action_comment())
        self._files = EntryList(changes, self._file_row)
        self._files.id, self._files.moved = "files", self._diff.load
        self._diff.load(self._files.chosen)

    @property
    def message(self) -> str:
        return review_message(self._comments) if self._comments else ""

    def on_mount(self) -> None:
        self.app.spawn(self._follow(), self)

    def body(self) -> Iterable[Widget]:
        yield Surface(self._scopes)
        yield Container(self._files, Vertical(Surface(self._file_heading), self._diff))

    def note(self) -> str:
        return counted(len(self._comments), "comment") if self._comments else ""

    def keys(self) -> list[tuple[str, str]]:
        moves = [("n", "next hunk"), ("p", "previous"), ("]", "next file"), ("[", "previous")]
        deeds = [("c", "comment"), ("r", "revert hunk"), ("R", "revert file"), ("e", "edit"), ("v", "split")]
        return [*([("s", "send comments")] if self._comments else []), *moves, *deeds] if self._files.entries else []

    def refocus(self) -> None:
        self.set_focus(self._diff)

    def action_hunk(self, step: int) -> None:
        """Past a file's last hunk it goes on in the next file."""
        row, file = self._diff.chosen, self._files.highlighted
        if row and not self._diff.go_to_hunk(row.hunk + step):
            self._files.move(step)
            if step < 0 and self._files.highlighted != file:
                self._diff.go_to_hunk(self._diff.entries[-1].hunk)

    def action_file(self, step: int) -> None:
        self._files.move(step)

    def action_sides(self) -> None:
        self._diff.switch_sides()

    def action_scope(self, tab: int) -> None:
        if tab < len(self._tabs):
            if self._loading:
                self._loading.cancel()
            self._loading = self.app.spawn(self._load(self._tabs[tab]))

    def action_comment(self) -> None:
        comparison, row = self._cursor()
        self.app.spawn(self._comment(comparison.place(row)))

    def action_send(self) -> None:
        if not self._comments:
            raise UserError("There are no comments yet: c writes one on the line under the cursor.")
        self.finish(True)

    def action_revert(self, whole_file: bool) -> None:
        comparison, row = self._cursor()
        self.app.spawn(self._revert(comparison.change, None if whole_file else comparison.without(row.hunk)))

    async def action_edit(self) -> None:
        comparison, row = self._cursor()
        if comparison.change.new is None:
            raise UserError("That file has been deleted. R brings it back.")
        await self.app.desktop.open_in_editor(comparison.change.file, comparison.line_on_disk(row))
        self.action_scope(self._tabs.index(self._scope))

    def _cursor(self) -> tuple[Comparison, DiffRow]:
        if not (self._diff.comparison and self._diff.chosen):
            raise UserError("Nothing has changed here.")
        return self._diff.comparison, self._diff.chosen

    async def _load(self, scope: ChangeScope) -> None:
        title, changes = await self._session.describe_changes(scope), await self._session.changes(scope)
        self.heading = f"Review · {title}"
        self._show(scope, changes)

    async def _follow(self) -> None:
        async for _ in self._session.follow_files():
            scope, shown = self._scope, self._files.entries
            changes = await self._session.changes(scope)
            if shown is self._files.entries and changes != list(shown):
                self._show(scope, changes)
                self.paint()

    def _show(self, scope: ChangeScope, changes: list[FileDiff]) -> None:
        was = (chosen.generated, chosen.path) if (chosen := self._files.chosen) else (False, "")
        self._scope = scope
        later = (at for at, each in enumerate(changes) if (each.generated, each.path) >= was)
        self._files.show(changes, next(later, len(changes)))
        if not changes:
            self._diff.load(None)

    async def _comment(self, place: CommentPlace) -> None:
        earlier = self._comments.get(place, "")
        about = "To remove the comment, delete its text." if earlier else ""
        field = Field(f"Comment on {place.path}:{place.number}", about, text=earlier)
        if (text := await field.show(self)) is None:
            return
        self._comments[place] = text
        if not text:
            del self._comments[place]
        self._diff.redraw()
        self._files.redraw()

    async def _revert(self, change: FileDiff, text: str | None) -> None:
        what = change.path if text is None else f"this hunk of {change.path}"
        only_the_agents = change.scope in AGENTS_SCOPES and not change.mixed
        theirs = "" if only_the_agents else "That may also revert changes that you or others made. "
        deletes = "The file is new, so this deletes it. " if change.old is None else ""
        if await confirm(f"Revert {what}?", "Revert", f"{theirs}{deletes}/redo puts it back.", self):
            try:
                await self._session.revert(change, text)
            finally:
                await self._load(self._scope)
            self.app.flash(f"Reverted {what}.")

    def _scopes(self, width: int) -> list[Line]:
        tabs: Line = []
        for number, scope in enumerate(self._tabs, 1):
            name, shown = scope.capitalize() if scope in SCOPES else one_line(scope, 20), scope == self._scope
            tab = [(f" {number}", "accent"), (f" {name} ", "bold underline" if shown else "muted")]
            tabs += styled(tab, f"{PRESS}{number} {'surface' if shown else ''}")
        files, added, removed = counts_of(self._files.entries)
        size = "reading…" if self._loading and not self._loading.done() else counted(files, "file")
        return [spread(tabs, [(size, "muted"), *counts(added, removed)], width - 1)]

    def _file_row(self, change: FileDiff, width: int) -> list[Line]:
        return [file_row(change, any(place.path == change.path for place in self._comments), width)]

    def _file_heading(self, width: int) -> list[Line]:
        if (change := self._files.chosen) is None:
            return [[], [("   Nothing has changed here.", "muted")]]
        mixed = [("may include changes by you or others  ", "warn")] if change.mixed else []
        place = (f"{(self._files.highlighted or 0) + 1} of {len(self._files.entries)} ", "muted")
        return [
            styled(spread([(f"   {one_line(visible(change.path), 1000)}", "bold")], [*mixed, place], width), "surface")
        ]


async def open_review(session: SessionHandle, argument: str) -> ReviewBrowser:
    """With no scope named, the narrowest that has changes."""
    named = scope_named(argument.strip())
    scope, changes = await first_with_changes(session.changes, *([named] if named else SCOPES))
    title = await session.describe_changes(scope)
    if not changes:
        raise UserError(f"{title}: no file has changed." if named else "No file has changed.")
    return ReviewBrowser(session, scope, title, changes)
