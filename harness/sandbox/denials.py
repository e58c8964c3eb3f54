"""Tells the model what the sandbox kept from a command, and the narrowest way to ask for it.

Each line needs evidence. The kernel reports writes and connections, and tripwires show what was looked for in the home
folder. For other reads, the output or the project's code must name something hidden. The wording of a program's errors
counts for nothing.
"""

import os
import re
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from agent.text import one_line
from agent.tool import SandboxReport
from harness.paths import real, start_of, within
from harness.policy.grants import can_work_in, is_for_a_tool
from harness.policy.rules import address, spells_out_address
from harness.policy.verdicts import Grant, Policy
from harness.sandbox.layout import Layout
from harness.sandbox.variable_users import set_only_by
from tools.encoding import decode_text

WAY_OUT = "If it is needed, call again with outside_sandbox and a reason; the user decides."
MOST_LINES = 4

_WORD = re.compile(r"[\w./~@+-]+")
_WITH_VALUE = re.compile(r"\b[A-Z][A-Z\d_]*=\w")
_MOST_NAMES = 3  # in one line
_MOST_FOLDERS = 2  # whose refused writes are told
_MOST_PATHS = 200  # of those in the output, that are looked for
_MOST_BYTES = 65_536  # of a file of settings, in which variables are looked for


@dataclass
class Attempts:
    """What one command was seen to try. The observer's thread adds to it."""

    refusals: dict[str, None] = field(default_factory=dict)  # whole sentences, which are always told
    hosts: dict[str, str] = field(default_factory=dict)  # by each of those that the proxy gave: the host
    writes: dict[str, bool] = field(default_factory=dict)  # that were refused, by path: whether it is a new folder
    sought: Sequence[Path] = ()  # the hidden things in the home folder that it looked for, the latest first
    remade: list[Path] = field(default_factory=list)  # the user's caches, of which it began an empty one of its own
    unproxied: dict[str, str] = field(default_factory=dict)  # by program: what it tried to reach by itself
    proxied: set[str] = field(default_factory=set)  # the programs that used the proxy
    nested: str = ""  # a program that began a sandbox of its own, as opam and Chrome do
    reached_service: bool = False  # a server of the user's
    sockets: set[Path] = field(default_factory=set)  # the user's, that it asked to connect to
    withheld: Sequence[str] = ()  # variables


class Finding(NamedTuple):
    text: str
    certain: bool  # that the command needed it. Many a program tries something in passing, and does without
    reminder: str = ""  # for what can falsify any result: it is told at each failure, and this after each success


def report(findings: Sequence[Finding], attempts: Attempts, output: str, failed: bool, told: set[str]) -> SandboxReport:
    """What may be beside the point is said once, and again at the first failure that it could explain.

    After exit 0, which `make | tail` gives too, all of it may be.
    """
    when = "failed: " if failed else ""
    new = [each for each in findings if (failed and (each.certain or each.reminder)) or when + each.text not in told]
    reminders = [each.reminder for each in findings if each.reminder and each not in new]
    lines = list(dict.fromkeys([*attempts.refusals, *(each.text for each in new), *reminders]))[:MOST_LINES]
    told.update(lines, (when + line for line in lines))
    needed = (attempts.hosts.get(why, "") in output for why in list(attempts.refusals))  # or it may be telemetry
    certain = any(needed) or any(each.certain for each in findings)
    text = "\n".join(f"Sandbox: {line}" for line in lines)
    if not (failed and (findings or lines)):
        return SandboxReport(text)
    return SandboxReport(text, "certain" if certain else "possible")


