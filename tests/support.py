"""Drives a real session against the fake provider, as an interface would."""

import asyncio
import os
import random
import subprocess
import sys
from pathlib import Path

from harness.events import Answer, Show
from harness.log.entries import Item, Notice

COMMAND = [str(Path(sys.executable).with_name("plimsoll"))]
SONNET = "anthropic/claude-sonnet-5-6"
# One model for each protocol.
MODELS = {"messages": SONNET, "responses": "openai/gpt-6.2-sol", "chat": "openai/local-model"}


class Person:
    """A frontend that keeps every event, and answers questions from `answers` (keys or Answers), else dismisses."""

    def __init__(self, interactive=True):
        self.interactive = interactive
        self.events, self.questions, self.answers, self.switched = [], [], [], []

    def emit(self, event):
        self.events.append(event)

    async def ask(self, question):
        self.questions.append(question)
        answer = self.answers.pop(0) if self.answers else None
        return Answer(answer) if isinstance(answer, str) else answer

    def switch(self, session):
        self.switched.append(inside(session, self))

    def seen(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def shown(self):
        """Everything that commands and notices told the person."""
        return "\n".join(event.text for event in self.seen(Show | Notice))

    @property
    def results(self):
        return [item.message.result for item in self.seen(Item) if item.message.result]


def inside(handle, person):
    """The session behind a front end's handle, with the person as its `frontend`."""
    handle._session.frontend, handle._session.handle = person, handle
    return handle._session


def plimsoll(*arguments, cwd, env=None, **options):
    """Run the real command."""
    options = options if "input" in options or "stdin" in options else options | {"stdin": subprocess.DEVNULL}
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=os.environ | (env or {}), capture_output=True, text=True, **options)


async def until(condition, patience_s=60):
    async with asyncio.timeout(patience_s):
        while not condition():
            await asyncio.sleep(0.005)


def varied(phrase, count):
    """As long as `phrase * count`, but not a reply that would be cut off for repeating itself."""
    return "".join(letter + phrase[1:] for letter in random.Random(0).choices("bcdfgw", k=count))


def source_lines(count, tag="a"):
    """Python in which every line is different."""
    lines = [f"    {tag}_value_{number} = compute({number}, 'north')" for number in range(1, count + 1)]
    lines[::25] = [f"def {tag}_part_{number}():" for number in range(1, count + 1, 25)]
    return lines


def write_source(path, count, tag="a"):
    lines = source_lines(count, tag)
    path.write_text("\n".join(lines) + "\n")
    return lines
