"""An OptionList of entries that are drawn as styled lines, and the field that narrows it."""

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from textual import events, getters
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import HorizontalGroup
from textual.css.styles import RulesMap
from textual.strip import Strip
from textual.style import Style
from textual.visual import RenderOptions, Visual
from textual.widgets import OptionList
from textual.widgets.option_list import Option

from tui.lines import Line, indented
from tui.view import View
from tui.widgets.editor import LineEditor
from tui.widgets.surface import Surface, strip_of

T = TypeVar("T")
MARK_WIDTH = 3
# For a list, or for what holds one that does not have the focus. That needs an `action_move` too.
MOVES: list[BindingType] = [("up,ctrl+p", "move(-1)"), ("down,ctrl+n", "move(1)")]


class EntryList(OptionList, Generic[T], can_focus=False, inherit_css=False):
    """Only the entries in sight are drawn. `selected` and `moved` are called at once, ahead of any later key."""

    DEFAULT_CSS = """
    EntryList { width: 1fr; height: auto; overflow: hidden auto; }
    EntryList > .option-list--option-highlighted { background: $surface; text-style: bold; }
    EntryList > .option-list--option-hover { background: $surface; }
    """
    COMPONENT_CLASSES = OptionList.COMPONENT_CLASSES
    BINDINGS = MOVES
    app = getters.app(View)

    def __init__(
        self,
        entries: Sequence[T],
        draw: Callable[[T, int], list[Line]],
        selected: Callable[[T], object] = lambda entry: None,
        *,
        height: Callable[[T, int], int] = lambda entry, width: 1,
        clicks_twice: bool = False,
    ) -> None:
        """With `clicks_twice` a first click only moves the cursor, for rows that have more than one use."""
        self.moved: Callable[[T], object] = lambda entry: None
        super().__init__()
        self.draw, self.selected, self.height_of, self._clicks_twice = draw, selected, height, clicks_twice
        self.show(entries)

    @property
    def chosen(self) -> T | None:
        return None if self.highlighted is None else self.entries[self.highlighted]

    def show(self, entries: Sequence[T], at: int = 0) -> None:
        self.entries = entries
        self.set_options([Option(_Entry(self, entry)) for entry in entries])
        self.refresh(layout=self.styles.is_auto_height)
        self.highlighted = at

    def redraw(self) -> None:
        """For when the same entries look different."""
        self._clear_caches()

    def notify_style_update(self) -> None:
        self._option_render_cache.clear()
        super().notify_style_update()

    def on_resize(self) -> None:
        self.call_next(self.scroll_to_highlight)

    def move(self, rows: int) -> None:
        """The ends do not join: a held key must not go round from Refuse to Allow."""
        self.highlighted = (self.highlighted or 0) + rows

    action_move = move

    def action_select(self) -> None:
        if self.highlighted is not None:
            with self.app.reporting():
                self.selected(self.entries[self.highlighted])
            self.app.redraw_in(0)

    def watch_highlighted(self, highlighted: int | None) -> None:
        if highlighted is not None:
            self.scroll_to_highlight()
            self.moved(self.entries[highlighted])
            self.app.redraw_in(0)

    def on_click(self, event: events.Click) -> None:
        clicked = event.style.meta.get("option")
        if clicked is not None and (clicked >= len(self.entries) or (self._clicks_twice and event.chain == 1)):
            event.prevent_default()
            self.highlighted = clicked


class _Entry(Visual, Generic[T]):
    def __init__(self, choices: EntryList[T], entry: T) -> None:
        self._choices, self._entry = choices, entry

    def render_strips(self, width: int, height: int | None, style: Style, options: RenderOptions) -> list[Strip]:
        """The list sets the entry under its cursor in bold. A mark stands for that, and shows without colour too."""
        mark = [((" ▸" if style.bold else "").ljust(MARK_WIDTH), "accent bold")]
        lines = indented(self._choices.draw(self._entry, width - MARK_WIDTH - 1), mark)
        ground, colours = style.background_style.rich_style, self._choices.app.colours
        base = colours.style("") + ground
        return [strip_of(line, width, lambda roles: base + colours.over_base(roles)) for line in lines]

    def get_optimal_width(self, rules: RulesMap, container_width: int) -> int:
        return container_width

    def get_height(self, rules: RulesMap, width: int) -> int:
        return self._choices.height_of(self._entry, width - MARK_WIDTH - 1)


class Marked(HorizontalGroup):
    """A field with a sign before it and, if there is one, a note after it."""

    DEFAULT_CSS = "Marked > Surface { width: 3; } Marked > #note { width: 18; }"

    def __init__(self, sign: str, field: LineEditor, note: Callable[[], tuple[str, str]] | None = None) -> None:
        super().__init__()
        self.field, self._sign, self._note = field, sign, note

    def compose(self) -> ComposeResult:
        yield Surface(lambda width: [[(f" {self._sign}", "accent bold")]])
        yield self.field
        if note := self._note:
            yield Surface(lambda width: [[(note()[0].rjust(width - 1), note()[1])]], id="note")


class Filter(Marked, Generic[T]):
    """Narrows a list to the entries whose `text` holds every word that is typed."""

    def __init__(self, choices: EntryList[T], text: Callable[[T], str], placeholder: str = "type to filter") -> None:
        super().__init__("/", LineEditor(placeholder=placeholder), self._count)
        self.entries, self._choices, self._text = choices.entries, choices, text
        self.field.edited = lambda: self.show(self.entries)

    def show(self, entries: Sequence[T], at: int = 0) -> None:
        self.entries, words = entries, self.field.text.lower().split()
        self._choices.show([each for each in entries if all(word in self._text(each).lower() for word in words)], at)

    def _count(self) -> tuple[str, str]:
        shown = len(self._choices.entries)
        return f"{shown} of {len(self.entries)}", "muted" if shown else "warn"
