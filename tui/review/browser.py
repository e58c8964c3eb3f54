"""The review screen: a list of files beside the diff of one."""

import asyncio
from collections.abc import Iterable

from textual.containers import Container, Vertical
from textual.widget import Widget

from agent.figures import counted
from agent.text import one_line, visible
from harness.errors import UserError
from harness.session.interface import ChangeScope, FileDiff, SessionHandle
from tui.dialogs.field import Field
from tui.dialogs.question import confirm
from tui.lines import PRESS, Line, spread, styled
from tui.review.comments import review_message
from tui.review.comparison import CommentPlace, Comparison, DiffRow
from tui.review.file_view import FileDiffView
from tui.review.rows import counts, file_row
from tui.widgets.lists import EntryList
from tui.widgets.page import PageScreen
from tui.widgets.surface import Surface

SCOPES: dict[ChangeScope, str] = {"task": "This task", "session": "Session", "uncommitted": "Uncommitted"}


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
        *((str(number), f"scope('{scope}')") for number, scope in enumerate(SCOPES, 1)),
        ("c", "comment"),
        ("s", "send"),
        ("r", "revert(False)"),
        ("R", "revert(True)"),
        ("e", "edit"),
        ("v", "sides"),
    ]

    def __init__(self, session: SessionHandle, scope: ChangeScope, changes: list[FileDiff]) -> None:
        super().__init__("Review")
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
        self._following = self.app.spawn(self._follow())

    def on_unmount(self) -> None:
        self._following.cancel()

    def body(self) -> Iterable[Widget]:
        yield Surface(self._scopes)
        yield Container(self._files, Vertical(Surface(self._file_heading), self._diff))

    def note(self) -> str:
        return counted(len(self._comments), "comment") if self._comments else ""

    def keys(self) -> list[tuple[str, str]]:
        moves = [("n", "next hunk"), ("p", "previous"), ("]", "next file"), ("[", "previous")]
        deeds = [("c", "comment"), ("r", "revert hunk"), ("R", "revert file"), ("e", "edit"), ("v", "sides")]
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

    def action_scope(self, scope: ChangeScope) -> None:
        if self._loading:
            self._loading.cancel()
        self._loading = self.app.spawn(self._load(scope))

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

    def action_edit(self) -> None:
        comparison, row = self._cursor()
        if comparison.change.new is None:
            raise UserError("That file has been deleted. R brings it back.")
        self.app.desktop.open_in_editor(comparison.change.file, comparison.line_on_disk(row))
        self.action_scope(self._scope)

    def _cursor(self) -> tuple[Comparison, DiffRow]:
        if not (self._diff.comparison and self._diff.chosen):
            raise UserError("Nothing has changed here.")
        return self._diff.comparison, self._diff.chosen

    async def _load(self, scope: ChangeScope) -> None:
        self._show(scope, await self._session.changes(scope))

    async def _follow(self) -> None:
        async for _ in self._session.follow_files():
            scope, shown = self._scope, self._files.entries
            changes = await self._session.changes(scope)
            if shown is self._files.entries and changes != list(shown):
                self._show(scope, changes)
                self.paint()

    def _show(self, scope: ChangeScope, changes: list[FileDiff]) -> None:
        path = self._files.chosen.path if self._files.chosen else ""
        self._scope = scope
        self._files.show(changes, next((at for at, each in enumerate(changes) if each.path >= path), len(changes)))
        if not changes:
            self._diff.load(None)

    async def _comment(self, place: CommentPlace) -> None:
        earlier = self._comments.get(place, "")
        field = Field(
            f"Comment on {place.path}:{place.number}", "Empty it to remove it." if earlier else "", text=earlier
        )
        if (text := await field.show(self)) is None:
            return
        self._comments[place] = text
        if not text:
            del self._comments[place]
        self._diff.redraw()
        self._files.redraw()

    async def _revert(self, change: FileDiff, text: str | None) -> None:
        what = change.path if text is None else f"this hunk of {change.path}"
        theirs = (
            "It may hold changes that are not the agent's. " if change.mixed or change.scope == "uncommitted" else ""
        )
        deletes = "The file is new, so this deletes it. " if change.old is None else ""
        if await confirm(f"Revert {what}?", "Revert", f"{theirs}{deletes}/redo puts it back.", self):
            try:
                await self._session.revert(change, text)
            finally:
                await self._load(self._scope)
            self.app.flash(f"Reverted {what}.")

    def _scopes(self, width: int) -> list[Line]:
        tabs: Line = []
        for number, (scope, name) in enumerate(SCOPES.items(), 1):
            tab = [(f" {number}", "accent"), (f" {name} ", "bold underline" if scope == self._scope else "muted")]
            tabs += [*styled(tab, f"{PRESS}{number} {'surface' if scope == self._scope else ''}"), (" ", "")]
        changes = self._files.entries
        size = counts(sum(each.added for each in changes), sum(each.removed for each in changes))
        loading = self._loading and not self._loading.done()
        return [spread(tabs, [("reading…" if loading else counted(len(changes), "file"), "muted"), *size], width - 1)]

    def _file_row(self, change: FileDiff, width: int) -> list[Line]:
        return [file_row(change, any(place.path == change.path for place in self._comments), width)]

    def _file_heading(self, width: int) -> list[Line]:
        if (change := self._files.chosen) is None:
            return [[], [("   Nothing has changed here.", "muted")]]
        mixed = [("may hold changes that are not the agent's  ", "warn")] if change.mixed else []
        place = (f"{(self._files.highlighted or 0) + 1} of {len(self._files.entries)} ", "muted")
        return [
            styled(spread([(f"   {one_line(visible(change.path), 1000)}", "bold")], [*mixed, place], width), "surface")
        ]


async def open_review(session: SessionHandle, argument: str) -> ReviewBrowser:
    """With no scope named, the narrowest that has changes."""
    named = [scope for scope in SCOPES if scope.startswith(argument.lower())]
    if not named:
        raise UserError(f"Give one of {', '.join(SCOPES)}, or nothing.")
    for scope in named:
        if changes := await session.changes(scope):
            return ReviewBrowser(session, scope, changes)
    raise UserError("No file has changed.")
