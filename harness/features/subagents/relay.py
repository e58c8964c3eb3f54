"""Stands where a subagent's interface would be, and passes to the parent what its user must see."""

import asyncio
from collections.abc import Callable

from msgspec.structs import replace

from agent.events import CallBegan, ReplyBegan
from agent.text import one_line
from harness.events import Answer, Event, MetersChanged, Question
from harness.log.entries import Charge, Item, Notice
from harness.session.session import Session


class Relay:
    def __init__(self, parent: Session, name: str, progress: Callable[[str], None]) -> None:
        self._parent, self._name = parent, name
        self.interactive = parent.events.interactive
        self.began = asyncio.Event()  # its prefix is now in the cache, or never will be
        self._progress = progress

    def emit(self, event: Event) -> None:
        match event:
            case ReplyBegan():
                self.began.set()
            case Charge():
                self._parent.append(replace(event, agent=self._name))
            case Notice(level="warning" | "error"):
                self._parent.append(replace(event, text=f"{self._name}: {event.text}"))
            case CallBegan():
                self._progress(f"{event.name} {one_line(event.title)}\n")
            case Item():
                self._parent.emit(MetersChanged())

    async def ask(self, question: Question) -> Answer | None:
        return await self._parent.ask(replace(question, agent=self._name))
