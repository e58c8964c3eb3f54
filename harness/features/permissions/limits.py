"""Tests a call against rules that are not the user's permissions: a subagent's tools, and a hook's condition."""

from collections.abc import Sequence
from pathlib import Path

from agent.text import one_line
from agent.tool import Effects, ToolError
from harness.policy.rules import Rules, parse_rules
from harness.policy.shell import parts_of
from harness.session.seams import Invocation


def matches(texts: Sequence[str], root: Path, invocation: Invocation) -> bool:
    """Whether any rule covers any part of the call. A command that does not parse might be anything."""
    rules, effects = parse_rules(texts, root), invocation.effects
    if effects.command is None:
        return any(rules.match(*subject) for subject in _subjects(invocation.tool.name, effects))
    parts = parts_of(effects.command, effects.cwd or root)
    if parts is None:
        return bool(rules.of("bash"))
    spellings = (effects.command.strip(), *(text for part in parts for text in (part.text, *part.spellings)))
    return any(rules.match("bash", text) for text in spellings)


async def hold_to(texts: Sequence[str], root: Path, invocation: Invocation) -> None:
    """Refuse the call unless the rules that limit its tool cover all of it."""
    rules, effects = parse_rules(texts, root), invocation.effects
    if effects.command is None:
        subjects = _subjects(invocation.tool.name, effects)
        beyond = [str(name) for kind, name in subjects if name and rules.of(kind) and not rules.match(kind, name)]
    else:
        beyond = _commands_beyond(rules, effects.command, effects.cwd or root) if rules.of("bash") else []
    if beyond:
        raise ToolError(f"Not run: `{one_line(beyond[0])}` is beyond this subagent's limits: {', '.join(texts)}.")


def _subjects(tool: str, effects: Effects) -> list[tuple[str, object]]:
    if effects.external:
        return [("mcp", effects.external)]
    if effects.host:
        return [("fetch", effects.host)]
    kind, paths = ("edit", effects.writes) if effects.writes else ("read", effects.reads)
    return ([(tool, "")] if tool != kind else []) + [(kind, path) for path in paths]


def _commands_beyond(rules: Rules, command: str, cwd: Path) -> list[str]:
    if rules.match("bash", command.strip(), exactly=True):
        return []
    if (parts := parts_of(command, cwd)) is None:
        return [command]
    beyond = []
    for part in parts:
        if not part.words and part.writes:  # a redirect is an edit
            beyond += [f"> {path}" for path in part.writes if not rules.match("edit", path)]
        elif part.words[:1] != ("cd",) and (part.words or part.kind != "reads") and not rules.match("bash", part.text):
            beyond.append(part.text)
    return beyond
