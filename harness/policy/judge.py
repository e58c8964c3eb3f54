"""Decides whether a call runs, asks or is refused, and how far a command is confined. It changes nothing."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from agent.text import one_line
from agent.tool import Effects
from harness.paths import within
from harness.policy.actions import Part, Unknown, only_reads, surveys, writes_git
from harness.policy.clients import subcommand_of
from harness.policy.destinations import destinations, installs
from harness.policy.places import Places
from harness.policy.rules import PATH_KINDS, Rule, Rules, address, literal
from harness.settings.schema import Mode

PLAN_REFUSAL = "Plan mode is read-only. Put this in your plan instead."
# Their arguments are code, or the things to destroy, so one use says nothing about the next.
_NEVER_WIDENED = re.compile(
    r"python[\d.]*|node|deno|ruby|perl|php|(ba|z|da)?sh|eval|source|\.|sudo|doas|env|xargs|exec|nohup|setsid|timeout"
    r"|rm|mv|cp|dd|chmod|chown|find|sed|awk|curl|wget|ssh|scp|rsync|kill|pkill|git|uvx?|npx|npm|docker"
)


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
    committed: tuple[Path, ...] = ()  # files that the call names, which have a secret's name and hold none
    absent: tuple[Path, ...] = ()  # what it would read, if that were there
    sockets: tuple[Path, ...] = ()  # those that it names, or their folders. Connecting is what asks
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
    history: bool = False  # and one that rewrites history or discards work
    history_in: tuple[Path, ...] = ()  # the folders in which those run
    opened: tuple[Path, ...] = ()  # secret files that it may read
    edited: tuple[Path, ...] = ()  # and those that it may change
    shown: tuple[Path, ...] = ()  # what it may read outside the workspace
    searched: tuple[Path, ...] = ()  # those of them that it reads throughout
    writable: tuple[Path, ...] = ()  # folders outside the workspace that it works in
    variables: tuple[str, ...] = ()  # secret ones that it may have
    looks: bool = False  # it provably only reads, so a name in its output may be the text of a file
    surveys: bool = False  # it looks for processes or ports
    programs: tuple[str, ...] = ()  # that it names, and that we know nothing of


class Verdict(Struct, frozen=True):
    refusal: str = ""
    concerns: tuple[Concern, ...] = ()  # it asks when there is any
    grant: Grant | None = None  # None for a command outside the sandbox


def judge(
    policy: Policy, tool: str, effects: Effects, parts: Sequence[Part] | None = (), staged: bool = False
) -> Verdict:
    """`parts` describes `effects.command`, and is None when that does not parse. If `staged`, git runs apart."""
    if rule := next(filter(None, _matching(policy.deny, tool, effects, parts or ())), None):
        return Verdict(f"The user's rule denies this: {rule.text}. Do not try another way to the same end.")
    verdict = _by_mode(policy, effects, parts, staged)
    if policy.ask and (rule := next(filter(None, _matching(policy.ask, tool, effects, parts or ())), None)):
        return replace(verdict, concerns=(Concern(f"Your rule asks about this: {rule.text}.", ""), *verdict.concerns))
    return verdict


def _by_mode(policy: Policy, effects: Effects, parts: Sequence[Part] | None, staged: bool) -> Verdict:
    if effects.command is not None:
        return _command(policy, effects, parts, staged)
    if policy.mode == "unrestricted":
        return Verdict()
    if policy.mode == "plan" and effects.writes:
        return Verdict(PLAN_REFUSAL)
    concerns = [_reading(policy, path) for path in effects.reads if path not in effects.writes]
    concerns += [_writing(policy, path, freely=policy.mode == "auto") for path in effects.writes]
    if effects.types_into and not (effects.types_into == "sandbox" and policy.mode == "auto"):
        where = "outside the sandbox" if effects.types_into == "outside" else "and may change things"
        concerns.append(Concern(f"The job that gets this input runs {where}.", ""))
    is_own = effects.host and address(effects.host, effects.port) in policy.served
    if effects.host and not (is_own or _host_rule(policy.allow, effects)):
        reason = effects.standing or f"It fetches from a new host, {effects.host}."
        concerns.append(Concern(reason, f"fetch({literal(effects.host)})"))
    if effects.external and policy.mode == "plan":
        concerns.append(Concern("Plan mode cannot tell whether this MCP tool only reads.", ""))
    elif effects.external and not policy.allow.match("mcp", effects.external):
        concerns.append(Concern("An MCP tool runs outside the sandbox.", f"mcp({literal(effects.external)})"))
    return Verdict(concerns=_distinct(concerns))


def granted_folders(policy: Policy, *kinds: str) -> list[Path]:
    """The places outside the workspace that allow rules open as a whole."""
    whole = (rule.base for rule in policy.allow.of(*kinds).rules if rule.pattern.fullmatch(f"{rule.base}/a/b"))
    places = policy.places
    return [
        base for base in whole if base and base.exists() and not (places.in_workspace(base) or places.is_control(base))
    ]


def is_hidden(policy: Policy, path: Path, *, secret: bool = False) -> bool:
    """Whether searches must leave the file out. It may be known to be `secret`, whatever its name."""
    if policy.deny.match("read", path):
        return True
    secret = policy.mode != "unrestricted" and (secret or policy.places.is_secret(path))
    return secret and not spells_out(policy.allow, "read", path)


def _host_rule(rules: Rules, effects: Effects) -> Rule | None:
    host = effects.host or ""
    return rules.match("fetch", host) or rules.match("net", address(host, effects.port))


def _matching(rules: Rules, tool: str, effects: Effects, parts: Sequence[Part]) -> Iterator[Rule | None]:
    if tool not in ("bash", "read", "edit"):
        yield rules.match(tool)
    kinds = ("bash", "unsandboxed") if effects.outside_sandbox else ("bash",)
    texts = [effects.command.strip()] if effects.command is not None else []
    texts += [text for part in parts for text in (part.text, *part.spellings)]
    yield from (rules.match(kind, text) for kind in kinds for text in texts)
    writes = [*effects.writes, *(path for part in parts for path in part.writes)]
    reads = [*effects.reads, *(path for part in parts for path in (*part.reads, *part.searches, *part.mentions))]
    yield from (rules.match("edit", path) for path in writes)
    yield from (rules.match("read", path) for path in (*reads, *writes))  # an edit shows the text around it
    yield from (rules.match("query", part.client) for part in parts if part.queries)
    yield _host_rule(rules, effects) if effects.host else None
    yield rules.match("mcp", effects.external) if effects.external else None


def _command(policy: Policy, effects: Effects, parts: Sequence[Part] | None, staged: bool) -> Verdict:
    whole = (effects.command or "").strip()
    unclear = parts is None or any(isinstance(word, Unknown) for part in parts for word in part.words[:1])
    doubts: list[Concern | None] = []
    doubtful = (parts is None and policy.mode != "unrestricted") or (unclear and policy.deny.of("bash"))
    if doubtful and not policy.allow.match("bash", whole, exactly=True):
        doubts.append(Concern("The command could not be understood.", f"bash({literal(whole)})"))
    parts = [Part(whole, "opaque", danger="could not be understood")] if parts is None else parts
    parts = [_with_destinations(policy, part) for part in parts] if policy.sandbox else parts
    worked_in = _worked_in(policy, parts, effects.cwd) if policy.sandbox else []
    confinable = [part for part in parts if not (staged and part.kind == "remote")]
    escapes = bool(effects.outside_sandbox) or any(_needs_outside(policy, part, worked_in) for part in confinable)
    sandboxed = policy.sandbox and not escapes and policy.mode != "unrestricted"
    exposed = [] if sandboxed else [path for part in parts for path in policy.masked if within(path, *part.searches)]
    if rule := next(filter(None, (policy.deny.match("read", path) for path in exposed)), None):
        return Verdict(f"It would search files that the user's rule denies: {rule.text}. Use the grep tool.")
    if policy.mode == "unrestricted":
        return Verdict(concerns=_distinct(doubts))
    if policy.mode == "plan" and not all(_fits_plan(policy, part, sandboxed) for part in parts):
        return Verdict(PLAN_REFUSAL)
    if (
        (escapes or len(confinable) < len(parts))
        and policy.sandbox
        and (rule := policy.deny.match("unsandboxed", whole))
    ):
        return Verdict(f"The user's rule denies this: {rule.text}.")
    beside_git = writes_git(parts) and not (staged or policy.observed or policy.contained)
    concerns = [_running(policy, part, whole, sandboxed and part.kind != "remote", beside_git) for part in parts]
    unopened = [name for name in policy.variables if sandboxed and not policy.allow.match("env", name)]
    concerns += [Concern(f"${name} may hold a secret.", f"env({name})") for name in unopened]
    concerns += [_working(policy, folder) for folder in worked_in]
    policy, grant = _with_folders(policy, worked_in), grant_for(policy, parts, effects.cwd)
    concerns += [_reading(policy, path, sandboxed=False) for path in exposed]
    for part in parts:
        concerns += _touching(policy, part, sandboxed)
    if effects.cwd and (_starting_folder(parts, effects.cwd) or not sandboxed):
        concerns.append(_reading(policy, effects.cwd, sandboxed=sandboxed, contents=False))
    return Verdict(concerns=_distinct(concerns) or _distinct(doubts), grant=grant if sandboxed else None)


def grant_for(policy: Policy, parts: Sequence[Part], cwd: Path | None) -> Grant:
    """What it names has been allowed by the time that it runs."""
    named = [path for part in parts for path in (*part.reads, *_needed(policy, part.mentions, sandboxed=True))]
    named = [path for path in named if path not in policy.absent]
    throughout = (part.lists if part.words[:1] == ("git",) else part.searches for part in parts)
    listed = [*(path for part in parts for path in (*part.lists, *part.searches)), *_starting_folder(parts, cwd)]
    listed = [path for path in listed if path not in policy.absent]
    searched = [path for paths in throughout for path in paths if path in listed and _is_elsewhere(policy, path)]
    return Grant(
        workspace=policy.mode != "plan",
        git=writes_git(parts),
        history=any(part.kind == "history" for part in parts),
        history_in=tuple(path for part in parts if part.kind == "history" for path in part.lists),
        opened=tuple(path for path in named if _is_users_secret(policy, path)),
        edited=tuple(path for part in parts for path in part.writes if _is_users_secret(policy, path)),
        shown=tuple(path for path in (*named, *listed) if _is_elsewhere(policy, path)),
        searched=tuple(searched),
        writable=tuple(_worked_in(policy, parts, cwd)),
        variables=policy.variables,
        looks=only_reads(parts),
        surveys=surveys(parts),
        programs=tuple(part.words[0].rpartition("/")[2] for part in parts if part.words and part.kind == "opaque"),
    )


def _with_destinations(policy: Policy, part: Part) -> Part:
    """Leave to read the place to install into would be of no use. An installer needs to change it."""
    folders = tuple(path for path in destinations(part) if _is_elsewhere(policy, path))
    part = replace(part, mentions=tuple(path for path in part.mentions if path not in folders))
    return replace(part, writes=(*part.writes, *folders), installs_into=folders) if installs(part) else part


def _is_users_secret(policy: Policy, path: Path) -> bool:
    is_plain = path in policy.committed or _is_temporary(policy, path, sandboxed=True)
    return policy.places.is_secret(path) and not is_plain


def _is_elsewhere(policy: Policy, path: Path) -> bool:
    """Whether the sandbox shows it only when it has been approved."""
    places = policy.places
    usual = within(path, *places.folders, *places.skills) or places.is_system(path, sandboxed=True)
    return not (usual or path == path.parent or _is_temporary(policy, path, sandboxed=True))


def _needed(policy: Policy, mentions: Sequence[Path], sandboxed: bool) -> list[Path]:
    needed = (path for path in mentions if policy.places.is_secret(path) or (sandboxed and _is_elsewhere(policy, path)))
    return [path for path in needed if not (sandboxed and path in policy.sockets)]


def _starting_folder(parts: Sequence[Part], cwd: Path | None) -> list[Path]:
    leaves_at_once = bool(parts) and parts[0].words[:1] == ("cd",) and parts[0].words[-1].startswith("/")
    return [cwd] if cwd and not leaves_at_once else []


def _worked_in(policy: Policy, parts: Sequence[Part], cwd: Path | None) -> list[Path]:
    """The folders outside the workspace in which it runs something that may write."""
    if only_reads(parts) or policy.mode == "plan":
        return []
    places = policy.places
    last = max(index for index, part in enumerate(parts) if not only_reads([part]))
    entering = (part for part in parts[: last + 1] if part.words[:1] == ("cd",) or writes_git([part]))
    entered = [path for part in entering for path in part.lists]
    # A toolchain can be read with no question, so entering one asks only in the form `(cd FOLDER);`.
    asked_for = [path for part in parts if part.only_asks for path in part.lists if not places.in_workspace(path)]
    asked_for += [path for part in parts for path in part.installs_into]
    folders = {*asked_for, *(path for path in (*entered, *_starting_folder(parts, cwd)) if _is_elsewhere(policy, path))}
    return sorted(path for path in folders if can_work_in(places, path))


def can_work_in(places: Places, folder: Path) -> bool:
    """Whether a command that enters this folder asks to change what is there."""
    too_much = any(within(path, folder) for path in (places.home, *places.own)) or places.is_control(folder)
    is_systems = places.is_system(folder, sandboxed=False) and not within(folder.parent, "/opt")
    is_systems &= not within(folder, *places.environments)
    is_systems |= within(folder, "/etc", "/proc", "/sys", "/dev")
    return not (too_much or is_systems or places.is_secret(folder)) and folder.is_dir()


def _working(policy: Policy, folder: Path) -> Concern | None:
    if policy.allow.match("edit", folder / "a"):
        return None
    reason = f"It works in {policy.places.name(folder)}, outside the workspace, and may change what is there."
    return Concern(reason, _path_rule("edit", policy.places, folder))


def _with_folders(policy: Policy, folders: Sequence[Path]) -> Policy:
    """The question about a folder covers what is in it."""
    return replace(policy, places=replace(policy.places, added=(*policy.places.added, *folders))) if folders else policy


def _needs_outside(policy: Policy, part: Part, worked_in: Sequence[Path]) -> bool:
    places = policy.places
    writable = (
        [*places.folders, *worked_in, *filter(Path.is_dir, granted_folders(policy, "edit"))] if part.writes else []
    )
    return part.kind == "remote" or any(
        not _is_temporary(policy, path, sandboxed=True) and (not within(path, *writable) or places.is_control(path))
        for path in part.writes
    )


def _fits_plan(policy: Policy, part: Part, sandboxed: bool) -> bool:
    if not part.queries and part.kind not in (("reads", "files", "opaque") if sandboxed else ("reads",)):
        return False
    return all(sandboxed and _is_temporary(policy, path, sandboxed) for path in part.writes)


def _running(policy: Policy, part: Part, whole: str, sandboxed: bool, beside_git: bool) -> Concern | None:
    if part.kind == "reads":
        return None
    if part.in_rebase and policy.rebasing and sandboxed and policy.mode == "auto":
        return None
    leaves = policy.sandbox and not sandboxed
    needs_leave = leaves and (bool(part.client) or part.kind in ("opaque", "git", "history"))
    kinds = ["unsandboxed"] if needs_leave else ["bash", "unsandboxed"]
    if any(policy.allow.match(kind, part.text, exactly=bool(part.danger)) for kind in kinds):
        return None
    if any(policy.allow.match(kind, whole, exactly=True) for kind in kinds):
        return None
    if part.queries and not part.danger:
        reason = f"`{one_line(part.text)}` only reads, {'outside the sandbox and ' if leaves else ''}with your login."
        return None if policy.allow.match("query", part.client) else Concern(reason, f"query({part.client})")
    if leaves and part.kind == "remote":
        reason = f"{part.danger}, and " if part.danger else ""
        reason += "runs outside the sandbox, with your credentials"
    elif part.danger:
        reason = part.danger
    elif part.kind == "history":
        reason = "rewrites history"
    elif leaves:
        reason = "runs outside the sandbox"
    elif not sandboxed and not (policy.contained and part.kind != "remote"):
        reason = "may change things, and there is no sandbox"
    elif part.kind == "opaque" and beside_git:
        reason = "could write to .git, since it shares a call with a git command that does"
    elif policy.mode == "ask":
        reason = "may change things"
    else:
        return None
    return Concern(f"`{one_line(part.text)}` {reason}.", f"{kinds[0]}({_pattern_for(part, whole)})")


def _pattern_for(part: Part, whole: str) -> str:
    """The program and its subcommand, so that the rule covers similar commands."""
    words = part.words
    if not words or part.danger:
        return literal(part.text)
    if _NEVER_WIDENED.fullmatch(words[0].rpartition("/")[2]) and all(word.startswith("-") for word in words[1:]):
        return literal(whole)  # it takes its code from a pipe or a here-document
    if part.kind == "history" and words[1:2] == ("commit",):
        return "git commit --amend *" if words[2:3] == ("--amend",) else literal(part.text)
    if part.client:
        prefix = " ".join(subcommand_of(words))
        return f"{literal(prefix)} *" if prefix and f"{part.text} ".startswith(f"{prefix} ") else literal(part.text)
    takes_name = words[1:2] in (("-m",), ("run",), ("exec",))
    stem = words[: 3 if takes_name else 2]
    if not (len(stem) > 1 + takes_name and re.fullmatch(r"[a-z][\w:-]*", stem[-1])):
        stem = words[:1]
    risky = _NEVER_WIDENED.fullmatch(stem[-1].rpartition("/")[2]) or stem[0] in ("rm", "mv", "cp", "sudo")
    prefix = " ".join(stem)
    return literal(part.text) if risky or not f"{part.text} ".startswith(f"{prefix} ") else f"{literal(prefix)} *"


def _touching(policy: Policy, part: Part, sandboxed: bool) -> Iterator[Concern | None]:
    for path in (*part.reads, *part.searches, *_needed(policy, part.mentions, sandboxed)):
        yield _reading(policy, path, sandboxed=sandboxed)
    for path in part.lists:
        yield _reading(policy, path, sandboxed=sandboxed, contents=False)
    # Whoever allows a program allows what it does in the workspace. A redirect is judged as an edit.
    freely = bool(part.words) or (policy.mode == "auto" and (policy.sandbox or policy.contained))
    for path in part.writes:
        if not _is_temporary(policy, path, sandboxed):
            yield _writing(policy, path, freely=freely)


def _reading(policy: Policy, path: Path, *, sandboxed: bool | None = None, contents: bool = True) -> Concern | None:
    """`sandboxed` is None for a tool other than the shell."""
    places = policy.places
    if _is_temporary(policy, path, bool(sandboxed)) or spells_out(policy.allow, "read", path):
        return None
    if path in policy.absent and sandboxed is not False:
        return None
    if contents and places.is_secret(path) and not (sandboxed is not False and path in policy.committed):
        return Concern(f"{places.name(path)} may hold secrets.", _path_rule("read", places, path))
    if within(path, *places.folders, *places.skills) or any(policy.allow.match(kind, path) for kind in PATH_KINDS):
        return None
    if sandboxed is not None and places.is_system(path, sandboxed=sandboxed):
        return None
    too_much = not contents and within(places.home, path)  # a rule would open all that is in it, for good
    return Concern(
        f"{places.name(path)} is outside the workspace.", "" if too_much else _path_rule("read", places, path)
    )


def _writing(policy: Policy, path: Path, *, freely: bool) -> Concern | None:
    places, name = policy.places, policy.places.name(path)
    if within(path, *policy.scratch) or spells_out(policy.allow, "edit", path):
        return None
    if places.is_control(path):
        return Concern(
            f"{name} controls git or Plimsoll, and can make them run code.", _path_rule("edit", places, path)
        )
    if places.is_secret(path) and not (policy.sandbox and path in policy.committed):
        return Concern(f"{name} may hold secrets.", _path_rule("edit", places, path))
    if policy.allow.match("edit", path):
        return None
    if not places.in_workspace(path):
        return Concern(f"{name} is outside the workspace.", _path_rule("edit", places, path))
    if freely:
        return None
    return Concern(f"It changes {name}.", "edit(**)" if within(path, places.root) else _path_rule("edit", places, path))


def spells_out(allow: Rules, kind: str, path: Path) -> bool:
    """A broad rule, such as edit(**) or read(src), does not open secrets and hooks. One that spells them out does."""
    return any(
        rule.covers(str(path)) and (rule.base == path or rule.text.endswith((f"({path.name})", f"/{path.name})")))
        for rule in allow.of(kind).rules
    )


def _is_temporary(policy: Policy, path: Path, sandboxed: bool) -> bool:
    if within(path, *policy.scratch):
        return True
    places = policy.places
    # A workspace or a home under /tmp makes its surroundings real.
    real = [Path(*folder.parts[:3]) for folder in (*places.folders, places.home) if folder.parent != folder]
    real += policy.real_tmp
    return sandboxed and within(path, *policy.private_tmp) and not within(path, *real)


def _path_rule(kind: str, places: Places, path: Path) -> str:
    name = literal(places.name(path))
    return (
        f"{kind}({name if name.startswith(('/', '~')) and not within(path, places.root) else './' + name})"
        if path != places.root
        else f"{kind}(.)"
    )


def _distinct(concerns: Sequence[Concern | None]) -> tuple[Concern, ...]:
    return tuple(dict.fromkeys(filter(None, concerns)))
