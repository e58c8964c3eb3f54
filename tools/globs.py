"""File name patterns. Ripgrep's own would bring ignored files back into a search."""

import re

from agent.tool import ToolError

_TOKEN = re.compile(r"\*\*/|\*\*|\[[^\]]+\]|.", re.DOTALL)
_MEANINGS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]", "{": "(?:", "}": ")"}


def compile_glob(glob: str) -> re.Pattern[str]:
    """A pattern to `search` with. It matches the end of a path, from the start of any of its parts."""
    parts, depth = [], 0
    for token in _TOKEN.findall(glob.removeprefix("./").removeprefix("**/") + ("**" if glob.endswith("/") else "")):
        depth += (token == "{") - (token == "}")
        if token == "," and depth:
            parts.append("|")
        elif token.startswith("[") and len(token) > 1:
            parts.append(token.replace("[!", "[^", 1))
        else:
            parts.append(_MEANINGS.get(token) or re.escape(token))
    try:
        return re.compile(f"(?:^|/)(?:{''.join(parts)})$")
    except re.error as error:
        raise ToolError(f"The glob is not valid: {error.msg}.") from None


def narrowing_options(glob: str) -> list[str]:
    """Ripgrep options that skip files whose names cannot match, and still honour ignore files."""
    folders, _, name = glob.rpartition("/")
    simple = name and "**" not in name and ":" not in name and folders.count("{") == folders.count("}")
    return [f"--type-add=wanted:{name}", "--type=wanted"] if simple else []
