"""Vim's modes for the prompt."""

import re
from typing import Literal

from textual.widgets.text_area import Location, Selection

from tui.prompt.motions import first_letter, line_end, line_start, motion, text_object
from tui.widgets.editor import Editor

Mode = Literal["insert", "normal", "visual", "visual line"]
SELECTIONS: dict[str, Mode] = {"v": "visual", "V": "visual line"}
COMMAND = re.compile(r"([1-9]\d{0,2})?(?:([dcy])([1-9]\d{0,2})?)?(.*)", re.DOTALL)
SHORT_FORMS = {"x": "dl", "X": "dh", "D": "d$", "C": "c$", "s": "cl", "S": "cc", "Y": "yy"}
ON_A_SELECTION = {"d": "d", "x": "d", "c": "c", "s": "c", "y": "y"}
TAKE_A_LETTER = "fFtTr"
CHANGES = "iaIAoOpPrJ~"  # beside the operators, what `.` repeats


class Vim:
    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self.mode: Mode = "insert"
        self._keys = self._find = ""  # of the command so far; the last f or t
        self._yanked = ("", False)  # and whether it is whole lines
        self._change = ("", "")  # the keys of the last one, and what was then typed
        self._column = (-1, 0)  # where j or k ended, and the column that it wanted
        self._anchor: int | None = None  # where the selection or the typing began

    @property
    def takes_escape(self) -> bool:
        return self.mode != "normal" or bool(self._keys)

    def insert(self) -> None:
        self.mode, self._keys, self._anchor = "insert", "", None

    def escape(self) -> None:
        text, at, typing = self._editor.text, self._at, self.mode == "insert"
        if typing and self._anchor is not None:
            self._change = (self._change[0], text[self._anchor : at])
        self.mode, self._keys = "normal", ""
        self._go(max(line_start(text, at), at - typing))

    def press(self, key: str, letter: str) -> None:
        """`key` is the one at that place on a Latin keyboard, and `letter` what it types."""
        self._keys += letter if self._keys.endswith(tuple(TAKE_A_LETTER)) else key
        count, operator, more, rest = next(COMMAND.finditer(self._keys)).groups("")
        selects = self.mode != "normal"
        if selects and (operator := ON_A_SELECTION.get(operator or rest, "")):
            rest = "selection"
        elif rest in ("", "g", *TAKE_A_LETTER, *("ia" if operator or selects else "")):
            return
        keys, self._keys = self._keys, ""
        if not operator and rest in SHORT_FORMS:
            operator, rest = SHORT_FORMS[rest][0], SHORT_FORMS[rest][1]
        if rest[0] in "fFtT":
            self._find = rest
        elif rest in ";," and self._find:
            rest = self._find if rest == ";" else self._find[0].swapcase() + self._find[1]
            if not count and (move := motion(self._editor.text, self._at, rest, 0)) and move.to == self._at:
                count = "2"  # a `t` stopped beside the letter, so go on to the next
        if not selects and (operator in ("c", "d") or (not operator and rest[0] in CHANGES)):
            self._change = (keys, "")
        times = int(count or 1) * int(more or 1) if count or more else 0
        self._editor.history.checkpoint()
        if operator:
            self._operate(operator, "_" if rest == operator else rest, times)
        else:
            self._select(rest, times) if selects else self._command(rest, times)

    def _operate(self, operator: str, keys: str, count: int) -> None:
        text, at, lines = self._editor.text, self._at, self.mode == "visual line"
        if keys == "selection":
            start, end = min(at, self._anchor or 0), max(at, self._anchor or 0) + (not lines)
        elif keys[0] in "ia" and (span := text_object(text, at, keys)):
            start, end = span
        elif move := motion(text, at, keys, count, operator):
            start, end, lines = min(at, move.to), max(at, move.to) + (move.takes == "through"), move.takes == "lines"
            end -= keys in "bB" and start < end - (operator != "c") and text[end - 1] == "\n"  # the line break stays
        else:
            return
        self.mode, at = "normal", start
        start, end = (line_start(text, start), line_end(text, end)) if lines else (start, min(end, len(text)))
        self._yanked = (text[start:end], lines) if lines or start < end else self._yanked
        if operator == "y":
            self._go(at)
        elif operator == "c":
            self._replace(start, end, "")
            self._type_at(start)
        elif lines:  # with one of the line ends beside them
            self._replace(max(0, start - (end == len(text))), min(end + 1, len(text)), "")
            self._go(first_letter(self._editor.text, min(start, len(self._editor.text))))
        else:
            self._replace(start, end, "")
            self._go(start)

    def _select(self, keys: str, count: int) -> None:
        text, at = self._editor.text, self._at
        if SELECTIONS.get(keys) == self.mode:
            self.escape()
        elif keys in SELECTIONS:
            self.mode = SELECTIONS[keys]
            self._go(at)
        elif keys[0] in "ia" and (span := text_object(text, at, keys)):
            self._anchor = span[0]
            self._go(span[1] - 1)
        elif move := motion(text, at, keys, count):
            self._go(move.to)

    def _command(self, keys: str, count: int) -> None:
        editor, text, at, times = self._editor, self._editor.text, self._at, count or 1
        start, end = line_start(text, at), line_end(text, at)
        match keys[0]:
            case "i" | "a" | "I" | "A":
                self._type_at({"i": at, "a": min(at + 1, end), "I": first_letter(text, at), "A": end}[keys])
            case "o" | "O":
                self._replace(at := end if keys == "o" else start, at, "\n")
                self._type_at(at + (keys == "o"))
            case "v" | "V":
                self.mode, self._anchor = SELECTIONS[keys], at
            case "p" | "P" if self._yanked[1]:
                at, lines = end if keys == "p" else start, "\n".join([self._yanked[0]] * times)
                self._replace(at, at, f"\n{lines}" if keys == "p" else f"{lines}\n")
                self._go(first_letter(editor.text, at + (keys == "p")))
            case "p" | "P" if self._yanked[0]:
                self._replace(at := min(at + (keys == "p"), end), at, put := self._yanked[0] * times)
                self._go(at if "\n" in put else at + len(put) - 1)
            case "r" if at + times <= end:
                self._replace(at, at + times, keys[1] * times)
                self._go(at + times - 1)
            case "~":
                self._replace(at, last := min(at + times, end), text[at:last].swapcase())
                self._go(last)
            case "J" if end < len(text):
                joint = first_letter(text, end + 1)
                self._replace(end, joint, " " if start < end and joint < line_end(text, joint) else "")
                self._go(end)
            case "u":
                editor.action_undo()
                self._go(self._at)
            case ".":
                self._repeat(*self._change)
            case "j" | "k" if not motion(text, at, keys, count):
                editor.action_row(1 if keys == "j" else -1)  # on through the history
                self._go(self._at)
            case "j" | "k" if move := motion(text, at, keys, count):
                column = self._column[1] if self._column[0] == at else at - start
                self._go(min(line_start(text, move.to) + column, line_end(text, move.to)))
                self._column = (self._at, column)
            case _ if move := motion(text, at, keys, count):
                self._go(move.to)

    def _repeat(self, keys: str, typed: str) -> None:
        for key in keys:
            self.press(key, key)
        if self.mode == "insert":
            self._replace(self._at, self._at, typed)
            self.escape()

    @property
    def _at(self) -> int:
        return len(self._editor.get_text_range((0, 0), self._editor.cursor_location))

    def _location(self, at: int) -> Location:
        text = self._editor.text
        return text.count("\n", 0, at), at - line_start(text, at)

    def _replace(self, start: int, end: int, text: str) -> None:
        self._editor.replace(text, self._location(start), self._location(end), maintain_selection_offset=False)

    def _type_at(self, at: int) -> None:
        self.mode, self._anchor = "insert", (at := min(at, len(self._editor.text)))
        self._editor.move_cursor(self._location(at))

    def _go(self, at: int) -> None:
        """Outside insert mode the cursor stands on a letter, and not after the last."""
        text = self._editor.text
        at = max(0, min(at, len(text)))
        at = max(line_start(text, at), min(at, line_end(text, at) - 1))
        anchor = at if self.mode == "normal" else min(self._anchor or 0, len(text))
        if self.mode == "visual line":
            anchor = line_start(text, anchor) if anchor <= at else line_end(text, anchor)
        elif anchor > at:
            anchor = min(anchor + 1, len(text))
        self._editor.selection = Selection(self._location(anchor), self._location(at))
