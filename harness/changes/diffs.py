"""The agent's changes to files, as a front end reviews them. The undo feature supplies them."""

from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from msgspec import Struct

from harness.errors import UserError

ChangeScope = str  # one of SCOPES, or else a revision or a range of them, as git writes it
SCOPES = ("turn", "session", "uncommitted", "branch")  # the narrowest first
AGENTS_SCOPES = SCOPES[:2]  # these come from the log, and hold only what the agent did
SCOPE_USAGE = f"[{'|'.join(SCOPES)}|REVISION]"


class FileDiff(Struct, frozen=True):
    """One changed file. Its texts have plain newlines, and `new` is what is on disk now."""

    path: str  # relative to the checkout, if it is inside
    old: str | None  # None if the file did not exist
    new: str | None  # None if it has been deleted
    note: str = ""  # why there is no text to show, such as "binary"; the texts are then empty
    added: int = 0  # lines
    removed: int = 0
    mixed: bool = False  # someone else's changes could not be told apart, and are in the diff too
    file: Path = Path()  # absolute
    scope: ChangeScope = "turn"
    generated: bool = False  # a command wrote it and git ignores it, so it counts in no tally


def counts_of(diffs: Iterable[FileDiff]) -> tuple[int, int, int]:
    """Files, lines added and lines removed."""
    counted = [diff for diff in diffs if not diff.generated]
    return len(counted), sum(diff.added for diff in counted), sum(diff.removed for diff in counted)


def scope_named(word: str) -> ChangeScope:
    """A revision keeps its letter case. The scope `turn` holds the whole of the latest task."""
    return "turn" if word.lower() == "task" else word.lower() if word.lower() in SCOPES else word


async def first_with_changes(
    files: Callable[[ChangeScope], Awaitable[list[FileDiff]]], first: ChangeScope, *others: ChangeScope
) -> tuple[ChangeScope, list[FileDiff]]:
    """Or else the first. The others are passed over where they cannot be had, as outside a repository."""
    if not counts_of(diffs := await files(first))[0]:
        for scope in others:
            with suppress(UserError):
                if counts_of(wider := await files(scope))[0]:
                    return scope, wider
    return first, diffs


class Changes(Protocol):
    async def describe(self, scope: ChangeScope) -> str:
        """In a few words. Raises UserError if there is no such scope here."""

    async def files(self, scope: ChangeScope) -> list[FileDiff]:
        """By path, with the generated ones last."""

    async def revert(self, change: FileDiff, text: str | None) -> None:
        """Put the file back as it was or, given `text`, make it that: `new` with some hunks taken back.

        The model is told, and /redo reverses it. Raises UserError if the file has changed since `change` was made.
        """
