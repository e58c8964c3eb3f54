"""Outside text made harmless, and figures made short."""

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


def encodable(text: str) -> str:
    """Text without the lone surrogates that odd file names and arguments bring, which JSON cannot carry."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def one_line(text: str, width: int = 100) -> str:
    line = " ".join(plain(text[: width * 8]).split())
    return line if len(line) <= width else line[: width - 1] + "…"


def fence_for(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])


def fenced(text: str, language: str = "") -> str:
    """Outside text for a reader of Markdown, in a fence that nothing in it can close."""
    text = plain(text).rstrip("\n")
    fence = fence_for(text, 3)
    return f"{fence}{language}\n{text}\n{fence}"


def show_tokens(count: float) -> str:
    if abs(count) < 1000:
        return str(round(count))
    size, unit = (count / 1e6, "M") if abs(count) >= 999_500 else (count / 1e3, "k")
    return f"{size:.{0 if abs(size) >= 100 else 1}f}".removesuffix(".0") + unit


def show_bytes(count: int) -> str:
    for size, unit in ((1e9, "GB"), (1e6, "MB"), (1e3, "KB")):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count} B"


def show_dollars(dollars: float | None) -> str:
    if dollars is None:
        return "$?"
    size = abs(dollars)
    if 0 < dollars < 0.00005:
        return "<$0.0001"
    return f"{'-' if dollars < 0 else ''}${size:.{2 if size >= 10 or not size else 3 if size >= 0.01 else 4}f}"
