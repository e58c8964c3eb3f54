"""The agent's changes to files, as a front end reviews them. The undo feature supplies them."""

from pathlib import Path
from typing import Literal, Protocol

from msgspec import Struct

ChangeScope = Literal["task", "session", "uncommitted"]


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
    scope: ChangeScope = "task"


class Changes(Protocol):
    async def files(self, scope: ChangeScope) -> list[FileDiff]:
        """By path. Raises UserError if the scope needs a git repository and there is none."""

    async def revert(self, change: FileDiff, text: str | None) -> None:
        """Put the file back as it was or, given `text`, make it that: `new` with some hunks taken back.

        The model is told, and /redo reverses it. Raises UserError if the file has changed since `change` was made.
        """
