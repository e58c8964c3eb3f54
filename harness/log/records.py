"""The topics of records, each with the type of its data. One that only a feature reads is declared beside it."""

from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

import msgspec
from msgspec import Struct

from agent.messages import Json
from agent.model import Effort, Tier
from harness.log.entries import Record

T = TypeVar("T")


@dataclass(frozen=True)
class Topic(Generic[T]):
    name: str
    shape: type[T]

    def read(self, record: Record) -> T:
        return msgspec.convert(record.data, self.shape)


class Todo(Struct, frozen=True):
    text: str
    status: Literal["pending", "active", "done"] = "pending"
    conclusion: str = ""


class AttachedDocument(Struct, frozen=True, omit_defaults=True):
    name: str
    path: str
    handle: str  # what `read` takes: a text file's own name, or the pointer to the text of a PDF or notebook
    open: bool = True


class EffortChange(Struct, frozen=True):
    level: Effort


AttemptOutcome = Literal["failed", "stuck", "spent", "retried", "replaced"]
ATTEMPT_OUTCOMES: dict[AttemptOutcome, str] = {
    "failed": "failed its check",
    "stuck": "got stuck",
    "spent": "reached its spending limit",
    "retried": "was retried",
    "replaced": "was replaced by an earlier attempt",
}


class Attempt(Struct, frozen=True):
    """Work on a task that was set aside, files and conversation together."""

    message: int  # the item that set the task
    head: int  # its last entry
    model: str
    tier: Tier | None
    outcome: AttemptOutcome
    batches: tuple[int, ...]  # undo's records of its changes
    dollars: float | None


Activity = Literal["model", "tools", "questions", "retries", "other"]


class SlowCall(Struct, frozen=True):
    tool: str
    title: str
    seconds: float  # of all its runs
    runs: int = 1


class Lap(Struct, frozen=True, omit_defaults=True):
    """The time of the latest step, from the end of the one before to its last result."""

    seconds: dict[Activity, float]
    slow: list[SlowCall] = []


LAPS = Topic("lap", Lap)
ATTEMPTS = Topic("attempt", Attempt)
CARRIED_DOLLARS = Topic("carried_dollars", float)  # the bill of the session that this one goes on from
TITLE = Topic("title", str)
BRANCH = Topic("branch", str)
IMPORTED = Topic("imported", str)  # what the model is told of the agent in which the session began
MODE_TOLD = Topic("mode", str)  # the one that the model has last heard of
CHOICES = Topic("choices", Json)  # settings that the user changed for this session
EFFORT = Topic("effort", EffortChange)
TODOS = Topic("todo", list[Todo])
PINS = Topic("pins", list[int])  # the ids of items
DOCUMENTS = Topic("attachments", list[AttachedDocument])
TO_ATTACH = Topic("attachments.waiting", list[str])  # paths that go with the next message
