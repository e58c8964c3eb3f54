"""Slash commands that stand for a message: the user's Markdown files, and /init."""

import functools
import re
import shlex
from collections.abc import Callable, Coroutine
from typing import Any

from agent.text import one_line
from harness.session.commands import Command
from harness.session.session import Session
from harness.settings.definitions import Definition, find_definitions

PLACEHOLDER = re.compile(r"\$(?:ARGUMENTS\b|([1-9])(?![\d]|[.,]\d))")  # $10 and $2.50 are money
INIT = """\
Draft AGENTS.md at the root of this repository: the notes that a coding agent needs before its first change here.

First look at the README, the build and CI files, the layout, and any AGENTS.md, CLAUDE.md, .cursorrules or \
.github/copilot-instructions.md. Then write down the commands that build, lint and test (one test too), how the \
parts fit together, and the conventions and traps that the code does not make obvious.

Include only what you have seen to be true. The file is sent with every request, so keep it under 60 lines and leave \
out general advice and file listings. If it exists, improve it with edits and keep what its authors wrote."""


def fill(template: str, arguments: str) -> str:
    """In one pass, so that a `$1` among the arguments stays as it was typed."""
    if not PLACEHOLDER.search(template):
        return f"{template}\n\n{arguments}".strip()
    words = dict(enumerate(_split(arguments), 1))
    return PLACEHOLDER.sub(lambda match: words.get(int(match[1]), "") if match[1] else arguments, template)


def _split(arguments: str) -> list[str]:
    lexer = shlex.shlex(arguments, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""
    try:
        return list(lexer)
    except ValueError:  # an apostrophe is not always a quote
        return arguments.split()


def add_command(session: Session, definition: Definition, run: Callable[[str], Coroutine[Any, Any, None]]) -> None:
    """It never replaces a command that is already there."""
    if definition.name not in session.commands:
        hint = one_line(str(definition.fields.get("argument-hint") or "[TEXT]"))
        session.commands.add(Command(definition.name, one_line(definition.description), run, usage=hint))


def install(session: Session) -> None:
    async def send(template: str, arguments: str) -> None:
        session.turns.prompt(fill(template, arguments), after_turn=True)

    session.commands.add(Command("init", "Draft AGENTS.md", functools.partial(send, INIT), usage="[FOCUS]"))
    found = find_definitions(session.checkout, "commands", session.events.warn)
    for definition in found.values():
        add_command(session, definition, functools.partial(send, definition.body))
