"""A session's state, derived from its entries one at a time."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TypeVar

from msgspec.structs import replace

from agent.messages import ToolCall
from agent.model import Effort
from harness.log.entries import Charge, Entry, Item, Limit, Pin, Prompt, Record, Rewind, Rewrite, Stored, Withdrawn
from harness.log.records import EFFORT, PINS, Topic
from harness.log.tokens import message_tokens, prefix_tokens

T = TypeVar("T")
PLAUSIBLE_SCALE = (0.7, 2.5)  # beyond this a reported size says nothing about the text that comes next


class Branch:
    """The conversation as it stands: everything here is undone by a rewind."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.items: list[Item] = []  # the window
        self.tokens = 0  # the plain estimate of `items`
        self.fold_point = 0  # the number of items that come before all that a fold could take
        self.cached_point = 0  # the same, as far as a request has asked for it to be cached
        self.rewrite: Rewrite | None = None  # the one that began this epoch
        self.last_step: Charge | None = None  # this epoch's latest answered step
        self.unanswered: dict[str, ToolCall] = {}
        self.said: list[Item] = []  # every message of the user's, in the window or not
        self.seen: dict[str, str] = {}  # path -> hash of the file when this agent last read or changed it
        self.changed: dict[str, None] = {}
        self.touched: dict[str, Item] = {}  # path -> the latest result about it; least recently used first
        self.records: defaultdict[str, list[Record]] = defaultdict(list)

    def apply(self, entry: Entry) -> None:
        self.entries.append(entry)
        match entry:
            case Item():
                self._add(entry)
            case Rewrite():
                self._rewrite(entry)
            case Charge(purpose="step", agent=None, error=None):
                self.last_step, self.cached_point = entry, min(self.fold_point, entry.sent)
            case Record():
                self.records[entry.topic].append(entry)

    @property
    def all_items(self) -> list[Item]:
        """Every item as it was first logged, in the window or not."""
        return [entry for entry in self.entries if isinstance(entry, Item)]

    @property
    def pinned(self) -> list[int]:
        """The ids of the items that the user has pinned."""
        return self.latest(PINS) or []

    @property
    def anchor(self) -> Charge | None:
        """The step whose reported size stands for the window up to it."""
        return self.last_step if self.last_step and _reports_size(self.last_step) else None

    def latest(self, topic: Topic[T]) -> T | None:
        records = self.records[topic.name]
        return topic.read(records[-1]) if records else None

    def _rewrite(self, entry: Rewrite) -> None:
        held = {item.id: item for item in self.items}
        named = (held.get(part) if isinstance(part, int) else part for part in entry.window)
        items = [item for item in named if item]
        same = common_start(self.items, items[: entry.untouched])  # fewer only in a damaged log
        self.items = items[:same] + without_thinking(items[same:])
        self.tokens = size_of(self.items)
        self.fold_point = next((at for at, item in enumerate(self.items) if _may_fold(item)), len(self.items))
        self.cached_point = self.cached_point if same >= self.cached_point else 0
        self.rewrite, self.last_step, self.unanswered = entry, None, {}
        if entry.reason == "drop":
            revised = {item.id: item for item in self.items}
            self.said = [revised.get(item.id, item) for item in self.said]

    def _add(self, item: Item) -> None:
        if self.fold_point == len(self.items) and not _may_fold(item):
            self.fold_point += 1
        self.items.append(item)
        self.tokens += item.tokens
        if item.message.role == "assistant":
            self.unanswered = {call.id: call for call in item.message.calls}
        elif result := item.message.result:
            self.unanswered.pop(result.call_id, None)
        if item.source == "user":
            self.said.append(item)
        if item.view and item.view.hash:
            self.seen[item.view.path] = item.view.hash
        for change in item.changes:
            if change.known:
                self.seen[change.path] = change.hash
            self.changed[change.path] = None
        for path in item.paths:
            self.touched.pop(path, None)
            self.touched[path] = item


