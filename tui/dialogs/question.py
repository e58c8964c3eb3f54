"""A question of the session's: an approval, a choice among few or many, or a text to correct."""

import functools
import time
from collections.abc import Callable

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import VerticalScroll

from agent.text import one_line, visible
from harness.events import CANCEL, Answer, Option, Question
from tui.dialogs.checklist import Checklist
from tui.keys import bindings
from tui.lines import Line, cells, fit, headline, hints, indented, paragraphs, rule, text_of
from tui.transcript.blocks import body_lines
from tui.widgets.dialog import Dialog
from tui.widgets.editor import Editor, LineEditor
from tui.widgets.lists import MOVES, EntryList, Filter, Marked
from tui.widgets.page import Frame
from tui.widgets.surface import Surface

QUIET_S = 0.35  # a key that comes sooner after the question, or after the key before, was meant for something else
NUMBERED = 9  # a longer list has a filter in place of digits
LIST_ROWS = 10
WHOLE_UP_TO = 24  # rows; of a taller screen, a quarter of the rest is left to the transcript
EDGE: Line = [(" ", "")]


class QuestionDialog(Dialog[Answer]):
    DEFAULT_CSS = """
    QuestionDialog VerticalScroll { height: auto; scrollbar-gutter: stable; }
    QuestionDialog > Editor { margin: 0 1 1 3; }
    QuestionDialog EntryList.resting > .option-list--option-highlighted { background: $background; text-style: none; }
    """
    BINDINGS = [
        *MOVES,
        *(Binding(str(number), f"pick({number})") for number in range(1, NUMBERED + 1)),
        *bindings("newline", "editor"),
        ("enter", "choose"),
        ("tab", "next_part"),
    ]

    def __init__(self, question: Question, may_take_keys: Callable[[], bool] | None = None) -> None:
        """Without `may_take_keys` it answers what the user has just done, so it has the keys at once."""
        super().__init__()
        self._question, self._may_take_keys = question, may_take_keys
        self.dismissed: Callable[[], object] | None = None  # called before anyone hears that there is no answer
        self._options = options = question.options or (Option("ok", "OK"),)
        self._column = max(cells(one_line(option.label, 200)) * bool(option.detail) for option in options) + 3
        self._choices = EntryList(options, self._row, self._choose, height=lambda *row: len(self._row(*row)))
        self._choices.can_focus = len(options) <= NUMBERED
        self._filter = Filter(self._choices, lambda option: f"{option.label} {option.detail}")
        self._filter.display = len(options) > NUMBERED
        self._list = self._filter.field if self._filter.display else self._choices
        self._reply = Marked("▸", LineEditor())  # for the line that the chosen option asks for
        self._reply.display = False
        self._text = Editor(question.body) if question.editable else None
        self._unedited = self._text.text if self._text else ""
        self._checklist = Checklist(question.checklist)
        self._body = functools.lru_cache(1)(self._lay_out_body)
        self._scroll = VerticalScroll(Surface(self._body), can_focus=False)
        self._shown_at = time.monotonic()
        self.first = self._text or self._list

    def compose(self) -> ComposeResult:
        yield from (Surface(self._head), self._checklist, Surface(self._checklist.summary))
        yield from [self._text] if self._text else [self._scroll, Surface(self._place)]
        yield from (self._filter, self._choices, self._reply, Surface(self._hints))

    def on_mount(self) -> None:
        self.watch(self._scroll, "scroll_y", self.on_resize, init=False)

    def on_resize(self) -> None:
        self.app.redraw_in(0)

    # Who has the keys.

    def offer_keys(self) -> None:
        """An unexpected question waits for an empty prompt and a pause in the typing."""
        if self._may_take_keys is None:
            self.take_keys()
        self.app.redraw_in(0)

    def rest(self) -> None:
        """It has just come into sight, and so waits for a pause again."""
        if self._may_take_keys and self.has_keys:
            self.host.refocus()

    def _watch_for_a_pause(self) -> None:
        if self._may_take_keys and not self.has_keys and self.host.dialogs == [self] and self._may_take_keys():
            wait = QUIET_S - (time.monotonic() - max(self._shown_at, self.app.last_input))
            self.app.redraw_in(wait) if wait > 0 else self.take_keys()

    @property
    def _editing(self) -> bool:
        return self._text is not None and self.host.focused is self._text

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action in ("newline", "editor"):
            return self._editing
        return action != "move" or not (self._editing or self._reply.display)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if not self.has_keys:
            self.take_keys()

    # Answering.

    def action_move(self, rows: int) -> None:
        self._choices.move(rows)

    def action_pick(self, number: int) -> None:
        if number <= len(self._options):
            self._choices.highlighted = number - 1
            self._choices.action_select()

    def action_choose(self) -> None:
        self.action_newline() if self._editing else self._choices.action_select()

    def action_newline(self) -> None:
        self.host.type("\n")

    async def action_editor(self) -> None:
        assert self._text
        self._text.set(await self.app.desktop.edit(self._text.text))

    def action_next_part(self) -> None:
        other = self._text or (self._checklist if self._checklist.entries else None)
        if other and not self._reply.display:
            self.host.set_focus(self._list if self.host.focused is other else other)

    def action_close(self) -> None:
        if self._reply.display:
            self._ask_for_a_line(None)
        elif self._text and self._text.text != self._unedited:
            self.app.spawn(self._offer_to_discard(), self)
        else:
            self._dismiss()

    async def _offer_to_discard(self) -> None:
        self._dismiss() if await confirm("Discard your edits?", "Discard them", host=self.host) else self.take_keys()

    def _dismiss(self) -> None:
        if self.dismissed:
            self.dismissed()
        self.finish()

    def page(self, pages: int) -> bool:
        if self._editing and self._text:
            self._text.action_cursor_page_up() if pages < 0 else self._text.action_cursor_page_down()
        elif self.host.focused is self._checklist:
            self._checklist.move(pages * self._checklist.size.height)
        elif self._scroll.max_scroll_y:
            self._scroll.scroll_relative(y=pages * self._scroll.size.height, animate=False, immediate=True)
        elif self._filter.display:
            self._choices.move(pages * LIST_ROWS)
        else:
            return False
        return True

    def _choose(self, option: Option) -> None:
        if self._may_take_keys and time.monotonic() - self._shown_at < QUIET_S and self.app.last_input < self._shown_at:
            return  # a click that was aimed at what stood here before
        if option.asks is not None and not self._reply.display:
            self._ask_for_a_line(option.asks)
        else:
            editor = self._reply.field if self._reply.display else self._text
            left_out = tuple(sorted(self._checklist.left_out)) if self._checklist.entries else None
            self.finish(Answer(option.key, editor.text if editor else "", left_out))

    def _ask_for_a_line(self, hint: str | None) -> None:
        self._reply.field.invite(one_line(hint or ""))
        self._reply.display, self._choices.display = hint is not None, hint is None
        self._filter.display = hint is None and self._list is not self._choices
        self.first = self._list if hint is None else self._reply.field
        self.take_keys()

    # Drawing.

    def _head(self, width: int) -> list[Line]:
        question = self._question
        colour = "warn" if question.call_id else "accent"
        asker = [(f"subagent {one_line(question.agent, 24)}", "agents")] if question.agent else None
        title = visible(question.title)
        head = [rule(width, [(one_line(title, width), f"{colour} bold")], asker, colour)]
        if one_line(title, len(title) + 1) not in text_of(head[0]):  # what is being approved is never cut short
            head += indented(paragraphs(title, width - 2, "bold"), EDGE)
        self._watch_for_a_pause()
        self._share_rows(width, len(head))
        return head

    def _share_rows(self, width: int, head: int) -> None:
        room = self.host.dialog_rows - max(0, self.app.size.height - WHOLE_UP_TO) // 4 - head - 2
        wanted = sum(len(self._row(option, width - 4)) for option in self._options[:LIST_ROWS])
        listed = max(2, min(wanted, LIST_ROWS if self._filter.display else room, room - 3))
        room -= self._filter.display
        self._choices.styles.max_height = listed
        checked = min(
            len(self._checklist.entries), max(2, room - listed - 3 if not self._question.body else (room - listed) // 2)
        )
        self._checklist.styles.max_height = checked
        (self._text or self._scroll).styles.max_height = max(2, room - listed - checked - bool(checked))
        self._choices.set_class(self.host.focused is not self._list, "resting")
        self._checklist.set_class(self.host.focused is not self._checklist, "resting")

    def _lay_out_body(self, width: int) -> list[Line]:
        question, body = self._question, visible(self._question.body).rstrip("\n")
        reason = indented(body_lines(visible(question.reason), "text", width - 1), EDGE) if question.reason else []
        lines = indented(body_lines(body, question.syntax, width - 3), [("   ", "")]) if body else []
        return [*reason, *([[]] if reason and lines else []), *lines]

    def _place(self, width: int) -> list[Line]:
        scroll = self._scroll
        if not scroll.max_scroll_y:
            return [[]]
        top, total = scroll.scroll_offset.y, scroll.virtual_size.height
        last = top + scroll.size.height
        return [[(f"   lines {top + 1}–{last} of {total}; pgup and pgdn scroll", "warn" if last < total else "muted")]]

    def _row(self, option: Option, width: int) -> list[Line]:
        """On one row if that shows all of it."""
        many = len(self._options) > NUMBERED
        number = [] if many else [(f"{self._options.index(option) + 1}  ", "muted")]
        width -= 3 * bool(number)
        label, detail = (one_line(visible(text), 2000) for text in (option.label, option.detail))
        column = max(cells(label) + 3 * bool(detail), min(self._column, width - cells(detail)))
        if many or column + cells(detail) <= width:
            column = min(column, width * 3 // 5) if many and detail else column
            return [[*number, *fit([(label, "")], column), (detail, "muted")]]
        return indented(paragraphs(label, width) + (paragraphs(detail, width, "muted") if detail else []), number)

    def _hints(self, width: int) -> list[Line]:
        asking, option = self._reply.display, self._choices.chosen
        way_out = ("esc", "back" if asking else "interrupt" if self._question.call_id else "cancel")
        if not self.has_keys:
            return [hints(width, ("tab", "answer"), ("", "your keys still go where you were typing"), way_out)]
        if self._editing:
            return [hints(width, ("tab", "done"), (self.app.keymap.label("editor"), "open in $EDITOR"), way_out)]
        if self.host.focused is self._checklist:
            return [hints(width, ("space", "include or leave out"), ("a", "all or none"), ("tab", "done"), way_out)]
        if asking and option:
            return [hints(width, ("enter", one_line(option.label)), way_out)]
        digits = [] if self._filter.display else [(f"1–{len(self._options)}", "pick")]
        leave_out = [("tab", "leave some out")] if self._checklist.entries else []
        return [hints(width, *leave_out, ("↑↓", "move"), ("enter", "choose"), *digits, way_out)]


def gist(question: Question, width: int) -> str:
    """On one line, for wherever the question is not in sight."""
    subject = question.body if question.syntax == "command" else "" if question.body else question.reason
    title, subject = (headline(visible(text), width) for text in (question.title, subject))
    return f"{title}{'' if title.endswith('?') else ':'} {subject}" if subject else title


async def confirm(title: str, action: str, reason: str = "", host: Frame | None = None) -> bool:
    """For a key that would lose something."""
    answer = await QuestionDialog(Question(title, (Option("yes", action), CANCEL), reason)).show(host)
    return bool(answer and answer.key == "yes")
