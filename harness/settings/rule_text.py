"""Permission rules as text: moved from one folder to another, and translated from Claude Code's."""

import difflib
import os
import re
from pathlib import Path

from tools.generated import GENERATED

TOOLS_ONLY = " tools only"  # after a path rule: it binds the model's calls, and not the programs that they start
MOST_BRACES = 4  # each pair multiplies the rules
_PATH_RULE = re.compile(rf"\s*(read|edit)\s*\(\s*(.*\S)\s*\)({TOOLS_ONLY})?\s*", re.IGNORECASE | re.DOTALL)
_CLAUDE_RULE = re.compile(r"\s*([\w.*-]+)\s*(?:\((.*)\))?\s*", re.DOTALL)

# Claude Code's tools in lower case, and ours that does each one's job.
CLAUDE_TOOLS = {
    **{name: name for name in ("bash", "read", "edit", "write", "grep", "task")},
    **dict.fromkeys(("ls", "notebookread"), "read"),
    **dict.fromkeys(("multiedit", "notebookedit"), "edit"),
    **dict.fromkeys(("bashoutput", "killshell", "killbash"), "job"),
    "glob": "grep",
    "askuserquestion": "ask",
    "agent": "task",
    "todowrite": "todo",
    "webfetch": "fetch",
}
# People deny these to save tokens. Hidden from programs too, they would break every build.
_GENERATED = re.compile(
    rf"(?:^|/)(?:{'|'.join(map(re.escape, GENERATED))}|\.?venv|vendor|dist|build|target|out|bin|obj|coverage|Pods"
    r"|\.(?:git|next|nuxt|gradle|turbo|\w*cache))(?:/\*{0,2})*$|[.-]lock(?:\.\w+)?$|\.(?:pyc|min\.js|map|log)$"
)


def literal(text: object) -> str:
    """The pattern that matches this text and no other."""
    return re.sub(r"\*|\\(?=[*\\])", r"\\\g<0>", str(text))


def matches_anywhere(pattern: str) -> bool:
    """As in .gitignore, a path with no slash matches at any depth."""
    return "/" not in pattern and pattern not in ("~", ".", "..")


def anchored(rule: str, folder: Path, root: Path) -> str:
    """A rule whose path starts in `folder`, as one that means the same from `root`."""
    parts = _PATH_RULE.fullmatch(rule)
    if not parts or folder == root or parts[2].startswith(("/", "~")):
        return rule
    depth = "**" if matches_anywhere(parts[2]) else ""
    path = os.path.normpath(os.path.join(literal(os.path.relpath(folder, root)), depth, parts[2]))
    return f"{parts[1]}({'./' if matches_anywhere(path) else ''}{path}){parts[3] or ''}"


def for_worktree(rule: str, root: Path, top: Path, worktree: Path) -> str | None:
    """What a restriction of a session at `root`, under `top`, needs beside it to hold in both trees."""
    parts = _PATH_RULE.fullmatch(rule)
    if not parts or parts[3]:
        return None
    if (path := os.path.expanduser(parts[2])).startswith("/"):
        inside = path.startswith(f"{literal(top)}/")
        return f"{parts[1]}({literal(worktree)}{path.removeprefix(literal(top))})" if inside else None
    path = re.sub(r"^\*\*/|/\*\*$", "", path)
    whole = Path(os.path.normpath(root / path))
    too_wide = "*" in path or top.is_relative_to(whole) or worktree.is_relative_to(whole)  # it would hide git too
    return None if too_wide else f"{parts[1]}({literal(whole)})"


def from_claude(text: str, *, restricts: bool, slash: str = ".") -> list[str] | None:
    """Our rules for one of Claude Code's: none for a tool that we lack, and None if it cannot be followed.

    Where we have no exact match, a restriction gets wider and a permission does not. One leading slash means `slash`.
    """
    text = " ".join(text.split())
    if not (parts := _CLAUDE_RULE.fullmatch(text)) or not text.isprintable():
        return None
    name, pattern = parts[1].lower(), (parts[2] or "").strip()
    if name.startswith("mcp__"):
        server, _, tool = parts[1][5:].partition("__")
        return None if pattern.strip("*") else [f"mcp({server}.{tool or '*'})"]
    if name == "websearch":
        return ["fetch(web-search)"]
    if "*" in name or name in ("skill", "slashcommand"):
        return None
    if not (tool := CLAUDE_TOOLS.get(name, "")):
        misspelt = difflib.get_close_matches(name, CLAUDE_TOOLS, cutoff=0.8)
        return [] if re.fullmatch("[A-Z][A-Za-z]+", parts[1]) and not misspelt else None
    if pattern in ("", "*"):
        if restricts:
            return ["edit(*.ipynb)" if name == "notebookedit" else tool]
        return [f"{'edit' if tool == 'write' else tool}(**)" if tool in ("read", "edit", "write") else tool]
    if tool == "bash":
        command = re.sub(r"\s*:\*$", " *", pattern).replace(r"\(", "(").replace(r"\)", ")")
        return [f"bash({command})"]
    if tool == "task":
        return [f"task({pattern.lower()})"]
    if tool == "fetch":
        host = re.sub(r"^(?:domain:)?\s*(?:\w+://)?", "", pattern)
        host, _, page = host.partition("/")
        return [f"fetch({host})"] if host and (restricts or not page.strip("*")) else None
    if tool in ("read", "grep", "edit", "write"):
        return _path_rules("read" if tool in ("read", "grep") else "edit", pattern, restricts, slash)
    return None


def _path_rules(kind: str, pattern: str, restricts: bool, slash: str) -> list[str] | None:
    if pattern.count("{") > MOST_BRACES:
        return None
    if choice := re.search(r"\{([^{}]*,[^{}]*)\}", pattern):
        before, after = pattern[: choice.start()], pattern[choice.end() :]
        each = [_path_rules(kind, before + part + after, restricts, slash) for part in choice[1].split(",")]
        return [rule for rules in each for rule in rules or ()] or None
    path = re.sub(r"(?:\?|\[[^\]/]+\])+", "*", pattern) if restricts else pattern
    if not path or path.startswith("!"):
        return None
    if path.startswith("//"):
        paths = [path[1:]]
    elif path.startswith("/"):  # its author may well have meant the disk's root
        paths = [slash + path, *([path] if restricts and re.match(r"/(?:home|Users|root)/.", path) else [])]
    else:
        paths = [f"**/{path}" if restricts and re.fullmatch(r"(?!\.+/|~|\*\*)[^/]+/(?:\*\*)?", path) else path]
    return [f"{kind}({path}){TOOLS_ONLY if restricts and _GENERATED.search(path) else ''}" for path in paths]
