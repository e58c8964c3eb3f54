"""A session's events as the protocol's updates. A saved log goes through the same code as a live turn."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from acp import schema

from agent.events import CallBegan, CallOutput, TextDelta, ThinkingDelta
from agent.fences import fenced
from agent.messages import Text, Thinking, ToolCall, ToolResult
from agent.serialize import encodable
from agent.text import one_line, settled
from harness.events import Event, ReplyDropped, Show, Waiting
from harness.log.entries import Item, Notice, Rewrite
from harness.session.interface import SessionHandle
from plimsoll.acp.content import diff_content, text_block, text_content
from tools.web import is_url

Update = Any  # the package spells out its union of twenty in each signature, and gives it no name
Kind = Literal["read", "edit", "search", "execute", "think", "fetch", "other"]

KINDS: dict[str, Kind] = {
    "read": "read",
    "edit": "edit",
    "write": "edit",
    "grep": "search",
    "search": "search",
    "bash": "execute",
    "job": "execute",
    "todo": "think",
    "task": "think",
}
PLAN_STATUS: dict[str, Literal["pending", "in_progress", "completed"]] = {
    "pending": "pending",
    "active": "in_progress",
    "done": "completed",
}
LIVE_CHARACTERS = 4_000  # of a running command's output: each update replaces the last one whole


class Transcript:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._streamed = False  # part of the coming reply has been sent
        self.open_calls: dict[str, schema.ToolCallStart] = {}
        self._output: dict[str, str] = {}

    def updates(self, event: Event) -> Iterator[Update]:
        match event:
            case TextDelta() | ThinkingDelta():
                self._streamed = True
                yield said(event.text) if isinstance(event, TextDelta) else _thought(event.text)
            case ReplyDropped() if self._streamed:
                self._streamed = False
                yield aside("The reply above was cut off, so Plimsoll has discarded it.")
            case Item(source="reply"):
                yield from self._reply(event)
            case Item() if result := event.message.result:
                yield self._result(event, result)
            case CallBegan() if event.call_id in self.open_calls:
                title = self.open_calls[event.call_id].title = one_line(f"{event.name} {event.title}", 200)
                yield progress(event.call_id, title=title, status="in_progress")
            case CallOutput() if event.call_id in self.open_calls:
                self._output[event.call_id] = (self._output.get(event.call_id, "") + event.text)[-LIVE_CHARACTERS:]
                yield progress(event.call_id, content=text_content(settled(self._output[event.call_id])))
            case Show():
                title = f"{fenced(event.title)}\n" if event.title else ""
                markdown = event.syntax == "markdown"
                yield said(f"\n\n{title}{event.text}\n\n") if markdown else aside(f"{event.title}\n{event.text}")
            case Notice():
                yield aside(event.text)
            case Waiting(until=float()):
                yield aside(event.reason)
            case Rewrite():
                yield aside(event.label)

    def replay(self, event: Event) -> Iterator[Update]:
        """The editor draws the user's message itself as it is sent, and needs it from us only later."""
        if isinstance(event, Item) and event.source == "user":
            yield schema.UserMessageChunk(session_update="user_message_chunk", content=text_block(event.message.text))
        yield from self.updates(event)

    def abandon(self) -> Iterator[Update]:
        """Ends the calls that a crash left with no result."""
        while self.open_calls:
            yield progress(self.open_calls.popitem()[0], status="failed")

    def _reply(self, item: Item) -> Iterator[Update]:
        streamed, self._streamed = self._streamed, False
        for block in item.message.blocks:
            if isinstance(block, ToolCall):
                self.open_calls[block.id] = self._start(block)
                yield self.open_calls[block.id].model_copy()
            elif isinstance(block, Text | Thinking) and block.text and not streamed:
                yield said(block.text) if isinstance(block, Text) else _thought(block.text)

    def _start(self, call: ToolCall) -> schema.ToolCallStart:
        given = json.loads(call.arguments)
        path, line, kind = given.get("path"), given.get("offset"), KINDS.get(call.name.lower(), "other")
        locations = []
        if isinstance(path, str) and is_url(path):
            kind = "fetch"
        elif isinstance(path, str) and not path.startswith("out:") and "\0" not in path:
            file = encodable(os.path.normpath(self._root / os.path.expanduser(path)))
            locations = [schema.ToolCallLocation(path=file, line=line if type(line) is int and line > 0 else None)]
        return schema.ToolCallStart(
            session_update="tool_call",
            tool_call_id=call.id,
            title=one_line(call.name),
            kind=kind,
            status="pending",
            locations=locations,
            raw_input=given,
        )

    def _result(self, item: Item, result: ToolResult) -> Update:
        start = self.open_calls.pop(result.call_id, None)
        self._output.pop(result.call_id, None)
        content = diff_content(item.changes[0].path, item.diff) if item.changes and item.paths else []
        return progress(
            result.call_id,
            title=one_line(f"{start.title.partition(' ')[0]} {item.title}", 200) if start else None,
            status="failed" if result.is_error else "completed",
            content=content or text_content(result.text),
        )


def state(session: SessionHandle) -> Iterator[Update]:
    """What the editor shows beside the transcript. Each one replaces the last of its kind."""
    meters = session.meters()
    yield schema.CurrentModeUpdate(session_update="current_mode_update", current_mode_id=meters.mode)
    entries = [
        schema.PlanEntry(content=one_line(todo.text, 500), priority="medium", status=PLAN_STATUS[todo.status])
        for todo in meters.todos
    ]
    yield schema.AgentPlanUpdate(session_update="plan", entries=entries)
    if meters.model:
        dollars, context = meters.cost.dollars, meters.context
        cost = None if dollars is None else schema.Cost(amount=dollars, currency="USD")
        yield schema.UsageUpdate(session_update="usage_update", used=context.tokens, size=context.window, cost=cost)


def commands(session: SessionHandle) -> Update:
    available = [
        schema.AvailableCommand.model_validate(
            {
                "name": command.name,
                "description": command.help,
                "input": {"hint": command.usage} if command.usage else None,
            }
        )
        for command in session.commands
    ]
    return schema.AvailableCommandsUpdate(session_update="available_commands_update", available_commands=available)


def said(markdown: str) -> Update:
    return schema.AgentMessageChunk(session_update="agent_message_chunk", content=text_block(markdown))


def aside(text: str) -> Update:
    """Words of the harness, set apart from the model's."""
    return said(f"\n\n{fenced(text.strip(chr(10)))}\n\n")


def _thought(text: str) -> Update:
    return schema.AgentThoughtChunk(session_update="agent_thought_chunk", content=text_block(text))


def progress(call_id: str, **fields: Any) -> Update:
    return schema.ToolCallProgress(session_update="tool_call_update", tool_call_id=call_id, **fields)
