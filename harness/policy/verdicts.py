"""What the judge is given, and what it answers."""

from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from harness.policy.places import Places
from harness.policy.rules import Rules
from harness.settings.schema import Mode


class Policy(Struct, frozen=True):
    mode: Mode
    places: Places
    allow: Rules
    deny: Rules
    sandbox: bool = False  # whether there is one
    scratch: tuple[Path, ...] = ()  # the sandbox's temporary folder, by its real name
    private_tmp: tuple[Path, ...] = ()  # folders of which the sandbox has its own
    masked: tuple[Path, ...] = ()  # the workspace's secret and denied files; needed only outside the sandbox
    ask: Rules = Rules()
    observed: bool = False  # the sandbox judges each write by who makes it
    real_tmp: tuple[Path, ...] = ()  # folders in the machine's /tmp that the command names
    variables: tuple[str, ...] = ()  # the secret ones that the command names
    committed: tuple[Path, ...] = ()  # files that the call names, with a secret's name, that hold none or are new
    absent: tuple[Path, ...] = ()  # what it would read, if that were there
    sockets: tuple[Path, ...] = ()  # those that it names, or their folders. Connecting is what asks
    listed_sockets: tuple[Path, ...] = ()  # those that it only looks at, as `test -S` does
    made: tuple[Path, ...] = ()  # the `.git` folders that it removes, if commands made them or have yet to
    served: tuple[str, ...] = ()  # the addresses of the sandbox's own servers
    contained: bool = False  # there is no sandbox, and the user lets their container stand in for one
    rebasing: bool = False  # its git commands are in the middle of a rebase that the user approved


class Concern(NamedTuple):
    reason: str
    rule: str  # one that would settle it


class Grant(Struct, frozen=True):
    """What one command may do in the sandbox."""

    workspace: bool = True  # write to it
    git: bool = False  # it holds a git command that writes
    git_in: tuple[Path, ...] = ()  # the folders in which those run
    history: bool = False  # one of them rewrites history or discards work
    opened: tuple[Path, ...] = ()  # secret files that it may read
    edited: tuple[Path, ...] = ()  # and those that it may change
    shown: tuple[Path, ...] = ()  # what it may read outside the workspace
    searched: tuple[Path, ...] = ()  # those of them that it reads throughout
    writable: tuple[Path, ...] = ()  # folders outside the workspace that it works in
    variables: tuple[str, ...] = ()  # secret ones that it may have
    sockets: tuple[Path, ...] = ()  # the user's, that it may see. Connecting still asks
    looks: bool = False  # it provably only reads, so a name in its output may be the text of a file
    opaque: bool = False  # it runs a program of which we know nothing
    surveys: bool = False  # it looks for processes or ports


class Verdict(Struct, frozen=True):
    refusal: str = ""
    concerns: tuple[Concern, ...] = ()  # it asks when there is any
    grant: Grant | None = None  # None for a command outside the sandbox
