"""Names the denial behind an error that a mount gave, from what the command printed."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from harness.paths import real
from harness.policy.judge import Grant, Policy
from harness.policy.places import Places
from harness.sandbox.layout import Layout

WAY_OUT = "If it is needed, call again with outside_sandbox and a reason; the user decides."
ONLY_BY_PROXY = f"Other hosts are reached only through $HTTPS_PROXY, which this program did not use. {WAY_OUT}"

_WRITE = re.compile(r"read-only file ?system|EROFS|readonly database|resource busy|EBUSY|operation not permitted", re.I)
_READ = re.compile(r"permission denied|EACCES|no such file|ENOENT|not a socket|not found|cannot (?:open|find)", re.I)
_NETWORK = re.compile(
    r"network is (?:unreachable|down)|ENETUNREACH|could(?: not|n't) resolve|name resolution|EAI_AGAIN|\bENOTFOUND"
    r"|name or service not known|nodename nor servname|dns error|no such host|UnknownHost|failed to lookup address",
    re.IGNORECASE,
)
_PATH = re.compile(r"(?<![\w./~-])(?:\.\.)?/[^\s:'\"‘’`,;()<>]+")
_MOST_PATHS = 50  # of those in the output, that are looked for


def explain(output: str, layout: Layout, policy: Policy, grant: Grant) -> str:
    places = policy.places
    if _NETWORK.search(output):
        return f"Sandbox: {ONLY_BY_PROXY}" + (
            " Node's fetch uses it with NODE_USE_ENV_PROXY=1." if "fetch" in output else ""
        )
    if "could not read Username" in output:
        return f"Sandbox: git has none of the user's credentials in it. {WAY_OUT}"
    complaints = "\n".join(line for line in output.splitlines() if _WRITE.search(line) or _READ.search(line))
    if "ModuleNotFoundError" in output:
        complaints += "\n".join(["", *_editable_installs(places.root)])
    if not complaints:
        return ""
    inside = (path for path, access in layout.access.items() if access == "hide" and places.in_workspace(path))
    if named := [
        path for path in dict.fromkeys([*layout.secrets, *layout.settings, *inside]) if path.name in complaints
    ]:
        return _hidden_or_denied(named, policy)
    if _WRITE.search(output):
        return _write_denial(complaints, layout, places, grant)
    named_paths = _PATH.findall(complaints)[:_MOST_PATHS]
    for path in (real(places.root / text) for text in named_paths if not text.startswith("/proc/")):
        if layout.at(path) == "hide" and os.path.exists(path):
            if path.is_socket():
                return f"Sandbox: the socket {path} is out of reach. Use its TCP port, if it has one. {WAY_OUT}"
            if layout.private.get(layout.entry(path)) and not places.in_workspace(path) and path.is_file():
                return f"Sandbox: its {layout.entry(path)} is its own, and lacks {path}. The read tool can reach that."
            return _hidden_or_denied([path], policy)
    return ""


def _hidden_or_denied(paths: list[Path], policy: Policy) -> str:
    if rule := policy.deny.match("read", paths[0]):
        return f"Sandbox: {policy.places.name(paths[0])} is hidden by the user's rule {rule.text}."
    return hidden(paths, policy.places)


def _editable_installs(root: Path) -> Iterator[str]:
    """Python skips a folder of its path that is not there, and says nothing."""
    for file in root.glob("*venv/lib/python*/site-packages/*.pth"):
        with suppress(OSError):
            yield from (line for line in file.read_text(errors="replace").splitlines() if line.startswith("/"))


def hidden(paths: list[Path], places: Places) -> str:
    names = [places.name(path) for path in paths[:3]] + ([f"{len(paths) - 3} more"] if len(paths) > 3 else [])
    first = names[0]
    word = f"~/{shlex.quote(first[2:])}" if first.startswith("~/") else shlex.quote(first)
    verb = "is" if len(paths) == 1 else "are"
    return f"Sandbox: {', '.join(names)} {verb} hidden. To ask the user for it, start the command with `: < {word};`."


def withheld(names: list[str]) -> str:
    if not names:
        return ""
    return f"Sandbox: ${names[0]} is withheld. To ask the user for it, start the command with `: ${names[0]};`."


def _write_denial(complaints: str, layout: Layout, places: Places, grant: Grant) -> str:
    if not grant.workspace:
        return "Sandbox: plan mode is read-only, apart from $TMPDIR."
    for path in layout.uncovered:
        if path in places.folders or path.name in complaints or "readonly database" in complaints:
            return f"Sandbox: {places.name(path)} is read-only, since undo could not bring it back. {WAY_OUT}"
    return (
        "Sandbox: writes are limited to the workspace, $TMPDIR and build caches, and leave out git's hooks and "
        f"configuration. {WAY_OUT}"
    )
