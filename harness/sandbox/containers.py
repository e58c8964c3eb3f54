"""Most containers forbid the sandbox, and the user may let theirs stand in for it."""

import os

_MARKER_FILES = ("/.dockerenv", "/run/.containerenv")  # Docker's and Podman's
_MARKER_VARIABLES = ("container", "KUBERNETES_SERVICE_HOST")


def in_container() -> bool:
    return any(map(os.path.exists, _MARKER_FILES)) or any(map(os.environ.get, _MARKER_VARIABLES))


def way_to_stand_in(wanted: bool | None) -> str:
    """For a user who has no sandbox. `wanted` is their setting."""
    if in_container():
        return "To let this container stand in for it, pass --container." if wanted is None else ""
    return "Nothing shows that this is a container. If it is, set container=1 in its environment." if wanted else ""
