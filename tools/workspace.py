"""What the machine tools are told about the session that they serve."""

import hashlib
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from agent.tool import Pointer, ToolError
from tools.letter_case import real
from tools.masks import Masked
from tools.spelling import as_on_disk, readable
from tools.spool import Spool

Mask = Callable[[str], str]


@dataclass(frozen=True)
class Limits:
    read_lines: int
    read_bytes: int
    command_s: float


@dataclass
class Workspace:
    root: Path  # relative paths start here, wherever the shell has gone
    cwd: Path  # the shell's working folder
    limits: Limits
    seen: Callable[[Path], str | None]  # the file's hash when this agent last read or changed it
    new_spool: Callable[[], Spool]
    mask: Mask  # the gate masks every result; this is for text that is about to be cut up
    secrets_in: Callable[[str], list[Masked]]  # what `mask` would replace
    notify: Callable[[str], None]  # a note for the model's next request
    secret_variables: frozenset[str] = frozenset()  # kept out of a command's environment
    variables: dict[str, str] = field(default_factory=dict)  # added to it
    told: dict[Path, str] = field(default_factory=dict)  # the hash of a later version that the agent has heard of
    private: tuple[Path, ...] = ()  # the folders of spools and stored values, which searches never enter
    # Whether a read of it would be allowed now with no question. The harness looks at no other file for the model.
    is_open: Callable[[Path], bool] = field(default=lambda path: True)
    outside_name: Callable[[Path], Path] = field(default=lambda path: path)  # for a path as a sandboxed command saw it

    def resolve(self, path: str) -> Path:
        if isinstance(path, Pointer):
            return path.file
        if "\0" in path:
            raise ToolError("A path cannot hold a NUL character.")
        return real(as_on_disk(self.outside_name(self.root / os.path.expanduser(path))))

    def paths(self, path: str) -> tuple[Path, ...]:
        """The path as `Effects` lists it."""
        return () if isinstance(path, Pointer) else (self.resolve(path),)

    def name(self, path: Path) -> str:
        """The shortest way to give this path to a tool."""
        return readable(str(path.relative_to(self.root) if path.is_relative_to(self.root) else path))


def content_hash(data: bytes) -> str:
    return streamed_hash([data])


def streamed_hash(chunks: Iterable[bytes]) -> str:
    digest = hashlib.blake2b(digest_size=12)
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()
