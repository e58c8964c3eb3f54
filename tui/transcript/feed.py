"""Turns a session's events into blocks. It lays nothing out, so an event costs next to nothing."""

from agent.events import CallBegan, CallEnded, CallOutput, TextDelta, ThinkingDelta
from agent.messages import Text, Thinking, ToolCall
from harness.events import Event, ReplyDropped, Show
from harness.log.entries import Item, Notice, Rewind, Rewrite, TurnEnded
from harness.session.interface import SessionHandle
from tui.transcript.blocks import (
    SHOWN_CHARACTERS,
    Added,
    Remark,
    ReplyText,
    Said,
    Shown,
    Streamed,
    Thought,
    TurnTally,
    Typed,
)
from tui.transcript.calls import Call
from tui.transcript.receipts import Receipt
from tui.transcript.viewport import Block


class Feed:
    def __init__(self, session: SessionHandle) -> None:
        self._session = session
        self.blocks: list[Block] = []
        self.steps: dict[int, Block] = {}  # the first block of each reply, by its id
        self._streaming: list[Streamed] = []
        self._calls: dict[str, Call] = {}  # those with no result yet
        self._rebuild()
        if self._calls and not session.busy:
            self.blocks.append(Remark("The turn was cut off here, before this call had a result.", "warning"))

    @property
    def running(self) -> list[Call]:
        return [call for call in self._calls.values() if call.running]

    def apply(self, event: Event) -> None:
        match event:
            case TextDelta():
                self._stream(ReplyText, event.text)
            case ThinkingDelta():
                self._stream(Thought, event.text)
            case Item():
                self._item(event)
            case CallBegan() | CallOutput() | CallEnded():
                self._progress(event)
            case ReplyDropped():
                self._drop_stream()
            case Rewrite():
                self.blocks.append(Receipt(event))
            case Rewind():
                self._rebuild()
            case Notice(topic="miss"):
                self.blocks.append(Remark(event.text, "warning"))
            case Notice() | Show(title="", level="warning" | "error"):
                self.blocks.append(Remark(event.text, event.level))
            case Show():
                self.blocks.append(Shown(event))
            case TurnEnded(outcome="interrupted"):
                self.blocks.append(Remark("Interrupted."))
            case TurnEnded() if event.outcome != "done" or event.message:
                level = "error" if event.outcome == "failed" else "warning"
                self.blocks.append(Remark(event.message or f"Stopped: {event.outcome}.", level))
        if isinstance(event, TurnEnded) and event.tally:
            self.blocks.append(TurnTally(event.tally.label))

    def echo(self, typed: str) -> None:
        """A command, so that its answer does not stand alone. A skill, or one from a file, shows as its message."""
        if (parsed := self._session.commands.parse(typed)) and not parsed[0].source:
            self.blocks.append(Typed(typed.strip()))

    def _rebuild(self) -> None:
        self.blocks.clear()
        self._streaming, self._calls, self.steps = [], {}, {}
        for entry in self._session.entries:
            self.apply(entry)

    def _stream(self, kind: type[Streamed], text: str) -> None:
        if not self._streaming or type(self._streaming[-1]) is not kind:
            for earlier in self._streaming:
                earlier.growing = False
                earlier.changed()
            self._streaming.append(kind(growing=True))
            self.blocks.append(self._streaming[-1])
        self._streaming[-1].extend(text)

    def _drop_stream(self) -> None:
        while self._streaming:
            self._remove(self._streaming.pop())

    def _remove(self, block: Block) -> None:
        del self.blocks[next(at for at in reversed(range(len(self.blocks))) if self.blocks[at] is block)]

    def _item(self, item: Item) -> None:
        if item.source == "reply":
            self._reply(item)
        elif result := item.message.result:
            call = self._calls.pop(result.call_id, None) or self._new_call(Call("call"))
            call.result, call.scale, call.running, call.output = item, self._session.scale, False, ""
            call.title = item.title or call.title
            call.changed()
        elif item.source == "user":
            self.blocks.append(Said(self._session.as_typed(item)))
        else:
            self.blocks.append(Added(item, self._session.scale))

    def _reply(self, item: Item) -> None:
        """The logged reply takes the place of what was streamed, and keeps its layout where the text is the same."""
        streamed = {(type(block), block.text): block for block in self._streaming}
        self._drop_stream()
        first = len(self.blocks)
        for part in item.message.blocks:
            if isinstance(part, ToolCall):
                self._calls[part.id] = self._new_call(Call(part.name, part))
            elif isinstance(part, Text | Thinking) and part.text and not part.text.isspace():
                kind = ReplyText if isinstance(part, Text) else Thought
                block = streamed.pop((kind, part.text[:SHOWN_CHARACTERS]), None) or kind(part.text)
                block.growing = False
                block.changed()
                self.blocks.append(block)
        if len(self.blocks) > first:
            self.steps[item.id] = self.blocks[first]

    def _new_call(self, call: Call) -> Call:
        self.blocks.append(call)
        return call

    def _progress(self, event: CallBegan | CallOutput | CallEnded) -> None:
        call = self._calls.get(event.call_id)
        if isinstance(event, CallBegan):
            call = self._calls[event.call_id] = call or self._new_call(Call(event.name))
            call.title, call.running = event.title, True
        elif call is None:
            return
        elif isinstance(event, CallOutput):
            call.add_output(event.text)
        else:
            call.running = False
            if call.call is None:  # the user's own command, whose output follows as a Show
                self._remove(self._calls.pop(event.call_id))
        call.changed()
