"""The one way into the window. It applies each source's budget, stores what it cuts, and says how to get the rest."""

import asyncio
import itertools
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from agent.figures import show_bytes
from agent.messages import Block, Image, Message, Text, ToolCall, ToolResult, user_text
from agent.text import settled
from agent.tool import Output, Page, PrintedSource
from harness.log.entries import FileView, Item, Source
from harness.log.tokens import CALL_TOKENS, message_tokens, text_tokens
from harness.window.excerpt import excerpt
from harness.window.markers import not_shown
from harness.window.pages import render_page
from harness.window.passages import as_read, longest_view, printed_view
from harness.window.prefix import SystemSection
from harness.window.rereads import find_repeats, wants_full_text
from harness.window.size import Window
from harness.window.store import Store
from harness.window.tokenizer import densities, has_vocabulary
from tools.encoding import SAMPLE_BYTES, Form, is_binary

LOADED_BYTES = 1_000_000  # up to here, output may still fit once its progress redraws are gone
NEAR_GATE = 0.7  # the plain estimate can be this far under on unusual text
SHORT_FRAME = 200  # tokens; a head and foot within this are no longer than the pointers that would stand for them
DIFF_CHARACTERS = 20_000  # of a diff that is logged for the screen


class Body(NamedTuple):
    text: str
    pointer: str | None = None
    saved: int = 0
    summary: str = ""


def make_item(source: Source, text: str, call_id: str | None = None, *, is_error: bool = False) -> Item:
    """An item from text that is already within its budget."""
    message = Message("user", (ToolResult(call_id, text, is_error) if call_id else Text(text),))
    return Item(source, message, message_tokens(message))


