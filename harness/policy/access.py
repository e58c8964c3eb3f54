"""Which paths a call may read or change with no question, and the rule that would open each of the others."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from harness.paths import within
from harness.policy.actions import Part
from harness.policy.places import KEY_STORES, Places
from harness.policy.rules import PATH_KINDS, Rules, literal
from harness.policy.verdicts import Concern, Policy
from harness.secrets.names import SECRET_NAME


def touching(policy: Policy, part: Part, sandboxed: bool) -> Iterator[Concern | None]:
    for path in (*part.reads, *part.searches, *needed(policy, part.mentions, sandboxed)):
        yield reading(policy, path, sandboxed=sandboxed)
    for path in part.lists:
        yield reading(policy, path, sandboxed=sandboxed, contents=False)
    # Whoever allows a program allows what it does in the workspace. A redirect is judged as an edit.
    freely = bool(part.words) or (policy.mode == "auto" and (policy.sandbox or policy.contained))
    for path in part.writes:
        if not is_temporary(policy, path, sandboxed):
            yield writing(policy, path, freely=freely)


def reading(policy: Policy, path: Path, *, sandboxed: bool | None = None, contents: bool = True) -> Concern | None:
    """`sandboxed` is None for a tool other than the shell."""
    places = policy.places
    if is_temporary(policy, path, bool(sandboxed)) or spells_out(policy.allow, "read", path):
        return None
    if path in policy.absent and sandboxed is not False:
        return None
    if contents and _is_closed(policy, path, *PATH_KINDS) and not (sandboxed is not False and path in policy.committed):
        return Concern(f"{places.name(path)} may hold secrets.", _path_rule("read", places, path))
    if within(path, *places.folders, *places.skills) or any(policy.allow.match(kind, path) for kind in PATH_KINDS):
        return None
    if sandboxed is not None and places.is_system(path, sandboxed=sandboxed):
        return None
    too_much = not contents and within(places.home, path)  # a rule would open all that is in it, for good
    return Concern(
        f"{places.name(path)} is outside the workspace.", "" if too_much else _path_rule("read", places, path)
    )


def writing(policy: Policy, path: Path, *, freely: bool) -> Concern | None:
    places, name = policy.places, policy.places.name(path)
    if within(path, *policy.scratch) or spells_out(policy.allow, "edit", path):
        return None
    if places.is_control(path):
        return Concern(
            f"{name} controls git or Plimsoll, and can make them run code.", _path_rule("edit", places, path)
        )
    if _is_closed(policy, path, "edit") and not (policy.sandbox and path in policy.committed):
        return Concern(f"{name} may hold secrets.", _path_rule("edit", places, path))
    if policy.allow.match("edit", path):
        return None
    if not places.in_workspace(path):
        return Concern(f"{name} is outside the workspace.", _path_rule("edit", places, path))
    if freely:
        return None
    return Concern(f"It changes {name}.", "edit(**)" if within(path, places.root) else _path_rule("edit", places, path))


def working(policy: Policy, folder: Path) -> Concern | None:
    if policy.places.is_control(folder):
        return writing(policy, folder, freely=False)
    if policy.allow.match("edit", folder / "a"):
        return None
    reason = f"It works in {policy.places.name(folder)}, outside the workspace, and may change what is there."
    reason += " That may hold secrets." if policy.places.is_secret(folder) else ""
    return Concern(reason, _path_rule("edit", policy.places, folder))


def needed(policy: Policy, mentions: Sequence[Path], sandboxed: bool) -> list[Path]:
    needed = (path for path in mentions if policy.places.is_secret(path) or (sandboxed and is_elsewhere(policy, path)))
    return [path for path in needed if not (sandboxed and path in policy.sockets)]


def is_hidden(policy: Policy, path: Path, *, secret: bool = False) -> bool:
    """Whether searches must leave the file out. It may be known to be `secret`, whatever its name."""
    if policy.deny.match("read", path):
        return True
    secret = policy.mode != "unrestricted" and (secret or _is_closed(policy, path, *PATH_KINDS))
    return secret and not spells_out(policy.allow, "read", path)


def granted_folders(policy: Policy, *kinds: str) -> list[Path]:
    """The places outside the workspace that allow rules open as a whole."""
    whole = (rule.base for rule in policy.allow.of(*kinds).rules if rule.pattern.fullmatch(f"{rule.base}/a/b"))
    places = policy.places
    return [
        base for base in whole if base and base.exists() and not (places.in_workspace(base) or places.is_control(base))
    ]


def spells_out(allow: Rules, kind: str, path: Path) -> bool:
    """A broad rule, such as edit(**) or read(src), does not open secrets and hooks. One that spells them out does."""
    return any(
        rule.covers(str(path)) and (rule.base == path or rule.text.endswith((f"({path.name})", f"/{path.name})")))
        for rule in allow.of(kind).rules
    )


def _is_closed(policy: Policy, path: Path, *kinds: str) -> bool:
    """Whether it is secret. A rule for a tool's folder in ~/.config opens all but the files with a secret's name."""
    places = policy.places
    if not places.is_secret(path):
        return False
    folder = next((up for up in path.parents if up.parent == places.home / ".config"), None)
    stores = (places.home / name for name in KEY_STORES if name != ".config")
    if folder is None or SECRET_NAME.fullmatch(path.name) or within(path, *places.own, *stores):
        return True
    return not any(spells_out(policy.allow, kind, folder) for kind in kinds)


def is_elsewhere(policy: Policy, path: Path) -> bool:
    """Whether the sandbox shows it only when it has been approved."""
    places = policy.places
    usual = within(path, *places.folders, *places.skills) or places.is_system(path, sandboxed=True)
    return not (usual or path == path.parent or is_temporary(policy, path, sandboxed=True))


def is_temporary(policy: Policy, path: Path, sandboxed: bool) -> bool:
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
