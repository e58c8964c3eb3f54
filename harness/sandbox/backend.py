"""The one interface to a system's way of confining commands. Nothing else asks which system it is on."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple, Protocol

from harness.sandbox.caches import Cache
from harness.sandbox.cell import Cell
from harness.sandbox.layout import Layout
from harness.sandbox.ports import Ports
from harness.sandbox.tripwires import Tripwires


class Abilities(NamedTuple):
    """Every backend enforces a layout, and leaves the proxy as the only way to other hosts. They differ in these."""

    name: str
    programs: tuple[str, ...]  # that it needs
    reports: bool  # each write and connection before it happens, so that it can be judged, asked about and undone
    separate: bool  # commands share processes and ports of their own. Otherwise each can signal only what it started
    guards_names: bool  # a path that does not exist yet, or is spelt otherwise, is guarded too
    private_tmp: tuple[Path, ...] = ()  # the folders of which it has its own
    scratch_in: str | None = None  # where its temporary folder goes, if not in the user's


class Fittings(NamedTuple):
    """How it gives commands their temporary folder and their caches."""

    own: tuple[Path, ...]  # writable under their real names, the temporary folder first
    private: Mapping[Path, Path] = {}  # folders of its own, by the place where each is mounted
    shown: tuple[Path, ...] = ()
    variables: Mapping[str, str] = {}


class Backend(Protocol):
    can: ClassVar[Abilities]
    fittings: Fittings
    ports: Ports | None  # if it has a network of its own
    tripwires: Tripwires | None  # if it can put links in the place of what is hidden

    def __init__(self, programs: Mapping[str, str], scratch: Path, caches: Sequence[Cache]) -> None: ...

    async def enter(self, layout: Layout) -> Cell: ...

    def refresh_caches(self) -> None:
        """After a failure: the user may now fetch what the command missed, and the next one must see that."""

    def users_ports(self) -> set[int]:
        """Those of the user's own servers, which only a rule or an answer opens. It blocks."""

    async def close(self) -> None: ...
