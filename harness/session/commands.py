"""Slash commands. They live beside their subject and speak through events and questions, so any interface has them."""

import difflib
import re
from collections.abc import Callable, Coroutine, Iterator
from dataclasses import dataclass
from typing import Any

from harness.errors import UserError

SHAPE = re.compile(r"/([\w:?-]+)(?:\s+(.*))?", re.DOTALL)  # so a message may still begin with a path


@dataclass(frozen=True)
class Command:
    name: str
    help: str
    run: Callable[[str], Coroutine[Any, Any, None]]
    aliases: tuple[str, ...] = ()
    usage: str = ""
    exclusive: bool = False  # it changes the history or the files, so it needs the session to itself
    source: str = ""  # the kind of file that defines it, if one does


class Commands:
    def __init__(self) -> None:
        self._by_name: dict[str, Command] = {}

    def __iter__(self) -> Iterator[Command]:
        return iter(sorted(set(self._by_name.values()), key=lambda command: command.name))

    def __contains__(self, name: str) -> bool:
        return name in self._by_name

    def add(self, command: Command) -> None:
        self._by_name |= dict.fromkeys((command.name, *command.aliases), command)

    def drop(self, source: str) -> None:
        self._by_name = {name: command for name, command in self._by_name.items() if command.source != source}

    def parse(self, text: str) -> tuple[Command, str] | None:
        match = SHAPE.fullmatch(text.rstrip())
        if not match:
            return None
        if command := self._by_name.get(match[1]) or self._by_name.get(match[1].lower()):
            return command, match[2] or ""
        family, colon, member = match[1].partition(":")
        if command := self._by_name.get(family + colon):  # `/NAME:` takes the commands that are not known yet
            return command, f"{member} {match[2] or ''}".strip()
        nearest = difflib.get_close_matches(match[1], self._by_name, 1)
        advice = f"Did you mean /{nearest[0]}?" if nearest else "To send it as a message, put a space first."
        raise UserError(f"There is no command /{match[1]}. {advice}")
