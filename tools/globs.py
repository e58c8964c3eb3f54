"""Globs as regular expressions: for file searches, permission rules and hooks."""

import re
from collections.abc import Iterable, Iterator, Mapping

from agent.tool import ToolError

# The wildcards of each kind of glob. Any other character stands for itself.
TEXT_WILDCARDS = {"*": ".*"}
PATH_WILDCARDS = {"/**": "(?:/.*)?", "**": ".*", "*": "[^/]*"}
NAME_WILDCARDS = TEXT_WILDCARDS | {"?": "."}
_FILE_WILDCARDS = PATH_WILDCARDS | {"?": "[^/]", "[": "[", "{": "(?:", "}": ")"}
_TOKEN = re.compile(r"\\[*\\]|/\*\*(?=/|$)|\*\*|\[[^\]]+\]|.", re.DOTALL)


def tokens_of(glob: str, wildcards: Mapping[str, str]) -> Iterator[str]:
    """Each wildcard, character class and single character. A backslash stays with the star that it escapes."""
    for token in _TOKEN.findall(glob):
        if token in wildcards or token[0] == "\\" or len(token) == 1 or (token[0] == "[" and "[" in wildcards):
            yield token
        else:
            yield token[0]
            yield from tokens_of(token[1:], wildcards)


def translate(tokens: Iterable[str], wildcards: Mapping[str, str]) -> str:
    parts, depth = [], 0
    for token in tokens:
        depth += (token == "{") - (token == "}") if "{" in wildcards else 0
        if token == "," and depth:
            parts.append("|")
        elif token[0] == "[":
            parts.append(token.replace("[!", "[^", 1) if len(token) > 1 else re.escape(token))
        else:
            parts.append(wildcards.get(token) or re.escape(token[-1]))
    return "".join(parts)


def compile_glob(glob: str) -> re.Pattern[str]:
    """A pattern to `search` with. It matches the end of a path, from the start of any of its parts.

    Ripgrep's own globs would bring ignored files back into a search.
    """
    glob = glob.removeprefix("./").removeprefix("**/") + ("**" if glob.endswith("/") else "")
    try:
        return re.compile(f"(?:^|/)(?:{translate(tokens_of(glob, _FILE_WILDCARDS), _FILE_WILDCARDS)})$")
    except re.error as error:
        raise ToolError(f"The glob is not valid: {error.msg}.") from None


def narrowing_options(glob: str) -> list[str]:
    """Ripgrep options that skip files whose names cannot match, and still honour ignore files."""
    folders, _, name = glob.rpartition("/")
    simple = name and "**" not in name and ":" not in name and folders.count("{") == folders.count("}")
    return [f"--type-add=wanted:{name}", "--type=wanted"] if simple else []
