"""Which part of an imported conversation goes in the window. What is left out says where in the archive it is."""

import itertools
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from agent.messages import Block, Message, Text, ToolCall, ToolResult
from agent.text import one_line, settled
from harness.importing.archive import Placed
from harness.log.entries import Item
from harness.log.history import size_of, steps_of
from harness.log.tokens import message_tokens
from harness.settings.schema import Budgets
from harness.window.markers import not_shown
from harness.window.rewrite import paired
from harness.window.shrink import SHORT_ARGUMENT, with_strings

USERS_SHARE = 0.3  # of the window; more than a checkpoint keeps, since no summary of ours stands in for the rest
OLD_RESULT_CHARACTERS = 400  # an exit code or an answer to a question, and little more than a pointer takes
OLD_WORDS_CHARACTERS = 2_000  # a plan or a report of the model's
LASTING = ("user", "checkpoint")  # these stay when the step around them leaves


class Condensed(NamedTuple):
    items: list[Item]
    whole: int  # steps
    shortened: int
    verbatim: int  # messages of the user's
    partial: bool  # whether older steps were left out


def condense(held: Sequence[Placed], budgets: Budgets, window: int, mask: Callable[[str], str]) -> Condensed:
    """From the newest step back: whole ones, then ones without their bulk, then the user's words alone."""
    places = {placed.item.id: placed for placed in held}
    largest = budgets.read.of(window)

    def whole(item: Item) -> Item:
        """As far as one read may go."""
        place = places.get(item.id)
        tokens = message_tokens(item.message)
        return _cut(
            item, place, mask, place.characters * largest // tokens if place and tokens > largest else sys.maxsize
        )

    def shortened(item: Item) -> Item:
        return _cut(item, places.get(item.id), mask, OLD_WORDS_CHARACTERS, old=True)

    items = paired(_joined([placed.item for placed in held]))
    steps = steps_of([item for item in items if item.source not in LASTING])[::-1]
    room = budgets.kept_steps.of(window)
    newest = _fitting(steps, whole, room) or _fitting(steps[:1], whole, budgets.step.of(window))
    older = _fitting(steps[len(newest) :], shortened, room)
    said = [item for item in items if item.source == "user"]
    said = _messages(list(map(whole, said)), int(window * USERS_SHARE))
    summary = [whole(item) for item in items if item.source == "checkpoint"]

    kept = {_key(item): item for item in itertools.chain(*newest, *older, said, summary)}
    verbatim = sum(item.pointer is None for item in said)
    partial = len(newest + older) < len(steps)
    in_order = [kept[key] for key in map(_key, items) if key in kept]
    uncut = _replies([step for step in newest if not any(item.pointer for item in step)])
    return Condensed(_titled(in_order), uncut, _replies(newest + older) - uncut, verbatim, partial)


def _replies(steps: list[list[Item]]) -> int:
    return sum(step[0].source == "reply" for step in steps)


def _key(item: Item) -> int | str:
    """A result that was made up for an interrupted call has no id."""
    return item.message.result.call_id if item.message.result else item.id


def _joined(items: list[Item]) -> list[Item]:
    """The pieces of each reply as one."""
    joined: list[Item] = []
    for is_reply, run in itertools.groupby(items, key=lambda item: item.source == "reply"):
        pieces = list(run)
        blocks = tuple(block for piece in pieces for block in piece.message.blocks)
        joined += [replace(pieces[0], message=Message("assistant", blocks))] if is_reply else pieces
    return joined


def _fitting(steps: list[list[Item]], form: Callable[[Item], Item], room: int) -> list[list[Item]]:
    fitting = []
    for step in steps:
        step = list(map(form, step))
        if (room := room - size_of(step)) < 0:
            break
        fitting.append(step)
    return fitting


def _messages(said: list[Item], room: int) -> list[Item]:
    """The first, which set the task, and then the newest first. A paste that does not fit holds up no other."""
    kept = []
    for item in [*said[:1], *reversed(said[1:])]:
        if item.tokens <= room:
            kept.append(item)
            room -= item.tokens
    return kept


def _cut(item: Item, place: Placed | None, mask: Callable[[str], str], most: int, *, old: bool = False) -> Item:
    """With no text of over `most` characters. An old item also loses its result and the bulk of its arguments."""
    where = not_shown(f"it is whole in {place.pointer}, from line {place.line}") if place else ""

    def ends(text: str, size: int = most) -> str:
        text = text if item.source == "user" else mask(text)  # as at the gate, and before a cut could halve a secret
        return text if len(text) <= size else f"{text[: size // 2]}\n{where}\n{text[-(size // 2) :]}"

    blocks: list[Block] = []
    for block in item.message.blocks:
        match block:
            case ToolResult() if old and len(block.text) > OLD_RESULT_CHARACTERS:
                blocks.append(replace(block, text=where))
            case ToolResult():
                blocks.append(replace(block, text=ends(settled(block.text))))
            case ToolCall():
                blocks.append(with_strings(block, lambda text: ends(text, SHORT_ARGUMENT if old else most)))
            case Text():
                blocks.append(Text(ends(block.text)))
    message = Message(item.message.role, tuple(blocks))
    pointer = place.pointer if place and where in message.text else None
    return replace(item, message=message, tokens=message_tokens(message), pointer=pointer)


def _titled(items: list[Item]) -> list[Item]:
    """A result is known by its call's first text argument, which is mostly the path or the command."""
    titles = {
        call.id: next(
            (one_line(value) for value in msgspec.json.decode(call.arguments).values() if isinstance(value, str)), ""
        )
        for item in items
        for call in item.message.calls
    }
    return [replace(item, title=titles[result.call_id]) if (result := item.message.result) else item for item in items]
