"""Cell text, which is what `read` shows of a notebook, spelt as the notebook's JSON has it."""

import json
import re

_SOURCE_INDENT = re.compile(r'"source": \[(\n[ \t]*)"')


def is_valid(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


def respell(notebook: str, old: str, new: str) -> tuple[str, str]:
    """`old` and `new` as they would stand in the file, or unchanged if `old` is not cell text."""
    indent = _SOURCE_INDENT.search(notebook)
    # Writers differ: a source is a list of lines or one string, and other scripts are escaped or not.
    for line_break in (f'\\n",{indent[1] if indent else " "}"', "\\n"):
        for ascii_only in (False, True):
            spelt_old, spelt_new = (
                line_break.join(json.dumps(line, ensure_ascii=ascii_only)[1:-1] for line in text.split("\n"))
                for text in (old, new)
            )
            if spelt_old in notebook:
                in_one_string = not re.search(r'"source": ?\[', notebook)
                return spelt_old, json.dumps(new, ensure_ascii=ascii_only)[1:-1] if in_one_string else spelt_new
    return old, new
