"""Slash commands that stand for a message: the user's Markdown files, and /init."""

import functools
import re
import shlex
from collections.abc import Callable, Coroutine
from typing import Any

from agent.text import one_line
from harness.project import Checkout
from harness.session.commands import Command
from harness.session.session import Session
from harness.settings.definitions import Definition, find_definitions
from harness.settings.findings import Findings

PLACEHOLDER = re.compile(r"\$(?:ARGUMENTS\b(?:\[(\d{1,3})\])?|(\d)(?![\d]|[.,]\d))")  # $10 and $2.50 are money
INLINE_COMMAND = re.compile(r"(?:^|\s)!`[^`\n]+`")
INIT = """\
Draft AGENTS.md at the root of this repository: the notes that a coding agent needs before its first change here.

First look at the README, the build and CI files, the layout, and any AGENTS.md, CLAUDE.md, .cursorrules or \
.github/copilot-instructions.md. Then write down the commands that build, lint and test (one test too), how the \
parts fit together, and the conventions and traps that the code does not make obvious.

Include only what you have seen to be true. The file is sent with every request, so keep it under 60 lines and leave \
out general advice and file listings. If it exists, improve it with edits and keep what its authors wrote."""


def fill(template: str, arguments: str, first: int = 1) -> str:
    """In one pass, so that a `$1` among the arguments stays as it was typed. `first` is the first word's number.

    A placeholder with no argument stays as written, and arguments that have no place are added at the end.
    """
    words = _split(arguments)
    unplaced = set(range(len(words)))

    def value(match: re.Match[str]) -> str:
        if not (match[1] or match[2]):
            unplaced.clear()
            return arguments
        index = int(match[1]) if match[1] else int(match[2]) - first
        unplaced.discard(index)
        return words[index] if 0 <= index < len(words) else match[0]

    text = PLACEHOLDER.sub(value, template)
    return f"{text}\n\n{arguments}".strip() if unplaced else text


def find_commands(checkout: Checkout, findings: Findings) -> dict[str, Definition]:
    found = find_definitions(checkout, "commands", findings)
    for definition in found.values():
        findings.take(definition.path, f"the command /{definition.name}")
        name_unused(definition, findings, "disablemodelinvocation")
    return found


def name_unused(definition: Definition, findings: Findings, *obeyed: str) -> None:
    """A repository's Markdown is not reviewed for trust, so it grants nothing and runs nothing."""
    for key in definition.other_keys(("argumenthint", *obeyed)):
        if re.search("disallow|deny|read.?only", key, re.IGNORECASE) or (key == "hooks" and definition.guards_calls):
            findings.warn(definition.path, f"`{key}` is not understood, so it restricts nothing")
        else:
            findings.leave(definition.path, key)
    if INLINE_COMMAND.search(definition.body):
        findings.leave(definition.path, "!`command` (sent as text, for the model to run)")


def _split(arguments: str) -> list[str]:
    lexer = shlex.shlex(arguments, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""
    try:
        return list(lexer)
    except ValueError:  # an apostrophe is not always a quote
        return arguments.split()


def add_command(
    session: Session,
    definition: Definition,
    run: Callable[[str], Coroutine[Any, Any, None]],
    findings: Findings,
    source: str,
) -> None:
    """It never replaces a command that is already there."""
    if definition.name in session.commands:
        findings.leave(definition.path, f"the name /{definition.name}, which another command has")
    else:
        hint = one_line(str(definition.fields.get("argumenthint") or "[TEXT]"))
        session.commands.add(Command(definition.name, one_line(definition.description), run, usage=hint, source=source))


def install(session: Session, findings: Findings) -> Callable[[], None]:
    """Returns what loads them again."""

    async def send(template: str, first: int, arguments: str) -> None:
        session.turns.prompt(fill(template, arguments, first), after_turn=True)

    session.commands.add(Command("init", "Draft AGENTS.md", functools.partial(send, INIT, 1), usage="[FOCUS]"))

    def load() -> None:
        session.commands.drop("commands")
        for definition in find_commands(session.checkout, findings).values():
            first = 0 if definition.from_claude else 1
            add_command(session, definition, functools.partial(send, definition.body, first), findings, "commands")

    load()
    return load
