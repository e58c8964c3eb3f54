"""A call whose steps run one after another, each in a shell and a sandbox of its own."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol, runtime_checkable

from agent.tool import Confinement


class Stage(NamedTuple):
    after: str  # the operator before it: `&&`, `||` or `;`
    command: str
    confinement: Confinement | None = None

    def follows(self, exit_code: int) -> bool:
        return self.after == ";" or (self.after == "&&") == (exit_code == 0)


@runtime_checkable
class Enclosure(Confinement, Protocol):
    """A confinement with its own view of the files."""

    stages: Sequence[Stage]  # empty when the command runs whole

    def outside_name(self, folder: Path) -> Path:
        """What the rest of the machine calls a folder that the shell saw."""
