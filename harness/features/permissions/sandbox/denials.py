"""Names the denial behind an error, from what the command printed."""

import re

from harness.features.permissions.places import Places
from harness.features.permissions.sandbox.layout import Layout

WAY_OUT = "If it is needed, call again with outside_sandbox and a reason; the user decides."

_WRITE = re.compile(r"read-only file ?system|EROFS|readonly database|resource busy|EBUSY|operation not permitted", re.I)
_READ = re.compile(r"permission denied|EACCES|no such file|ENOENT|not a socket|connection refused|ECONNREFUSED", re.I)
_NETWORK = re.compile(
    r"network is (?:unreachable|down)|ENETUNREACH|could(?: not|n't) resolve|name resolution|EAI_AGAIN|ENOTFOUND"
    r"|name or service not known|nodename nor servname|dns error|no such host|UnknownHost|failed to lookup address",
    re.IGNORECASE,
)
_LOOPBACK = re.compile(r"connection refused|ECONNREFUSED|could(?: not|n't) connect|cannot connect|\.sock\b", re.I)


def explain(output: str, layout: Layout, places: Places, *, private_tmp: bool) -> str:
    if _NETWORK.search(output):
        return f"Sandbox: there is no network. {WAY_OUT}"
    complaints = "\n".join(line for line in output.splitlines() if _WRITE.search(line) or _READ.search(line))
    for path, access in layout.access.items():
        named = str(path) in complaints or (places.in_workspace(path) and path.name in complaints)
        if access == "hide" and named and not any(str(folder).startswith(f"{path}/") for folder in layout.access):
            return f"Sandbox: {places.name(path)} is hidden. {WAY_OUT}"
    if _WRITE.search(output):
        return _write_denial(complaints, layout, places)
    if "Plimsoll's sandbox hides this file" in output:
        return f"Sandbox: secret files are hidden. {WAY_OUT}"
    if _LOOPBACK.search(output):
        return f"Sandbox: only servers that sandboxed commands started can be reached. {WAY_OUT}"
    if private_tmp and re.search(r"(?<![\w.])/tmp/", complaints.replace(str(places.root), "")):
        return "Sandbox: its /tmp is its own, and lacks what other programs and tools put in the real one."
    return ""


def _write_denial(complaints: str, layout: Layout, places: Places) -> str:
    if not layout.grant.workspace:
        return "Sandbox: plan mode is read-only, apart from $TMPDIR."
    if ".git/" in complaints and not layout.grant.git:
        return f"Sandbox: .git is read-only, except to a call that holds git commands alone. {WAY_OUT}"
    for path in layout.uncovered:
        if path in places.folders or path.name in complaints or "readonly database" in complaints:
            return f"Sandbox: {places.name(path)} is read-only, since undo could not bring it back. {WAY_OUT}"
    return (
        "Sandbox: writes are limited to the workspace and $TMPDIR, and leave out .git, hooks, Plimsoll's settings, "
        f"secret files and the renaming of folders that hold those. {WAY_OUT}"
    )
