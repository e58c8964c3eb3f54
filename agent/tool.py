"""The contract of a tool: it declares its effects, and returns a typed result that only the gate renders."""

from asyncio.subprocess import Process
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, TypeVar

from msgspec import Struct

from agent.messages import Image, Json


class ToolSpec(Struct, frozen=True):
    name: str
    description: str
    schema: Json


class ToolError(Exception):
    """A call failed or was refused. The message goes to the model, so it says what to do instead."""


class Pointer(str):
    """An argument that named a stored value, such as `out:7`, once the executor has resolved it."""

    file: Path


class Effects(Struct, frozen=True):
    """What a call is about to do. Paths are absolute, with links resolved. Stored values are not listed."""

    title: str  # the call in a few words, for the screen
    reads: tuple[Path, ...] = ()
    writes: tuple[Path, ...] = ()
    command: str | None = None
    cwd: Path | None = None  # where the command starts
    outside_sandbox: str | None = None  # the model's reason for wanting that
    host: str | None = None
    port: int = 0  # of `host`
    standing: str = ""  # the terms of a service that `host` stands for. It is asked about once for the project
    external: str | None = None  # a tool of another program, as `server.tool`, whose effects are unknown
    types_into: Literal["sandbox", "outside"] | None = None  # it is input for a job, which runs there
    about_jobs: bool = False  # it waits for one, stops one or lists them
    delegates: bool = False  # it starts a subagent, whose own calls are judged one by one


class Change(Struct, frozen=True, omit_defaults=True):
    path: str
    hash: str  # of the bytes now on disk. Empty for a file or a folder that is only known to be changed by a command
    whole: bool = False  # the call's `content` argument is the whole new text
    known: bool = True  # False after an edit of a file that the agent had not read, or not as it then was
    lines: tuple[tuple[int, int], ...] = ()  # the first and last of each changed stretch, as the file now stands


class PrintedSource(NamedTuple):
    """The part of a command's output that is lines of the project's files."""

    rows: frozenset[int]  # numbered from 1
    characters: int
    passage: "Page | None"  # the longest unbroken stretch of one file, as printed: its lines may carry numbers
    alone: bool  # the output holds nothing but that passage


class SandboxReport(NamedTuple):
    text: str = ""  # what the sandbox kept from a command, and how to ask for it
    blame: Literal["none", "possible", "certain"] = "none"  # whether that is why the command failed


class Output(Struct, frozen=True):
    """Any result but a page of a file. The gate shows `head`, as much of `body` as fits, then `foot`."""

    body: str | bytes | Path = ""  # a Path is a spool file, which the gate takes over
    head: str = ""
    foot: str = ""
    is_error: bool = False
    exit_code: int | None = None  # of a command that ran to its end
    source: Literal["output", "file", "report"] = "output"
    images: tuple[Image, ...] = ()
    changes: tuple[Change, ...] = ()
    summary: str = ""  # for the screen only, such as "exit 1" or "+3 −1"
    diff: str = ""  # for the screen only: a unified diff of the real bytes
    sandbox: SandboxReport = SandboxReport()  # its text is in `foot` too
    printed: PrintedSource | None = None  # within `body`
    pages: tuple["Page", ...] = ()  # in place of `body`: several stretches of a file
    saved: tuple[bytes | None, bytes] | None = None  # for undo only: what the file that it wrote held, and holds


class Page(Struct, frozen=True):
    """Lines of a text file, verbatim and without their line ends."""

    path: str  # absolute, with links resolved
    name: str  # what to pass to `read` for more
    first: int  # the number of lines[0], from 1
    lines: list[str]
    total: int | None  # lines in the file; None when it is too big to count
    more: bool = False  # the range that was asked for goes on past these lines
    wanted_last: int | None = None  # the end of that range, when the call gave one
    hash: str | None = None  # of the whole file
    clipped: dict[int, int] = {}  # line number -> its full length in characters, for lines that are cut short
    column: int | None = None  # set when lines[0] is the part of one line from this character, from 1
    outline: Callable[[int], str] | None = None  # a short outline of the file from the given line on
    guess: str = ""  # says so, when the encoding is one


