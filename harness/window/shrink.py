"""Smaller revisions of an item, for a rewrite. Whatever they leave out can be had again."""

from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from agent.messages import Block, Message, Text, ToolCall
from agent.tool import Page
from harness.log.entries import FileView, Item
from harness.log.history import History
from harness.log.tokens import CALL_TOKENS, message_tokens
from harness.window.gate import Gate, make_item
from harness.window.markers import not_shown
from harness.window.pages import render_page
from harness.window.rereads import view_lines
from harness.window.transcript import item_text

SMALLEST_ITEM = 150  # tokens; a pointer and its framing take nearly this much
SHORT_ARGUMENT = 200  # characters; paths and commands stay, file contents go


def revised(item: Item, text: str, view: FileView | None = None, pointer: str | None = None) -> Item:
    result = item.message.result
    new = make_item(item.source, text, result.call_id if result else None, is_error=bool(result and result.is_error))
    return replace(item, message=new.message, tokens=new.tokens, view=view, pointer=pointer or item.pointer, diff="")


def repaged(history: History, item: Item, tokens: int) -> Item:
    """A read again with no stub or marker in it, cut to `tokens`."""
    view = item.view
    assert view
    try:
        lines = view_lines(history, item, {})
    except KeyError:
        return revised(item, not_shown(f"{view.name}. Read it again"))
    rendered = render_page(Page(view.path, view.name, view.first, lines, view.total, hash=view.hash), (), tokens)
    return revised(item, rendered.text, rendered.view)


async def shrunk(gate: Gate, item: Item, tokens: int) -> Item:
    """Head and tail, or a shorter page, of about `tokens`."""
    if item.tokens <= tokens:
        return item
    if item.source == "reply":
        smaller = _shrunk_reply(gate, item)
    elif (
        item.source != "output"
        and item.view
        and item.view.spans
        and gate.history.branch.seen.get(item.view.path) == item.view.hash
    ):
        smaller = repaged(gate.history, item, tokens - CALL_TOKENS)
    else:
        original = gate.history.originals.get(item.id, item)
        body = await gate.fit(original.message.text, _origin(item), tokens - CALL_TOKENS)
        lost_image = "\n" + not_shown("an image") if body.pointer is None else ""
        smaller = revised(item, body.text + lost_image, pointer=body.pointer)
    return smaller if smaller.tokens < item.tokens else item


def pointed(gate: Gate, item: Item) -> Item:
    """Nothing but a pointer."""
    if item.source == "reply":
        return _shrunk_reply(gate, item)
    stored = gate.store.put(item_text(gate.history.originals.get(item.id, item)), _origin(item))
    left = revised(item, not_shown(f"this has left the window. It is in {stored.label}"), pointer=stored.pointer)
    return left if left.tokens < item.tokens else revised(item, not_shown(stored.pointer), pointer=stored.pointer)


def with_strings(call: ToolCall, change: Callable[[str], str]) -> ToolCall:
    """The call with each string in its arguments changed."""

    def changed(value: object) -> object:
        if isinstance(value, dict):
            return {name: changed(inner) for name, inner in value.items()}
        if isinstance(value, list):
            return [changed(inner) for inner in value]
        return change(value) if isinstance(value, str) else value

    arguments = msgspec.json.encode(changed(msgspec.json.decode(call.arguments))).decode()
    return replace(call, arguments=arguments, broken=None)


def _shrunk_reply(gate: Gate, item: Item) -> Item:
    pointer = gate.store.put(item_text(gate.history.originals[item.id]), "an earlier reply").pointer

    def short(text: str) -> str:
        return (
            text[: SHORT_ARGUMENT // 2] + not_shown(f"the rest is in {pointer}") if len(text) > SHORT_ARGUMENT else text
        )

    blocks: list[Block] = []
    for block in item.message.blocks:
        if isinstance(block, ToolCall):
            blocks.append(with_strings(block, short))
        elif isinstance(block, Text):
            blocks.append(replace(block, text=short(block.text)))
    message = Message("assistant", tuple(blocks))
    return replace(item, message=message, tokens=message_tokens(message), pointer=pointer)


def _origin(item: Item) -> str:
    return f"{item.source} {item.title}".strip()