class Gate:
    def __init__(self, window: Window, store: Store) -> None:
        self.history, self.window, self.store = window.history, window, store

    async def result(self, call: ToolCall, result: Output | Page, title: str, room: int) -> Item:
        """A call's result, within its source's budget and the `room` that its step has left."""
        room -= CALL_TOKENS
        if isinstance(result, Page):
            item = await self.page(result, self._in_view(result), room, call.id)
        elif result.pages:
            item = await self._pages(result, room, call.id)
        elif paged := await self._printed_page(result, room, call.id):
            item = paged
        else:
            item = await self.output(result.source, result, f"{call.name} {title}", room, call)
            item = replace(item, view=_written(call, result, title) or printed_view(result, item.message.text))
        return replace(item, title=title)

    async def page(self, page: Page, in_view: list[Item], room: int, call_id: str | None = None) -> Item:
        if Path(page.path).parent == self.store.folder:
            page = replace(page, lines=[settled(line) for line in page.lines])
        page = self._masked_page(page)
        whole = "\n".join(page.lines)
        size = text_tokens(whole)
        room = min(room, self.window.allowance(self.window.budgets.read))
        if size > room * NEAR_GATE and has_vocabulary():
            room = int(room / await self._density(whole))
        repeats = find_repeats(self.history, in_view, page)
        rendered = render_page(page, repeats, room)
        hidden = (bool(span.source) for span in rendered.view.spans for _ in range(span.count))
        repeated = itertools.compress(page.lines, hidden)
        item = make_item("file", rendered.text, call_id)
        return replace(item, view=rendered.view, summary=rendered.summary, saved=text_tokens("\n".join(repeated)))

    async def attached_page(self, page: Page, characters: int, room: int, about: str) -> tuple[Item, bool]:
        """The start of an attached file, with `about` beneath it; and whether that is all of the file."""
        if_cut = f"{about}. The above is its start; search finds passages in all of it."
        ends = itertools.accumulate(len(line) + 1 for line in page.lines)
        count = max(1, sum(end <= characters + 1 for end in ends))
        start = replace(page, lines=page.lines[:count], more=page.more or count < len(page.lines))
        item = await self.page(start, self.history.branch.items, room - text_tokens(if_cut))
        whole = bool(item.view and item.view.count == len(page.lines) and not page.more and not page.clipped)
        message = user_text(f"{item.message.text}\n{about + '.' if whole else if_cut}")
        return replace(item, source="attachment", message=message, tokens=message_tokens(message)), whole

    async def output(
        self, source: Source, output: Output, origin: str, room: int | None = None, call: ToolCall | None = None
    ) -> Item:
        tokens, characters = self._limits(source)
        budgets, printed = self.window.budgets, output.printed or PrintedSource(frozenset(), 0, None, False)
        if printed.characters:  # source has a read's budget, and the rest of the output keeps its own
            tokens = max(tokens, self.window.allowance(budgets.read))
            characters = max(characters, min(characters + printed.characters, budgets.read_bytes))
        mask = self.store.masker.text
        output = replace(output, head=mask(output.head), foot=mask(output.foot))
        tokens = tokens if room is None else min(tokens, room)
        if text_tokens(output.head + output.foot) > tokens // 2 and not output.body:
            output = replace(output, head="", body=f"{output.head}\n{output.foot}".strip(), foot="")
        elif text_tokens(output.head + output.foot) > (most := max(tokens // 2, SHORT_FRAME)):
            head, foot = [(await self.fit(part, origin, most // 2)).text for part in (output.head, output.foot)]
            output = replace(output, head=head, foot=foot)
        tokens -= text_tokens(output.head + output.foot)
        succeeded = output.exit_code == 0 and not output.is_error
        if_cut = budgets.success_characters + printed.characters if succeeded else None
        tool = call.name if call else ""
        body = await self.fit(
            output.body, origin, tokens, characters, if_cut=if_cut, source=source, tool=tool, source_rows=printed.rows
        )
        images, left_out = self._images(output.images, room)
        text = "\n".join(part for part in (output.head, body.text, output.foot, left_out) if part)
        text = text if text.strip() else "(no output)"
        blocks: tuple[Block, ...] = (
            (ToolResult(call.id, text, output.is_error, images),) if call else (Text(text), *images)
        )
        message = Message("user", blocks)
        return Item(
            source,
            message,
            message_tokens(message),
            summary=" · ".join(filter(None, (output.summary, body.summary))),
            diff=self._diff(output),
            pointer=body.pointer,
            saved=body.saved,
            changes=output.changes,
        )

    async def fit(
        self,
        value: str | bytes | Path,
        origin: str,
        tokens: int,
        characters: int = LOADED_BYTES,
        *,
        if_cut: int | None = None,
        source: Source = "user",
        tool: str = "",
        source_rows: frozenset[int] = frozenset(),
    ) -> Body:
        """The value if it fits; otherwise its head and tail, in at most `if_cut` characters, and a pointer to it."""
        mask = str if source == "user" else self.store.masker.text  # a key that the user types is meant to be used
        loaded = value
        if isinstance(value, Path):
            with value.open("rb") as file:
                loaded = file.read(LOADED_BYTES + 1)
        assert not isinstance(loaded, Path)
        binary = isinstance(loaded, bytes) and is_binary(loaded)
        text = loaded.decode(Form.of(loaded).codec, "replace") if isinstance(loaded, bytes) else loaded
        if not binary and len(loaded) <= LOADED_BYTES:
            text = settled(text).rstrip("\n") if source in ("output", "report") else text
            if len(text) <= characters and text_tokens(text := mask(text)) <= tokens:
                if isinstance(value, Path):
                    value.unlink()
                return Body(text)
        stored = self.store.put(value, origin[:120], tool.lower())
        if binary:
            shown = not_shown(f"binary data, stored as {stored.label}. Pass the pointer to a tool")
        else:
            path, characters = self.store.file(stored.pointer), min(characters, if_cut or characters)
            shown = await asyncio.to_thread(
                excerpt, stored, path, characters, tokens, with_errors=source != "rules", source_rows=source_rows
            )
            if len(loaded) <= min(LOADED_BYTES, len(shown)):  # in very little room, the marker can outgrow the text
                return Body(mask(text))
        sample = text[:SAMPLE_BYTES]
        whole = int(text_tokens(sample) * stored.size / max(1, len(sample.encode(errors="replace"))))
        summary = f"{show_bytes(stored.size)} stored as {stored.pointer}"
        return Body(mask(shown), stored.pointer, max(0, whole - text_tokens(shown)), summary)

    def system_section(self, section: SystemSection) -> SystemSection:
        """Rule files and the like keep to their own budgets, but are masked like all else."""

        async def masked(window: int) -> str:
            return await asyncio.to_thread(self.store.masker.text, await section(window))  # it may search for secrets

        return masked

    def _in_view(self, page: Page) -> list[Item]:
        return [] if wants_full_text(self.history.branch, page.path) else self.history.branch.items

    async def _pages(self, output: Output, room: int, call_id: str) -> Item:
        """Each in turn, within one read's budget."""
        foot, parts = self.store.masker.text(output.foot), list[Item]()
        room = min(room, self.window.allowance(self.window.budgets.read)) - text_tokens(foot)
        for done, page in enumerate(output.pages, 1):
            held_back = min(SHORT_FRAME * (len(output.pages) - done), room // 2)
            parts.append(await self.page(replace(page, outline=None), [], room - held_back))
            room -= parts[-1].tokens
        item = make_item("output", "\n".join(filter(None, [*(part.message.text for part in parts), foot])), call_id)
        return replace(item, view=longest_view(parts), summary=", ".join(part.summary for part in parts))

    async def _printed_page(self, output: Output, room: int, call_id: str) -> Item | None:
        """Printed source as a read, if a read would leave lines out. Otherwise it stays as it was printed."""
        if not (page := as_read(output, self.window.budgets)):
            return None
        item = await self.page(page, self._in_view(page), room, call_id)
        if item.view and item.view.count == len(page.lines) and not item.view.relies_on and not page.more:
            return None
        if isinstance(output.body, Path):
            output.body.unlink()
        summary = " · ".join(filter(None, (output.summary, item.summary)))
        return replace(item, summary=summary, diff=self._diff(output), changes=output.changes)

    def _diff(self, output: Output) -> str:
        masker = self.store.masker
        return masker.text(output.diff[: DIFF_CHARACTERS + masker.reach])[:DIFF_CHARACTERS]

    def _masked_page(self, page: Page) -> Page:
        mask, outline = self.store.masker.text, page.outline
        lines = mask("\n".join(page.lines)).split("\n") if page.lines else []
        return replace(page, lines=lines, outline=(lambda first: mask(outline(first))) if outline else None)

    def _limits(self, source: Source) -> tuple[int, int]:
        budgets, allowance = self.window.budgets, self.window.allowance
        if source == "rules":
            return allowance(budgets.read), budgets.rules_characters
        if source in ("output", "note"):
            return allowance(budgets.result), budgets.result_characters
        return allowance(budgets.report if source == "report" else budgets.read), LOADED_BYTES

    def _images(self, images: tuple[Image, ...], room: int | None) -> tuple[tuple[Image, ...], str]:
        if images and not self.window.pin.model.images:
            return (), not_shown("an image, since this model takes none")
        most = self.window.allowance(self.window.budgets.step) if room is None else room
        kept = images
        while kept and message_tokens(Message("user", kept)) > most:
            kept = kept[:-1]
        return kept, not_shown(f"{len(images) - len(kept)} image(s), past the budget") if kept != images else ""

    async def _density(self, text: str) -> float:
        """How dense the text is beside the window's, whose real size is known."""
        known = "\n".join([*self.window.pin.system, *(item.message.text for item in self.history.branch.items)])
        found = await densities([text, known])
        return found[0] / found[1] if found else 1.0


def _written(call: ToolCall, output: Output, name: str) -> FileView | None:
    """A file that the model has just written out in full is in view too."""
    if len(output.changes) != 1 or not output.changes[0].whole:
        return None
    if not isinstance(msgspec.json.decode(call.arguments).get("content"), str):
        return None
    return FileView(output.changes[0].path, name, 1, written=True)
