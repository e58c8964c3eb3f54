"""The log format: one JSON object a line. Users keep these files, so a change here must still read the old ones."""

from typing import Any, Literal

from msgspec import Struct

from agent.figures import counted, show_bytes, show_cost, show_dollars, show_tokens
from agent.messages import Message
from agent.model import Effort, Model, Tier, Usage
from agent.provider import Purpose
from agent.tool import Change, ToolSpec
from harness.errors import Outcome

FORMAT = 3  # migrate.py reads the earlier ones

Source = Literal["user", "reply", "file", "output", "report", "attachment", "rules", "note", "checkpoint", "fold"]
# Items that the harness wrote and has to find again. A title is only for people to read.
ItemKind = Literal["", "summary", "folded_step", "cut_off", "reminder", "instructions", "working_set", "pinned_call"]
NoticeTopic = Literal[
    "", "miss", "fallback", "adapted", "denied", "cap", "cut", "refresh", "undo", "sandbox", "attachment", "until"
]
Level = Literal["info", "warning", "error"]
# Sweeps are only in older logs.
Reason = Literal["checkpoint", "fold", "drop", "correction", "repair", "switch", "restart", "sweep"]


class _Entry(Struct, frozen=True, omit_defaults=True, kw_only=True, tag_field="type"):
    id: int = 0  # the log sets both
    at: float = 0.0


class Header(_Entry, frozen=True, tag="session"):
    format: int
    session: str
    root: str
    parent: str | None = None  # the session that this one is a subagent or a fork of
    agent: str | None = None  # the kind of subagent


class Pin(_Entry, frozen=True, tag="pin"):
    """All that comes before the messages in a request. A later one begins a restart, or a fork onto another model."""

    model: Model
    window: int
    system: tuple[str, ...]
    tools: tuple[ToolSpec, ...]
    tier: Tier | None = None
    effort: Effort | None = None


class Limit(_Entry, frozen=True, tag="limit"):
    """A new working window: the user's choice or, if `hard`, what the provider said that it takes."""

    window: int
    hard: bool = False


class Prompt(_Entry, frozen=True, tag="prompt"):
    """A message as typed, logged at once. It waits in the queue until an item delivers it or it is withdrawn."""

    text: str
    after_turn: bool = False  # otherwise it steers the running turn at its next step


class Withdrawn(_Entry, frozen=True, tag="withdrawn"):
    prompt: int


class Span(Struct, frozen=True, array_like=True):
    """Consecutive lines of a view: rows of the item's own text, or lines of the earlier item `source`'s view."""

    start: int
    count: int
    source: int = 0


class FileView(Struct, frozen=True, omit_defaults=True):
    """Which lines of a file an item puts before the model."""

    path: str
    name: str
    first: int
    spans: tuple[Span, ...] = ()
    total: int | None = None
    hash: str | None = None
    written: bool = False  # the lines are the `content` argument of the call that this item answers

    @property
    def count(self) -> int:
        return sum(span.count for span in self.spans)

    @property
    def relies_on(self) -> set[int]:
        return {span.source for span in self.spans if span.source}


class Item(_Entry, frozen=True, tag="item"):
    """One message of the window, exactly as it is sent. The other fields never reach the model."""

    source: Source
    message: Message
    tokens: int  # the plain estimate
    title: str = ""
    summary: str = ""
    diff: str = ""
    prompt: int = 0  # the prompt that it delivers
    pointer: str | None = None  # where the whole value is, when the message holds a part
    saved: int = 0  # tokens kept out by a stub, markers or a pointer
    view: FileView | None = None
    paths: tuple[str, ...] = ()  # files that the call read or meant to change
    changes: tuple[Change, ...] = ()
    kind: ItemKind = ""
    rule_file: str = ""  # the nested rule file that it holds


class Rewrite(_Entry, frozen=True, tag="rewrite"):
    """The one operation that changes history. It starts a new epoch, and drops the thinking that it invalidates."""

    reason: Reason
    window: tuple[int | Item, ...]  # an id keeps that item; an item is new, or revises the one with its id
    before: int  # tokens
    after: int
    dollars: float | None = None  # summary requests, plus writing the new window to the cache
    archive: str | None = None  # pointer to all that left
    left: dict[str, int] = {}  # tokens that left, by source
    detail: str = ""
    remembered: tuple[str, ...] = ()  # facts added to project memory
    untouched: int = 0  # how many items at the start are as they were, thinking included
    step_saving: float | None = None  # dollars, on each later step

    @property
    def label(self) -> str:
        if self.reason == "restart":
            return f"Starting again. {self.detail}"
        sizes = f"{show_tokens(self.before)} to ~{show_tokens(self.after)} tokens"
        return f"Context {self.reason}: {sizes}, for ~{show_dollars(self.dollars)}."


class Rewind(_Entry, frozen=True, tag="rewind"):
    """The conversation is again as it was just after entry `head`. Money spent and values stored remain."""

    head: int


class Charge(_Entry, frozen=True, tag="charge"):
    """One request, successful or not."""

    purpose: Purpose
    asked: str  # ENDPOINT/ID
    served: str
    usage: Usage
    dollars: float | None
    started: float
    sent: int = 0  # how many items of the window it began with
    estimate: int = 0  # our plain estimate of its prompt; 0 when the server cut the prompt short
    lifetime_s: int | None = None  # of the cache entries that it wrote or renewed
    first_token_s: float | None = None  # from `started` until the reply began
    response_id: str | None = None
    agent: str | None = None  # set on the copy, in the parent's log, of a subagent's charge
    error: str | None = None
    miss: str | None = None  # the cause, when it read less from the cache than it could have
    miss_dollars: float | None = None
    fallback: bool = False  # a standby, ours or a gateway's, answered
    inherited: bool = False  # copied by a fork: it tells the cache's state, but is on the original's bill


class Stored(_Entry, frozen=True, tag="stored"):
    pointer: str
    kind: str
    size: int
    description: str
    origin: str  # for people and the model to read
    tool: str = ""  # the one whose result it is

    @property
    def label(self) -> str:
        return f"{self.pointer} ({self.kind}, {show_bytes(self.size)}, {self.description})"


class Notice(_Entry, frozen=True, tag="notice"):
    """A line for the person, which the model never sees."""

    text: str
    level: Level = "info"
    topic: NoticeTopic = ""


class Tally(Struct, frozen=True):
    """What a turn changed, and what it cost."""

    files: int
    added: int  # lines
    removed: int
    dollars: float | None

    @property
    def label(self) -> str:
        files = f"{counted(self.files, 'file')} changed"
        return f"{files} · +{self.added:,} −{self.removed:,} · {show_cost(self.dollars)}"


class TurnEnded(_Entry, frozen=True, tag="turn_ended"):
    outcome: Outcome
    message: str = ""
    tally: Tally | None = None  # if it changed files


class Record(_Entry, frozen=True, tag="record"):
    """State that is not a message, such as the to-do list. Read and write it through a `Topic`, which has its type."""

    topic: str
    data: Any


Entry = (
    Header | Pin | Limit | Prompt | Withdrawn | Item | Rewrite | Rewind | Charge | Stored | Notice | TurnEnded | Record
)
