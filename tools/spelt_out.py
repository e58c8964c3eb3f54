"""Whether a command's own text says what it did to a file, as a here-document or `echo … >>` does."""

import re

from tools.diffs import opcodes

_ESCAPES = {"n": "\n", "t": "\t"}


def spells_out(command: str, before: str, after: str) -> bool:
    """It does if every line that came or went stands in it. A formatter's lines do not, nor do those of `sed`."""
    unescaped = re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), command.replace("'\\''", "'"))

    def holds(lines: list[str]) -> bool:
        """Together or one by one. Blank lines alone are in every command, so they prove nothing."""
        whole = "\n".join(lines).strip("\n")
        return not lines or any(
            all(part.strip() and part in text for part in parts)
            for parts in ([whole], whole.split("\n"))
            for text in (command, unescaped)
        )

    old, new = before.splitlines(), after.splitlines()
    if after.startswith(before) and (added := after[len(before) :]).strip():
        return holds(added.splitlines())
    if new and holds(new):  # it wrote the whole file
        return True
    changes = [(old[a:b], new[c:d]) for kind, a, b, c, d in opcodes(old, new) if kind != "equal"]
    return bool(changes) and all(holds(gone) and holds(come) for gone, come in changes)
