"""Vim's motions and text objects, on a text and an index into it."""

import re
from typing import Literal, NamedTuple

WORDS = {True: re.compile(r"\w+|[^\w\s]+|^$", re.MULTILINE), False: re.compile(r"\S+|^$", re.MULTILINE)}  # by "small"
BRACKETS = {key: pair for pair, keys in {"()": "()b", "[]": "[]", "{}": "{}B", "<>": "<>"}.items() for key in keys}


class Motion(NamedTuple):
    to: int
    takes: Literal["before", "through", "lines"] = "before"  # what an operator gets


def line_start(text: str, at: int) -> int:
    return text.rfind("\n", 0, at) + 1


def line_end(text: str, at: int) -> int:
    return (text + "\n").index("\n", at)


def first_letter(text: str, at: int) -> int:
    end = line_end(text, at)
    return end - len(text[line_start(text, at) : end].lstrip())


def motion(text: str, at: int, keys: str, count: int, operator: str = "") -> Motion | None:
    """`count` is 0 if none was typed. None if the keys are no motion, or it cannot be made."""
    times, start, end = count or 1, line_start(text, at), line_end(text, at)
    starts, row = [0, *(found.end() for found in re.finditer("\n", text))], text.count("\n", 0, at)
    below = starts[min(row + times - 1, len(starts) - 1)]
    match keys[0]:
        case "h":
            return Motion(max(start, at - times))
        case "l" | " ":
            return Motion(min(end, at + times))
        case "0" | "^":
            return Motion(start if keys == "0" else first_letter(text, at))
        case "$":
            return Motion(line_end(text, below))
        case "_":
            return Motion(max(at, below), "lines")
        case "j" | "k":
            to = starts[max(0, min(row + (times if keys == "j" else -times), len(starts) - 1))]
            return Motion(min(to + at - start, line_end(text, to)), "lines") if to != start else None
        case "g" | "G" if keys in ("gg", "G"):
            return Motion(first_letter(text, starts[min(count or int(keys == "gg"), len(starts)) - 1]), "lines")
        case "f" | "t":
            ahead = [index for index in range(at + 1, end) if text[index] == keys[1]][times - 1 :]
            return Motion(ahead[0] - (keys[0] == "t"), "through") if ahead else None
        case "F" | "T":
            behind = [index for index in reversed(range(start, at)) if text[index] == keys[1]][times - 1 :]
            return Motion(behind[0] + (keys[0] == "T")) if behind else None
        case "w" | "W" | "b" | "B" | "e" | "E":
            return _by_words(text, at, keys, times, operator)
    return None


def text_object(text: str, at: int, keys: str) -> tuple[int, int] | None:
    around, start, end = keys[0] == "a", line_start(text, at), line_end(text, at)
    if pair := BRACKETS.get(keys[1]):
        opened = []
        for index, letter in enumerate(text):
            if letter == pair[0]:
                opened.append(index)
            elif letter == pair[1] and opened and (first := opened.pop()) <= at <= index:
                return first + (not around), index + around
        ahead = text.find(pair[0], at + 1, end)
        return text_object(text, ahead, keys) if ahead >= 0 else None
    quote = re.escape(keys[1]) * (keys[1] in "'\"`")
    pattern = {"w": r"\w+|[^\w\s]+|\s+", "W": r"\S+|\s+"}.get(keys[1]) or (quote and f"{quote}.*?{quote}")
    found = next((each for each in re.compile(pattern).finditer(text, start, end) if each.end() > at), None)
    if not (pattern and found):
        return None
    first, last = found.span()
    if not around:
        return first + bool(quote), last - bool(quote)
    if found[0].isspace() and (word := WORDS[keys[1] == "w"].match(text, last)):
        return first, word.end()
    after, before = text[last:end], text[start:first].rstrip()
    spaces = len(after) - len(after.lstrip())
    return (first, last + spaces) if spaces or not before else (start + len(before), last)


def _by_words(text: str, at: int, key: str, times: int, operator: str) -> Motion:
    words = list(WORDS[key.islower()].finditer(text))
    changes_word = operator == "c" and key in "wW" and bool(text[at : at + 1].strip())  # which leaves the space
    if key in "eE" or changes_word:
        ends = [word.end() - 1 for word in words if word[0] and word.end() - 1 > at - changes_word]
        return Motion([*ends, len(text) - 1][min(times - 1, len(ends))], "through")
    if key in "bB":
        return Motion([0, *(word.start() for word in words if word.start() < at)][-times:][0])
    to = [*(word.start() for word in words if word.start() > at), len(text)][:times][-1]
    line_break = (
        re.search(r"\n[ \t]*\Z", text[at:to]) if operator else None
    )  # it stays, unless an empty line is deleted
    return Motion(at + line_break.start() if line_break and (line_break.start() or operator == "c") else to)
