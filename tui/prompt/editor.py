"""Text with a cursor and readline's keys: the prompt, and every field of a dialog."""

import bisect
import re
from collections import deque
from itertools import pairwise

from agent.text import plain
from tui.keys import Press
from tui.lines import TAB, Line, breaks, cells, fit, marked

UNDO_STEPS = 200
_WORD_AHEAD = re.compile(r"\W*\w*")
_BLANK_DELIMITED = re.compile(r"\s*\S*")

MOVES = {
    "left": ("left", "ctrl+b"),
    "right": ("right", "ctrl+f"),
    "word_left": ("ctrl+left", "alt+left", "alt+b"),
    "word_right": ("ctrl+right", "alt+right", "alt+f"),
    "start": ("home", "ctrl+a"),
    "end": ("end", "ctrl+e"),
}
DELETES = {
    "left": ("backspace", "shift+backspace", "ctrl+h"),
    "right": ("delete", "ctrl+d"),
    "word_left": ("alt+backspace", "ctrl+backspace"),
    "word_right": ("alt+d", "ctrl+delete", "alt+delete"),
    "blank_left": ("ctrl+w",),
    "start": ("ctrl+u",),
    "end": ("ctrl+k",),
}
UNDO_KEYS = ("ctrl+underscore", "ctrl+minus", "ctrl+slash", "ctrl+shift+minus")
_MOVE = {key: motion for motion, keys in MOVES.items() for key in keys}
_DELETE = {key: motion for motion, keys in DELETES.items() for key in keys}


class Editor:
    def __init__(self, text: str = "", *, placeholder: str = "", single_line: bool = False, secret: bool = False):
        self.text, self.cursor = text, len(text)
        self.placeholder, self._single_line, self._secret = placeholder, single_line, secret
        self.labels: dict[int, str] = {ord("\t"): " " * TAB}  # characters that are drawn as something else
        self._undo: deque[tuple[str, int]] = deque(maxlen=UNDO_STEPS)
        self._killed = ""
        self._typed_to = -1
        self._width = 80
        self._top = 0
        self._layout: tuple[str, int, list[int]] = ("", 0, [0])

    def replace(self, start: int, end: int, text: str) -> None:
        if not (start == end == self._typed_to and text.isalnum()):  # a word is undone as a whole
            self._undo.append((self.text, self.cursor))
        self.text = self.text[:start] + text + self.text[end:]
        self.cursor = start + len(text)
        self._typed_to = self.cursor if len(text) == 1 else -1

    def set(self, text: str) -> None:
        self.replace(0, len(self.text), text)

    def insert(self, text: str) -> None:
        text = typed(text)
        self.replace(self.cursor, self.cursor, text.strip("\n").replace("\n", " ") if self._single_line else text)

    def key(self, press: Press) -> bool:
        """Whether the key meant anything here."""
        if press.text:
            self.insert(press.text)
        elif press.key in _MOVE:
            self.cursor = self._reach(_MOVE[press.key])
        elif motion := _DELETE.get(press.key):
            target = self._reach(motion)
            if target == self.cursor and motion in ("start", "end"):
                target = self._reach("left" if motion == "start" else "right")
            start, end = sorted((self.cursor, target))
            self._killed = self._killed if motion in ("left", "right") else self.text[start:end]
            self.replace(start, end, "")
        elif press.key == "ctrl+y":
            self.insert(self._killed)
        elif press.key in UNDO_KEYS and self._undo:
            self.text, self.cursor = self._undo.pop()
        elif press.key in ("up", "ctrl+p", "down", "ctrl+n"):
            return self.move_rows(-1 if press.key in ("up", "ctrl+p") else 1)
        else:
            return False
        return True

    def move_rows(self, step: int) -> bool:
        starts = self._starts()
        row = bisect.bisect(starts, self.cursor) - 1
        target = max(0, min(row + step, len(starts) - 1))
        if target == row:
            return False
        column = self._measure(self.text[starts[row] : self.cursor])
        end = starts[target + 1] - 1 if target + 1 < len(starts) else len(self.text)
        self.cursor = starts[target]
        while self.cursor < end and self._measure(self.text[starts[target] : self.cursor + 1]) <= column:
            self.cursor += 1
        return True

    def draw(self, width: int, height: int = 1, *, focused: bool = True) -> list[Line]:
        if not self.text:
            line = [(self.placeholder or " ", "muted")]
            return [marked(line, 0, 1, "cursor") if focused else line]
        self._width = width - 1  # the cursor takes a cell after the last character
        starts = self._starts()
        row = bisect.bisect(starts, self.cursor) - 1
        self._top = max(0, row - height + 1, min(self._top, row, len(starts) - height))
        bounds = [*starts[self._top : self._top + height + 1], len(self.text)][: height + 1]
        lines = []
        for number, (start, end) in enumerate(pairwise(bounds), self._top):
            text = self.text[start:end].removesuffix("\n")
            if focused and number == row:
                at = self.cursor - start
                under = self._shown(text[at : at + 1]) or " "
                lines.append([*self._spans(text[:at]), (under, "cursor"), *self._spans(text[at + 1 :])])
            else:
                lines.append(self._spans(text))
        return [fit(line, width) for line in lines]

    def _spans(self, text: str) -> Line:
        pieces = re.split(f"([{''.join(map(chr, self.labels))}])", text)
        return [(self._shown(piece), "accent" if number % 2 else "") for number, piece in enumerate(pieces)]

    def _shown(self, text: str) -> str:
        return "•" * len(text) if self._secret else text.translate(self.labels)

    def _measure(self, text: str) -> int:
        return len(text) if text.isascii() and "\t" not in text else cells(self._shown(text))

    def _starts(self) -> list[int]:
        """Where each row on the screen starts."""
        if self._layout[:2] != (self.text, self._width):
            starts, at = [], 0
            for line in self.text.split("\n"):
                starts += [at + start for start in breaks(line, self._width, self._measure)]
                at += len(line) + 1
            self._layout = (self.text, self._width, starts)
        return self._layout[2]

    def _reach(self, motion: str) -> int:
        text, at = self.text, self.cursor
        match motion:
            case "left":
                return max(0, at - 1)
            case "right":
                return min(len(text), at + 1)
            case "start":
                return text.rfind("\n", 0, at) + 1
            case "end":
                return (text + "\n").index("\n", at)
            case "word_right":
                return at + _run(_WORD_AHEAD, text[at:])
        return at - _run(_WORD_AHEAD if motion == "word_left" else _BLANK_DELIMITED, text[:at][::-1])


def typed(text: str) -> str:
    """A terminal sends the line ends of a paste as carriage returns."""
    return plain(text.replace("\r\n", "\n").replace("\r", "\n"))


def _run(pattern: re.Pattern[str], text: str) -> int:
    match = pattern.match(text)
    return match.end() if match else 0
