"""Keeps package managers working for the user after they have run in the sandbox.

What a command adds to a cache stays in the sandbox's own layer, so the project must not depend on it.
"""

import base64
import hashlib
import os
import re
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from harness.paths import real, start_of
from harness.sandbox.toolchains import tool_settings
from tools.encoding import decode_text

_STORE_SETTING = re.compile(r"""^store-?dir *[=:] *["']?([^\n"']+)""", re.MULTILINE | re.IGNORECASE)
_NODE_VERSION = re.compile(r"#define NODE_MAJOR_VERSION (\d+)")
_MOST_BYTES = 65_536  # of a file of settings
_PNPM_FILES = ("pnpm-workspace.yaml", ".npmrc")


def pnpm_store(home: Path, root: Path) -> Path:
    """Where the user's pnpm has it. It records this in `node_modules`, and refuses to work with any other."""
    names = ("pnpm_config_store_dir", "npm_config_store_dir")
    given = [os.environ.get(each) for name in names for each in (name, name.upper())]
    given += (value for file in tool_settings(home) for value in _STORE_SETTING.findall(_text(file)))
    if chosen := next(filter(None, given), None):
        return home / os.path.expanduser(chosen.strip())
    if (disk := _disk_of(root)) == _disk_of(home):
        data = Path(
            os.environ.get("XDG_DATA_HOME") or home / ("Library" if sys.platform == "darwin" else ".local/share")
        )
        return Path(os.environ.get("PNPM_HOME") or data / "pnpm") / "store"
    on_its_disk = (up for up in (*reversed(root.parents), root) if _disk_of(up) == disk and os.access(up, os.W_OK))
    return next(on_its_disk, root) / ".pnpm-store"  # its hard links cannot cross disks


def poetry_environments(cache: Path, folders: Sequence[Path]) -> tuple[Path, ...]:
    """The project's own, which lie in Poetry's cache. They are shown as they are, with no layer over them."""
    marks = [
        base64.urlsafe_b64encode(hashlib.sha256(os.fsencode(folder)).digest()).decode()[:8]
        for folder in folders
        if os.path.exists(folder / "pyproject.toml")
    ]
    return tuple(path for mark in marks for path in sorted(cache.glob(f"virtualenvs/*-{mark}-py*")))


def installer_variables(folders: Sequence[Path], store: Path, has_poetry_environment: bool) -> dict[str, str]:
    """`folders` lead from the repository's top to the workspace."""

    def has(name: str) -> bool:
        return any(os.path.exists(folder / name) for folder in folders)

    variables = {"UV_LINK_MODE": "copy"}  # no hard link leads out of a cache here, and uv would warn of that
    # For the same reason pnpm would start a store in the project.
    if not any(_STORE_SETTING.search(_text(folder / name)) for folder in folders for name in _PNPM_FILES):
        variables["pnpm_config_store_dir"] = str(store)
        if has("pnpm-lock.yaml") or (not has("package-lock.json") and has("package.json") and shutil.which("pnpm")):
            variables["npm_config_store_dir"] = str(store)  # up to pnpm 10. npm warns of it
    if has(".pnp.cjs") or (has("yarn.lock") and not any("nodeLinker" in _text(up / ".yarnrc.yml") for up in folders)):
        variables["YARN_ENABLE_GLOBAL_CACHE"] = "false"  # Plug'n'Play loads packages straight from the cache
    if not has_poetry_environment and "POETRY_VIRTUALENVS_IN_PROJECT" not in os.environ:
        variables["POETRY_VIRTUALENVS_IN_PROJECT"] = "true"  # the user's Poetry then takes that `.venv` too
    return variables


def node_variables() -> dict[str, str]:
    """Node's own `fetch`, which Corepack uses, needs telling to use a proxy. Before 24, each start would then warn."""
    node = shutil.which("node")
    version = _NODE_VERSION.search(_text(real(node).parent.parent / "include/node/node_version.h")) if node else None
    return {"NODE_USE_ENV_PROXY": "1"} if version and int(version[1]) >= 24 else {}


def _disk_of(path: Path) -> int:
    with suppress(OSError):
        return path.stat().st_dev
    return -1


def _text(file: Path) -> str:
    return decode_text(start_of(file, _MOST_BYTES))
