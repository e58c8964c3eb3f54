"""The vocabulary in which the parts of a shell command are described to the judge."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct

Kind = Literal[
    "reads",  # provably changes nothing, apart from its redirects
    "files",  # changes only the files that it names
    "opaque",  # could do anything
    "git",  # adds to a repository, and loses nothing
    "history",  # changes a repository in a way that undo cannot take back
    "remote",  # it needs the user's login, or changes git's configuration, so it runs outside the sandbox
]


_SURVEYING = frozenset({"ps", "pgrep", "pkill", "killall", "pidof", "pstree", "top", "ss", "netstat", "lsof", "fuser"})


class Unknown(str):
    """A word whose value is settled only when the command runs. The text is its source."""


class Action(Struct, frozen=True):
    """What a program does, given its arguments. Paths are as they were written."""

    kind: Kind
    reads: Sequence[str] = ()
    lists: Sequence[str] = ()  # only names and sizes are read
    searches: Sequence[str] = ()  # everything under these is read
    writes: Sequence[str] = ()
    runs: Sequence[Sequence[str]] = ()  # other commands that it starts
    danger: str = ""  # why no rule with a wildcard may allow it
    client: str = ""  # the program, if it is the client of a service
    queries: bool = False  # that client only reads
    in_rebase: bool = False  # it is a usual step once a rebase has stopped


class Part(Struct, frozen=True):
    """One simple command. Paths are absolute, with links resolved."""

    text: str
    kind: Kind
    words: tuple[str, ...] = ()
    spellings: tuple[str, ...] = ()  # other forms of `text`, which deny rules match too
    reads: tuple[Path, ...] = ()
    lists: tuple[Path, ...] = ()
    searches: tuple[Path, ...] = ()
    writes: tuple[Path, ...] = ()
    mentions: tuple[Path, ...] = ()  # files that exist and are named to a program that we know nothing of
    danger: str = ""
    client: str = ""
    queries: bool = False
    in_rebase: bool = False
    installs_into: tuple[Path, ...] = ()  # those of its writes that are folders outside the workspace to install into
    only_asks: bool = False  # `(cd FOLDER)`, which does nothing but ask for that folder


def only_reads(parts: Sequence[Part] | None) -> bool:
    return parts is not None and all(part.kind == "reads" and not part.writes for part in parts)


def writes_git(parts: Iterable[Part]) -> bool:
    return any(part.kind in ("git", "history") for part in parts)


def surveys(parts: Iterable[Part]) -> bool:
    return any(word.rpartition("/")[2] in _SURVEYING for part in parts for word in part.words[:1])


def has_flag(arguments: Iterable[str], letters: str = "", *names: str) -> bool:
    """Letters count inside a cluster, and long options however far they are abbreviated."""
    for word in arguments:
        if word.startswith("--"):
            given = word[2:].partition("=")[0]
            if given and any(name.startswith(given) for name in names):
                return True
        elif word.startswith("-") and any(letter in word for letter in letters):
            return True
    return False


def operands(arguments: Sequence[str], valued: str = "") -> list[str]:
    """The words that are no options. `valued` holds the letters that take the next word as their value."""
    found: list[str] = []
    words = iter(arguments)
    for word in words:
        if word == "--":
            found += words
        elif not word.startswith("-"):
            found.append(word)
        elif len(word) == 2 and word[1] in valued:
            next(words, None)
    return found


def is_settled(arguments: Iterable[str]) -> bool:
    return not any(isinstance(word, Unknown) for word in arguments)
