"""The record that finished steps give way to. Code writes it, and it says where each step is kept whole."""

import sys
from base64 import b64decode
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from agent.figures import first_few
from agent.messages import Message, Text, ToolCall
from agent.text import one_line
from harness.log.entries import Item
from harness.log.history import History
from harness.log.records import TODOS
from harness.log.tokens import message_tokens
from harness.window.gate import make_item
from harness.window.images import images_of
from harness.window.progress import closed_by
from harness.window.shrink import repaged
from harness.window.transcript import transcript

Keep = Callable[[str | bytes, str], str]  # stores a value under a description, and returns its pointer

HEAD = "[Plimsoll] Folded into {pointer}:"
LEGEND = "[Plimsoll] Your finished steps were folded into {pointer}. To get one back, read that with its @offset+limit:"
STAYING = ("user", "attachment", "rules", "checkpoint", "fold")
ANSWER_CHARACTERS = 600  # words beside a call are narration up to about here, and beyond it a finding or a plan
TITLE_CHARACTERS = 70
OUTCOME_CHARACTERS = 160  # of a failure's last line
NOTE_CHARACTERS = 300  # the harness's own notes fit, all but their diffs
FILES_LISTED = 20


class Recorder:
    """Turns finished items into those that stand for them. Messages and answers keep their roles."""

    def __init__(self, history: History, name: Callable[[str], str], mask: Callable[[str], str], keep: Keep) -> None:
        """`name` shortens a path."""
        self._history, self._name, self._mask, self._keep = history, name, mask, keep
        self._pinned = set(history.branch.pinned)
        self._parts: list[Item | list[str]] = []  # items that stay, and the lines between them
        self._changed: dict[str, None] = {}
        self._archive: list[str] = []
        self._lines = 0  # in the archive
        self.calls = 0

    def record(self, finished: Sequence[Item]) -> tuple[list[Item], str]:
        """The items that take the place of `finished`, and the pointer to all that left."""
        results = {item.message.result.call_id: item for item in finished if item.message.result}
        answers = _answers(finished)
        for item in finished:
            if item.source == "reply":
                self._reply(item, results, is_answer=item.id in answers)
            elif item.message.result or (item.kind == "working_set" and item.id not in self._pinned):
                continue
            elif item.source in STAYING or item.kind == "instructions" or item.id in self._pinned:
                self._stay(replace(item, kind="") if item.kind == "working_set" else item)
                self._archived(transcript([item] if item.source == "user" else []))
            elif item.kind in ("reminder", "cut_off"):
                self._archived(transcript([item]))
            else:
                about = one_line(item.message.text.removeprefix("[Plimsoll] "), NOTE_CHARACTERS)
                self._line(f"{item.source}: {about}", transcript([item]), item)
        self._close_lines()
        pointer = self._keep("".join(self._archive), "finished steps that were folded")
        items, head = [], HEAD if self._has_legend else LEGEND
        for part in self._parts:
            if not isinstance(part, Item):
                text, head = "\n".join([head.format(pointer=pointer), *part]), HEAD
                part = replace(make_item("fold", text), title="folded steps", pointer=pointer)
            items.append(part)
        return items, pointer

    @property
    def _has_legend(self) -> bool:
        return any(item.source == "fold" and not item.kind for item in self._history.branch.items)

    def _reply(self, reply: Item, results: dict[str, Item], *, is_answer: bool) -> None:
        message = reply.message
        calls = [call for call in message.calls if call.id in results]
        pinned = [call for call in calls if self._pinned & {reply.id, results[call.id].id}]
        if said := tuple(block for block in message.blocks if not isinstance(block, ToolCall)):
            self._archived(transcript([replace(reply, message=Message("assistant", said))]))
        stays = is_answer or reply.id in self._pinned or len(message.text) > ANSWER_CHARACTERS
        words = [block for block in said if isinstance(block, Text) and stays]
        if words or pinned:
            kept = Message("assistant", (*words, *pinned), message.effort)
            self._stay(replace(reply, message=kept, tokens=message_tokens(kept), kind="pinned_call" if pinned else ""))
            self._parts += [results[call.id] for call in pinned]
        for call in calls:
            if call not in pinned:
                self._call(reply, call, results[call.id])

    def _call(self, reply: Item, call: ToolCall, result: Item) -> None:
        self.calls += 1
        self._changed |= dict.fromkeys(self._name(change.path) for change in result.changes)
        # In the archive, a stub would point at text that is no longer in view.
        unstubbed = repaged(self._history, result, sys.maxsize) if result.view and result.view.relies_on else result
        whole = transcript([replace(reply, message=Message("assistant", (call,))), unstubbed])
        if call.name != "todo":
            self._line(f"{call.name} {one_line(result.title, TITLE_CHARACTERS)}{_outcome(call, result)}", whole, result)
            return
        self._archived(whole)
        branch = self._history.branch
        lists = (record for record in branch.records[TODOS.name] if reply.id < record.id < result.id)
        for todo in (todo for record in lists for todo in closed_by(branch, record)):
            self._open_lines().append(". ".join(filter(None, (f"- Done: {todo.text}", todo.conclusion))))

    def _line(self, text: str, whole: str, item: Item) -> None:
        pictures = [self._keep(b64decode(image.base64), f"an image from {item.title}") for image in images_of(item)]
        shown = f", image in {', '.join(pictures)}" if pictures else ""
        self._open_lines().append(f"- {text}{shown} {self._archived(whole)}")

    def _archived(self, text: str) -> str:
        """Where it lies in the archive. It is masked here, since masking by the store could move the lines."""
        self._archive.append(text := self._mask(text))
        first, self._lines = self._lines + 1, self._lines + text.count("\n")
        return f"@{first}+{self._lines - first}"

    def _open_lines(self) -> list[str]:
        if not self._parts or isinstance(self._parts[-1], Item):
            self._parts.append([])
        assert isinstance(self._parts[-1], list)
        return self._parts[-1]

    def _close_lines(self) -> None:
        if self._changed:
            self._open_lines().append(f"Files changed: {first_few(list(self._changed), FILES_LISTED)}")
            self._changed = {}

    def _stay(self, item: Item) -> None:
        self._close_lines()
        self._parts.append(item)


def _answers(items: Sequence[Item]) -> set[int]:
    """Replies that make no call or ask the user, and each that the user's next message follows."""
    answers, last = set[int](), 0
    for item in items:
        if item.source == "reply":
            last = item.id
            if all(call.name == "ask" for call in item.message.calls):
                answers.add(last)
        elif item.source == "user":
            answers.add(last)
    return answers


def _outcome(call: ToolCall, item: Item) -> str:
    """An answer to `ask` and the reason for a refusal are the user's words, so they stay whole."""
    result = item.message.result
    assert result
    if call.name == "ask" or (result.is_error and result.text.startswith("Not run")):
        return f": {result.text}"
    if result.is_error:
        last = next((line for line in reversed(result.text.split("\n")) if line.strip() and line != item.summary), "")
        return f": {item.summary or 'failed'}, {one_line(last, OUTCOME_CHARACTERS)}".rstrip(", ")
    is_stub = item.view and item.view.relies_on  # its summary speaks of what was in view then
    return f": {item.summary}" if item.summary and not is_stub else ""
