"""A question of the session's: an approval, a choice among few or many, or a text to correct."""

from __future__ import annotations

import functools
import time
from typing import TYPE_CHECKING

from agent.text import one_line, visible
from harness.events import Answer, Option, Question
from tui.dialog import PAGES, STEPS, ChoiceList, Dialog, dismisses
from tui.keys import Press
from tui.lines import Line, cells, clip, fit, hints, indented, paragraphs, rule, styled, text_of, width_of
from tui.prompt.editor import Editor
from tui.transcript.blocks import body_lines

if TYPE_CHECKING:
    from tui.view import View

QUIET_S = 0.35  # a key that comes sooner after the question, or after the key before, was meant for something else
NUMBERED = 9  # a longer list has a filter in place of digits
LIST_ROWS = 10
EDGE: Line = [(" ", "")]
INSET: Line = [(" " * 6, "")]


class QuestionDialog(Dialog[Answer]):
    def __init__(self, question: Question, view: View, *, expected: bool) -> None:
        """An `expected` question answers what the user has just done, so it has the keys at once."""
        super().__init__()
        self._question, self._view = question, view
        options = question.options or (Option("ok", "OK"),)
        self._choices = ChoiceList(options, lambda option: f"{option.label} {option.detail}")
        self._filters = len(options) > NUMBERED
        self._column = max(cells(one_line(option.label, 200)) * bool(option.detail) for option in options) + 3
        self._chosen_by_user = expected
        self._shown_at = time.monotonic()
        self._reply: Editor | None = None  # the line that the chosen option asks for
        self._text = Editor() if question.editable else None
        if self._text:
            self._text.replace(0, 0, question.body)
            self._text.cursor = 0
        self._editing = question.editable
        self._scrolled, self._page = 0, 1
        self._body = functools.lru_cache(1)(self._lay_out_body)

    def has_keys(self) -> bool:
        return self._chosen_by_user or (self._unopposed and self._quiet)

    @property
    def _unopposed(self) -> bool:
        return not self._view.prompt.editor.text and len(self._view.dialogs) == 1

    @property
    def _quiet(self) -> bool:
        return time.monotonic() - max(self._shown_at, self._view.last_input) >= QUIET_S

    def takes(self, press: Press) -> bool:
        """Only what it has a use for, so that the transcript can be read and the mode changed before the answer."""
        if self.has_keys() and (self._reply or self._filters or self._editing):
            return True
        if press.key in PAGES:
            return self._overflows
        if press.key == "tab" or (press.key == "escape" and len(self._view.dialogs) == 1):
            return self._chosen_by_user or not self._view.prompt.menu
        if press.key in STEPS:
            return self._chosen_by_user or self._unopposed
        if press.text:
            return self._chosen_by_user or (self.has_keys() and press.text.isdigit())
        return self.has_keys() and (press.key == "enter" or dismisses(press))

    @property
    def _overflows(self) -> bool:
        return not self._text and len(self._body(self._view.width)) > self._page

    def key(self, press: Press) -> None:
        if press.key in PAGES and self._overflows:
            self._scrolled += PAGES[press.key] * self._page
        elif dismisses(press):
            self._back_out()
        elif press.key == "tab":
            self._editing = bool(self._text) and (not self._editing or not self._chosen_by_user)
            self._chosen_by_user = True
        elif self._text and self._editing:
            self._edit(self._text, press)
        elif press.key == "enter":
            self._choose()
        elif self._reply:
            self._reply.key(press)
        elif self._filters:
            self._choices.key(press)
        elif press.text.isdecimal() and 0 < int(press.text) <= len(self._choices.shown):
            self._choices.at = int(press.text) - 1
            self._choose()
        elif not self._choices.navigate(press) and press.text:
            self._chosen_by_user = False  # words are for the prompt
            self._view.prompt.key(press)

    def paste(self, text: str) -> bool:
        if editor := self._reply or (self._text if self._editing and self.has_keys() else None):
            editor.insert(text)
        elif self._filters and self.has_keys():
            self._choices.paste(text)
        else:
            self._chosen_by_user = False
            return False
        return True

    def scroll(self, rows: int) -> bool:
        self._scrolled += rows
        return self._overflows

    def _back_out(self) -> None:
        if self._reply:
            self._reply = None
            return
        if self._question.call_id and self._view.session:
            self._view.session.interrupt()
        self.finish()

    def _edit(self, text: Editor, press: Press) -> None:
        self._chosen_by_user = True
        if press.action == "editor":
            text.set(self._view.desktop.edit(text.text))
        elif press.key in PAGES:
            text.move_rows(PAGES[press.key] * self._page)
        elif press.key == "enter" or press.action == "newline":
            text.insert("\n")
        else:
            text.key(press)

    def _choose(self) -> None:
        if (option := self._choices.chosen) is None:
            return
        if option.asks is not None and not self._reply:
            self._reply, self._chosen_by_user = Editor(placeholder=one_line(option.asks), single_line=True), True
        else:
            editor = self._reply or self._text
            self.finish(Answer(option.key, editor.text if editor else ""))

    def draw(self, width: int, height: int) -> list[Line]:
        question, active = self._question, self.has_keys()
        if not active and self._unopposed:
            self._view.redraw_in(QUIET_S / 2)
        colour = "warn" if question.call_id else "accent"
        asker = [(f"subagent {one_line(question.agent, 24)}", "agents")] if question.agent else None
        title = visible(question.title)
        head = [rule(width, [(one_line(title, width), f"{colour} bold")], asker, colour)]
        if one_line(title, len(title) + 1) not in text_of(head[0]):  # what is being approved is never cut short
            head += indented(paragraphs(title, width - 2, "bold"), EDGE)
        if question.reason:
            head += indented(body_lines(visible(question.reason), "text", width - 2), EDGE)
        foot = self._options(width, max(3, height - len(head) - (6 if question.body else 3)), active)
        foot.append(self._hints(width, active))
        head = head[: max(1, height - len(foot) - 3 * bool(question.body))]
        return [*head, *self._middle(width, max(2, height - len(head) - len(foot)), active), *foot]

    def _lay_out_body(self, width: int) -> list[Line]:
        body = visible(self._question.body).rstrip("\n")
        return indented(body_lines(body, self._question.syntax, width - 4), [("   ", "")]) if body else []

    def _middle(self, width: int, height: int, active: bool) -> list[Line]:
        if self._text:
            self._page = height - 1
            lines = self._text.draw(width - 4, self._page, focused=active and self._editing)
            return [*indented(lines, bar := [(" │ ", "faint")], bar), []]
        body = self._body(width)
        if len(body) < height:
            self._page = len(body)
            return [*([[]] if body and len(body) + 1 < height else []), *body, []]
        self._page = height - 1
        self._scrolled = max(0, min(self._scrolled, len(body) - self._page))
        last = self._scrolled + self._page
        place = f"   lines {self._scrolled + 1}–{last} of {len(body)}; pgup and pgdn scroll"
        return [*body[self._scrolled : last], [(place, "warn" if last < len(body) else "muted")]]

    def _options(self, width: int, height: int, active: bool) -> list[Line]:
        option = self._choices.chosen
        if self._reply and option:
            return [
                [("   " + one_line(option.label, width), "bold")],
                [(" ▸ ", "accent"), *self._reply.draw(width - 4)[0]],
            ]
        active &= not self._editing
        if self._filters:
            return [self._choices.filter_line(width), *self._choices.draw(width, min(height, LIST_ROWS), self._row)]
        lines = self._choices.draw(width, height, self._row, active=active)
        if all("…" not in text_of(line) for line in lines):
            return lines
        stacked = [self._stacked(number, each, width, active) for number, each in enumerate(self._choices.shown)]
        if sum(map(len, stacked)) <= height:
            return [line for option_lines in stacked for line in option_lines]
        whole = paragraphs(visible(f"{option.label}  {option.detail}"), width - 7, "muted") if option else []
        return [*self._choices.draw(width, height - 2, self._row, active=active), *indented([*whole, []][:2], INSET)]

    def _stacked(self, number: int, option: Option, width: int, active: bool) -> list[Line]:
        """An option in full, for when one row would cut it short."""
        chosen = active and number == self._choices.at
        lines = paragraphs(visible(option.label), width - 7)
        lines += paragraphs(visible(option.detail), width - 7, "muted") if option.detail else []
        lead = [(" ▸ " if chosen else "   ", "accent bold"), (f"{number + 1}  ", "muted")]
        return [styled(fit(line, width), "surface" * chosen) for line in indented(lines, lead)]

    def _row(self, option: Option, width: int) -> Line:
        number = [] if self._filters else [(f"{self._choices.shown.index(option) + 1}  ", "muted")]
        label = [(one_line(visible(option.label), width), "")]
        if not option.detail:
            return clip([*number, *label], width)
        detail = [(one_line(visible(option.detail), width), "muted")]
        whole_from = max(width_of(label) + 3, width - width_of(number) - width_of(detail))  # a long one starts early
        column = min(self._column, width * 3 // 5, whole_from)
        return clip([*number, *fit(clip(label, column - 2), column), *detail], width)

    def _hints(self, width: int, active: bool) -> Line:
        way_out = ("esc", "back" if self._reply else "interrupt" if self._question.call_id else "cancel")
        if not active:
            return hints(width, ("tab", "answer"), ("", "your keys still go where you were typing"), way_out)
        if self._editing:
            return hints(width, ("tab", "done"), (self._view.keys.label("editor"), "open in $EDITOR"), way_out)
        if self._reply:
            return hints(width, ("enter", "answer"), way_out)
        digits = [] if self._filters else [(f"1–{len(self._choices.shown)}", "pick")]
        scroll = [("pgup", "scroll")] if digits and self._view.transcript.blocks else []
        return hints(width, ("↑↓", "move"), ("enter", "choose"), *digits, *scroll, way_out)