class Evidence:
    def __init__(
        self, output: str, failed: bool, cwd: Path, attempts: Attempts, layout: Layout, policy: Policy, grant: Grant
    ) -> None:
        self._cwd = cwd
        self._words = dict.fromkeys(word.rstrip(".") for word in _WORD.findall(output))
        # A variable that the output shows with a value is not missing.
        self._bare = {word.rstrip(".") for word in _WORD.findall(_WITH_VALUE.sub("", output))}
        self._failed, self._attempts, self._layout, self._policy, self._grant = failed, attempts, layout, policy, grant
        self._places = policy.places
        self._missed = list(dict.fromkeys(filter(self._is_missed, map(self._whole, attempts.sought))))
        self._paths = [word for word in self._words if "/" in word or "." in word][-_MOST_PATHS:]

    def findings(self, users: Mapping[str, Path], loaders: Mapping[Path, Path]) -> list[Finding]:
        """The surest come first. It blocks.

        `users` has a file that mentions each withheld variable, and `loaders` one that needs each hidden `.env`.
        """
        hidden = self._named_and_hidden()
        found = [*self._variables(users), *self._hidden(hidden, loaders), *self._sought(hidden)]
        found += [*self._writes(hidden), *self._network()]
        if program := self._attempts.nested:
            what = f"{program} could not start a sandbox of its own inside this one."
            found.insert(0, Finding(f"{what} The tool may have a setting to do without. {WAY_OUT}", False, what))
        if self._failed and not found and (caches := self._attempts.remade):
            found.append(Finding(f"it began with an empty cache, since the user's {self._way_to(caches)}", False))
        return sorted(found, key=lambda each: not each.certain)

    def guesses(self, users_ports: Collection[int]) -> Iterator[Finding]:
        """For a command whose writes and connections were not reported: what it names, and could not have."""
        if self._grant.git and any(word.endswith(".git/config") for word in self._paths):  # git goes on, and exits 0
            yield Finding(
                "git's configuration is read-only. To set an upstream, run `git branch -u`, which asks.", False
            )
        if not self._failed:
            return
        for port in sorted(port for port in users_ports if str(port) in self._words):
            if not spells_out_address(self._policy.allow, subject := address("127.0.0.1", port)):
                way = f"If it is needed, ask the user to allow net({subject}), or call again with outside_sandbox."
                yield Finding(f"the user's server on port {port} cannot be reached. {way}", False)
        layout, named = self._layout, dict[Path, None]()
        for word in reversed(self._paths):
            with suppress(OSError):
                named[real(self._cwd / os.path.expanduser(word))] = None
        closed = [path for path in named if layout.at(path) != "write" and layout.entry(path) not in layout.private]
        # Of what exists outside the workspace, a traceback names far more than a refused write does.
        path = next((each for each in closed if self._places.in_workspace(each) or _could_be_made(each)), None)
        if not self._grant.workspace:
            yield Finding("plan mode is read-only, apart from $TMPDIR.", False)
        elif path:
            if within(path, *layout.repositories):
                yield Finding("only git can write to .git, and only when the command calls it directly.", False)
            elif not self._is_hidden(path):
                way = self._way_to_write(None if self._places.in_workspace(path) else self._folder_for(path))
                yield Finding(f"{self._places.name(path)} cannot be written. {way}", False)

    def _way_to_write(self, folder: Path | None) -> str:
        if folder:
            return f"If needed, ask the user: start the command with `(cd {self._word(folder)});`."
        return f"Point the program at the workspace or $TMPDIR. {WAY_OUT}"

    def _variables(self, users: Mapping[str, Path]) -> Iterator[Finding]:
        attempts = self._attempts
        if named := [name for name in attempts.withheld if name in self._words]:
            yield Finding(_withheld(named, ""), True)
            return
        if attempts.proxied:
            for file in self._layout.shown_settings:
                if used := [name for name in attempts.withheld if re.search(rf"\b{re.escape(name)}\b", _text(file))]:
                    yield Finding(_withheld(used, self._places.name(file)), True)
                    return
        # A refused write explains a failure better, and so does a search for a process that finds none.
        if self._failed and (self._grant.surveys or any(why not in attempts.hosts for why in list(attempts.refusals))):
            return
        if (attempts.reached_service or self._failed) and (
            used := [each for each in attempts.withheld if each in users]
        ):
            yield Finding(_withheld(used, self._places.name(users[used[0]])), attempts.reached_service)

    def _named_and_hidden(self) -> list[Path]:
        ends = tuple(f"/{os.path.normpath(word).lstrip('/')}" for word in self._paths)
        named = [path for path in self._layout.secrets if str(path).endswith(ends)]
        for word in self._paths:
            with suppress(OSError):
                named += filter(self._is_hidden, [real(self._cwd / os.path.expanduser(word))])
        named += self._hidden_sources() if self._failed else ()
        named = [path for path in named if self._attempts.writes.get(str(path)) is not False]  # reading would not help
        # A tool that names one of its files needs the rest of its folder too.
        whole = [folder for folder in self._missed if is_for_a_tool(self._places, folder)]
        return list(dict.fromkeys(next((up for up in whole if within(path, up)), path) for path in named))

    def _hidden(self, named: Sequence[Path], loaders: Mapping[Path, Path]) -> Iterator[Finding]:
        layout, policy, askable = self._layout, self._policy, []
        for path in named:
            name = self._places.name(path)
            if rule := policy.deny.match("read", path):
                yield Finding(f"{name} is hidden by the user's rule {rule.text}.", True)
            elif path.is_socket():
                if not (self._attempts.reached_service or self._attempts.refusals or path in layout.access):
                    way = f"If the program checks for it first, start the command with `test -S {self._word(path)};`"
                    way = f"Connecting to it asks the user. {way}." if policy.observed else WAY_OUT
                    yield Finding(f"the socket {name} cannot be seen. {way}", False)
            elif layout.entry(path) in policy.private_tmp and path.parent in policy.private_tmp and path.is_file():
                yield Finding(f"its {path.parent} is its own, and lacks {path}. The read tool can reach that.", True)
            else:
                askable.append(path)
        if askable:
            missed = [self._places.name(path) for path in askable if path in self._missed]
            yield Finding(self._way_to(askable), True, f"it ran without {_listed(missed)} again." if missed else "")
        elif self._attempts.proxied and (settings := [path for path in layout.settings if path not in layout.wires]):
            yield Finding(self._way_to(settings), False)  # an installer then turns to the public registry, unasked
        elif self._failed and self._attempts.reached_service and (files := layout.environment_files):
            yield Finding(self._way_to(files), False)
        elif files := [file for file in loaders if not policy.deny.match("read", file)]:
            user = one_line(self._places.name(loaders[files[0]]), 200)
            yield Finding(f"{user} may run without its settings: {self._way_to(files)}", False)

    def _sought(self, told: Collection[Path]) -> Iterator[Finding]:
        """A tool that misses its settings or packages takes its defaults, or calls them not installed."""
        written = [Path(path) for path in self._attempts.writes]
        sought = [path for path in self._missed if not any(within(each, path) for each in (*told, *written))]
        for path in sought:
            if rule := self._policy.deny.match("read", real(path)):
                yield Finding(f"{self._places.name(path)} is hidden by the user's rule {rule.text}.", False)
        if paths := [path for path in sought if not self._policy.deny.match("read", real(path))]:
            reminder = f"it ran without {_listed([self._places.name(path) for path in paths])} again."
            yield Finding(f"a program looked for what it cannot see: {self._way_to(paths)}", False, reminder)

    def _whole(self, path: Path) -> Path:
        """Of a tool's folder, only its programs may be shown. One question opens the rest, but for its secrets."""
        is_secret = self._places.is_secret(path) or path in self._layout.settings
        return next((up for up in path.parents if not is_secret and is_for_a_tool(self._places, up)), path)

    def _is_missed(self, path: Path) -> bool:
        """The way to a socket trips its folder's wire. A tool that then fails may have settings there too."""
        leads_to_socket = any(within(each, real(path)) for each in list(self._attempts.sockets))
        return not leads_to_socket or (self._failed and is_for_a_tool(self._places, path))

    def _is_hidden(self, path: Path) -> bool:
        """A folder on the way to one that is shown is there, and so is what a command put in a private folder."""
        layout = self._layout
        if layout.at(path) != "hide" or not os.path.exists(path):
            return False
        own = layout.private.get(entry := layout.entry(path))
        if own and (entry not in self._policy.private_tmp or os.path.lexists(own / path.relative_to(entry))):
            return False
        return not (path in layout.surroundings or any(within(other.parent, path) for other in layout.access))

    def _hidden_sources(self) -> Iterator[Path]:
        """Hidden files that set a variable which the output names, and hidden folders with such a Python module."""
        if not any(name in self._words for name in self._attempts.withheld):
            for file in self._layout.environment_files:
                if not self._bare.isdisjoint(set_only_by(file)):
                    yield file
        for file in self._places.root.glob("*venv/lib/python*/site-packages/*.pth"):
            for folder in (Path(line) for line in _text(file).splitlines() if line.startswith("/")):
                modules = (*folder.glob("*.py"), *(each.parent for each in folder.glob("*/__init__.py")))
                if self._is_hidden(folder) and any(module.stem in self._words for module in modules):
                    yield folder

    def _writes(self, hidden: Collection[Path]) -> Iterator[Finding]:
        places, names = self._places, {word.rpartition("/")[2] for word in self._paths}
        for path in self._layout.uncovered:
            if self._failed and (path.name in names or path in places.folders):
                yield Finding(f"{places.name(path)} is read-only, since undo could not bring it back. {WAY_OUT}", False)
        refused = [Path(path) for path in reversed(list(self._attempts.writes))]  # a program gives up after the last
        # A program makes a folder only because it cannot see that it is there.
        refused = [path for path in refused if not (path in hidden and path.is_dir())]
        spelled = [os.path.normpath(self._cwd / word) for word in self._paths]
        named = [
            path
            for path in refused
            if any(within(each, path) for each in spelled)
            or ("." in path.name[1:] and path.name in names)
            or (self._failed and str(path.parent) in spelled)
        ]
        if not (paths := named or [path for path in refused if self._failed or within(path, places.home)]):
            yield from self._read_only(spelled)
            return
        if not self._grant.workspace:
            yield Finding("plan mode is read-only, apart from $TMPDIR.", bool(named))
            return
        latest = {self._folder_for(path): path for path in reversed(paths)}
        for folder in list(dict.fromkeys(map(self._folder_for, paths)))[:_MOST_FOLDERS]:
            what = f"a write to {places.name(latest[folder])} was refused, since it is outside the workspace."
            reminder = f"a write in {places.name(folder)} was refused again." if folder else ""
            way = self._way_to_write(folder)
            if not folder and (file := latest[None]) in self._missed and not self._policy.deny.match("read", file):
                way = f"The program may only have missed it: {self._way_to([file])} To change it, use outside_sandbox."
            yield Finding(f"{what} {way}", bool(named), reminder)

    def _read_only(self, spelled: Sequence[str]) -> Iterator[Finding]:
        """An installer may ask whether it can write to its library, and give up with no write to report."""
        places = self._places
        for named in map(Path, spelled if self._failed and self._grant.workspace else ()):
            is_closed = within(named, places.home) and self._layout.at(named) == "read" and os.path.isdir(named)
            if is_closed and (folder := self._folder_for(named / "a")):
                yield Finding(f"{places.name(named)} is read-only. {self._way_to_write(folder)}", False)
                return

    def _folder_for(self, path: Path) -> Path | None:
        """The one to ask for. A tool writes all over its own, and an installer all over its installation."""
        places, nearest = self._places, next(up for up in path.parents if os.path.isdir(up))
        inside = (up for up in (nearest, *nearest.parents) if within(up, *places.toolchains))
        environment = next((up for up in path.parents if os.path.isfile(up / "pyvenv.cfg")), None)
        folder = environment or next((up for up in inside if _is_installation(up)), nearest)
        # A program that is installed in a `bin` of the user's would lead into the sandbox's own caches.
        if folder.name == "bin" or self._layout.at(path) == "write":
            return None
        holders = (path, *path.parents) if self._attempts.writes.get(str(path)) else path.parents
        if not environment and (own := next((up for up in holders if is_for_a_tool(places, up)), None)):
            return own
        return folder if can_work_in(places, folder) and os.access(folder, os.W_OK) else None

    def _network(self) -> Iterator[Finding]:
        for program, target in list(self._attempts.unproxied.items()):
            cure = " Node's fetch uses it with NODE_USE_ENV_PROXY=1." if program == "node" else ""
            text = f"{program or 'a program'} tried {target} directly, but only $HTTPS_PROXY leads to other hosts."
            yield Finding(f"{text}{cure} {WAY_OUT}", self._failed and target.rpartition(":")[0] in self._words)
        if self._failed and any(program.startswith("git-remote-") for program in list(self._attempts.proxied)):
            yield Finding(f"git has none of the user's credentials in it. {WAY_OUT}", False)

    def _way_to(self, paths: Sequence[Path]) -> str:
        """A store of keys is never asked for along with something else."""
        places = self._places
        plain = [path for path in paths if not (path.parent == places.home and places.is_secret(path))]
        names, words = _listed([places.name(path) for path in paths]), map(self._word, plain[:_MOST_NAMES] or paths[:1])
        way = f"start the command with `: < {' < '.join(words)};`"
        folders = [path for path in paths if path.is_dir() and is_for_a_tool(self._places, path)][:_MOST_NAMES]
        if self._grant.workspace and folders:
            ways = " or ".join(f"`(cd {self._word(folder)});`" for folder in folders)
            way += f", or with {ways} if it has to write there"
        return f"{names} {'is' if len(paths) == 1 else 'are'} hidden. If needed, ask the user: {way}."

    def _word(self, path: Path) -> str:
        """As the next command has to spell it."""
        name = os.path.relpath(path, self._cwd) if within(path, self._places.root) else self._places.name(path)
        return f"~/{shlex.quote(name[2:])}" if name.startswith("~/") else shlex.quote(name)


def _withheld(names: Sequence[str], user: str) -> str:
    variables = [f"${name}" for name in names]
    what = f"{_listed(variables)} {'is' if len(names) == 1 else 'are'} withheld"
    what += f", and {user} uses {'it' if len(names) == 1 else variables[0]}" if user else ""
    return f"{what}. If needed, ask the user: start the command with `: {' '.join(variables[:_MOST_NAMES])};`."


def _is_installation(folder: Path) -> bool:
    return os.path.isdir(folder / "lib") and (os.path.isdir(folder / "bin") or os.path.isdir(folder / "share"))


def _could_be_made(path: Path) -> bool:
    """By the user. What starts at the top of the disk with a new name is more likely part of a URL."""
    nearest = next(up for up in (path, *path.parents) if os.path.lexists(up))
    return nearest != nearest.parent and os.path.isdir(nearest) and os.access(nearest, os.W_OK)


def _listed(names: Sequence[str]) -> str:
    more = [f"{len(names) - _MOST_NAMES} more"] if len(names) > _MOST_NAMES else []
    return ", ".join([*(one_line(name, 200) for name in names[:_MOST_NAMES]), *more])


def _text(file: Path) -> str:
    return decode_text(start_of(file, _MOST_BYTES))