class Stage(NamedTuple):
    """A step of a command that runs in a shell and a sandbox of its own."""

    after: str  # the operator before it: `&&`, `||` or `;`
    command: str
    confinement: "Confinement | None" = None

    def follows(self, exit_code: int) -> bool:
        return self.after == ";" or (self.after == "&&") == (exit_code == 0)


# A file that a call opened may be written to after it has `returned`, until its whole command has `ended`.
Progress = Literal["calling", "returned", "ended"]


class PendingWrite(NamedTuple):
    """A change that a command is about to make. It may still fail, and one path may be reported many times."""

    # `write` opens a file for writing, creates it or truncates it; its bytes may change for as long as it stays open.
    operation: Literal["write", "remove", "rename", "mkdir", "link", "symlink", "chmod"]
    path: str  # absolute, with links resolved as the operation resolves them
    source: str = ""  # the old name in a `rename`, which may be a whole folder, or the existing one in a `link`
    progress: Callable[[], Progress] = lambda: "ended"


class Confinement(Protocol):
    """A sandbox around one command."""

    observes: bool = False  # whether `Scope.before_write` hears of every change that the call makes
    stages: Sequence[Stage] = ()  # empty when the command runs whole

    @property
    def urls(self) -> Sequence[str]:
        """Where the command listens now, as the user's browser would name it."""
        return ()

    def outside_name(self, folder: Path) -> Path:
        """What the rest of the machine calls a folder that the shell saw."""
        return folder

    def waiting_s(self) -> float:
        """How long the command has waited for the user's answers, which its timeout leaves out."""
        return 0

    async def spawn(self, argv: Sequence[str], cwd: Path, env: Mapping[str, str], files: Mapping[int, int]) -> Process:
        """Runs `argv` inside it, in a session of its own. `files` has our descriptor for each of the command's."""

    async def report(self, output_tail: str, exit_code: int | None) -> SandboxReport:
        """What it has kept from the command. There is no exit code for a job that runs on, or was stopped."""


@dataclass
class Scope:
    """What the harness grants one call."""

    call_id: str = ""
    progress: Callable[[str], None] = field(default=lambda text: None)
    confinement: Confinement | None = None
    outside_variables: dict[str, str] = field(default_factory=dict)  # for the steps that run with no confinement
    hidden: Callable[[Path], bool] = field(default=lambda path: False)  # files that searches must leave out
    # If the call is `observed`, this hears of each change to the user's files while the process that makes it waits,
    # also once the command has become a job. Each command has a thread for it. Raise ToolError to refuse the change.
    before_write: Callable[[PendingWrite], None] = field(default=lambda write: None)
    after_writes: Callable[[], object] = field(default=lambda: None)  # in that thread, when its last process has ended

    @property
    def observed(self) -> bool:
        return self.confinement is not None and self.confinement.observes


Arguments = TypeVar("Arguments", bound=Struct)


class Tool(Protocol[Arguments]):
    """Subclass this to get the defaults."""

    name: ClassVar[str]
    description: str
    arguments: type[Arguments]  # the schema is derived from it; `msgspec.Meta` carries the descriptions
    pointer_arguments: ClassVar[Sequence[str]] = ()  # where a pointer, at any depth, arrives as a `Pointer`
    small_description: str | None = None  # None keeps the tool out of the small-window profile
    small_arguments: ClassVar[Sequence[str]] = ()  # the optional arguments that this profile still advertises

    def mend(self, raw: dict[str, Any]) -> dict[str, Any]:
        """Put right the unambiguous slips that models make, before validation."""
        return raw

    def effects(self, arguments: Arguments) -> Effects: ...

    def preview(self, arguments: Arguments) -> str:
        """The diff that the call would make, for an approval. Raises ToolError if the call cannot succeed."""
        return ""

    async def run(self, arguments: Arguments, scope: Scope) -> Output | Page: ...
