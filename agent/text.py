"""Outside text made harmless to a terminal."""

import re

_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]P^_X][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])")
# Direction overrides are included because they can make a command look like another one.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    """Text with no escape sequence or control character but tab and newline. Safe on each chunk of a stream."""
    return _CONTROL.sub("", _ESCAPE.sub("", text))


def visible(text: str) -> str:
    """Like `plain`, but spelling out what it would remove: for a command or diff that a person must judge."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def settled(output: str) -> str:
    """A program's output as a terminal would leave it: no colours, and only the last redraw of each line."""
    if "\r" in output:
        output = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in output.split("\n"))
    return plain(output)


def one_line(text: str, width: int = 100) -> str:
    line = " ".join(plain(text[: width * 8]).split())
    return line if len(line) <= width else line[: width - 1] + "…"