class History:
    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.entries: list[Entry] = []
        self.branch = Branch()
        self.pin: Pin | None = None
        self.prefix = 0  # the plain estimate of system text and tools
        self.window = 0
        self.hard_limit = 0  # the largest prompt that the provider takes
        self.queue: dict[int, Prompt] = {}
        self.prompts: dict[int, Prompt] = {}
        self.charges: list[Charge] = []
        self.stored: dict[str, Stored] = {}
        self.originals: dict[int, Item] = {}  # each item as first logged, before any revision
        self.calls: dict[str, ToolCall] = {}
        self.records: defaultdict[str, list[Record]] = defaultdict(list)  # of all branches
        self.scale = 1.0  # reported tokens for each estimated one
        self.last_id = 0
        for entry in entries:
            self.apply(entry)

    def apply(self, entry: Entry) -> None:
        self.entries.append(entry)
        self.last_id = max(self.last_id, entry.id)
        match entry:
            case Pin():
                self.pin, self.prefix = entry, prefix_tokens(entry.system, entry.tools)
                self.window, self.hard_limit = entry.window, max(entry.window, entry.model.input_limit)
            case Limit():
                self.window = entry.window
                self.hard_limit = entry.window if entry.hard else max(self.hard_limit, entry.window)
            case Prompt():
                self.queue[entry.id] = self.prompts[entry.id] = entry
            case Withdrawn():
                self.queue.pop(entry.prompt, None)
            case Item():
                self._index(entry)
            case Rewrite():
                for part in entry.window:
                    if isinstance(part, Item) and part.id not in self.originals:
                        self._index(part)
            case Charge():
                self._charge(entry)
            case Stored():
                self.stored[entry.pointer] = entry
            case Record():
                self.records[entry.topic].append(entry)
            case Rewind():
                self.branch = self.branch_at(entry.head)
                return
        self.branch.apply(entry)

    def all(self, topic: Topic[T]) -> dict[int, T]:
        """The records of every branch, by id. A rewind does not undo these."""
        return {record.id: topic.read(record) for record in self.records[topic.name]}

    def latest(self, topic: Topic[T]) -> T | None:
        records = self.records[topic.name]
        return topic.read(records[-1]) if records else None

    @property
    def effort(self) -> Effort | None:
        """The one in force. None is the model's default."""
        return self.moved_effort or (self.pin.effort if self.pin else None)

    @property
    def moved_effort(self) -> Effort | None:
        """The latest change since the pin. Like the user's other choices, it outlasts a rewind."""
        changes = self.records[EFFORT.name]
        return EFFORT.read(changes[-1]).level if changes and self.pin and changes[-1].id > self.pin.id else None

    def scaled(self, estimate: int) -> int:
        """A plain estimate in the provider's tokens."""
        return round(estimate * self.scale)

    def tokens(self, branch: Branch | None = None) -> int:
        """The size of the window: the last reported one, plus an estimate of what has come since."""
        branch = branch or self.branch
        reported, counted = (step.usage.prompt, step.estimate) if (step := branch.anchor) else (0, 0)
        return reported + self.scaled(self.prefix + branch.tokens - counted)

    def branch_at(self, head: int) -> Branch:
        """The conversation as it stood just after entry `head`."""
        path = []
        for entry in reversed(self.entries):
            if entry.id <= head:
                if isinstance(entry, Rewind):
                    head = entry.head
                else:
                    path.append(entry)
        branch = Branch()
        for entry in reversed(path):
            branch.apply(entry)
        return branch

    def _index(self, item: Item) -> None:
        self.originals[item.id] = item
        self.last_id = max(self.last_id, item.id)
        self.queue.pop(item.prompt, None)
        for call in item.message.calls:
            self.calls[call.id] = call

    def _charge(self, charge: Charge) -> None:
        self.charges.append(charge)
        if _reports_size(charge):
            low, high = PLAUSIBLE_SCALE
            self.scale = min(max(charge.usage.prompt / charge.estimate, low), high)


def _reports_size(charge: Charge) -> bool:
    """Whether the request's reported size can stand for this agent's window."""
    is_own_step = charge.purpose == "step" and not charge.agent and not charge.error
    return is_own_step and not charge.usage.estimated and charge.estimate > 0 and charge.usage.prompt > 0


def _may_fold(item: Item) -> bool:
    return item.kind == "working_set" or (bool(item.message.calls) and item.kind != "pinned_call")


def common_start(old: Sequence[Item], new: Sequence[Item]) -> int:
    """How many items two windows begin with alike."""
    pairs = list(zip(old, new, strict=False))
    return next((at for at, (one, other) in enumerate(pairs) if one is not other and one != other), len(pairs))


def size_of(items: Iterable[Item]) -> int:
    return sum(item.tokens for item in items)


def without_thinking(items: Iterable[Item]) -> list[Item]:
    """Thinking is bound to all that came before it, so none survives a change to an earlier item."""
    kept = []
    for item in items:
        message = item.message.without_thinking()
        if message is item.message:
            kept.append(item)
        elif message.blocks:
            kept.append(replace(item, message=message, tokens=message_tokens(message)))
    return kept


def steps_of(items: Sequence[Item]) -> list[list[Item]]:
    """Each reply with all that follows it; and first, what came before any reply. History is only cut between these."""
    steps: list[list[Item]] = []
    for item in items:
        if item.source == "reply" or not steps:
            steps.append([])
        steps[-1].append(item)
    return steps
